// Configures the warnings about input that is valid but probably a mistake. Both settings apply to
// the whole process.
#pragma once

#include <string>
#include <string_view>

namespace hornbeam {

/// May be called on any thread that predicts or trains. It may throw to cancel that work.
using WarningHandler = void (*)(const std::string& message);

/// A null `handler` restores the default, which writes the first ten warnings to `stderr`.
void set_warning_handler(WarningHandler handler);

/// Maps UTF-8 strings that differ only by case or Unicode normalization form to the same string.
/// May be called on any thread, and with invalid UTF-8.
using UnicodeNormalizer = std::string (*)(std::string_view text);

/// Sets how an unknown non-ASCII category is compared with the known categories. With a null
/// `normalizer`, the default, only differences in ASCII case and whitespace are detected.
void set_unicode_normalizer(UnicodeNormalizer normalizer);

}  // namespace hornbeam
