// Emits warnings and normalizes category spellings, using the process-wide settings that
// hornbeam/warnings.hpp declares.
#pragma once

#include "hornbeam/warnings.hpp"

namespace hornbeam {

void emit_warning(const std::string& message);

/// Applies the `UnicodeNormalizer`, if one is set, converts to lowercase and removes whitespace.
std::string normalize_spelling(std::string_view text);

}  // namespace hornbeam
