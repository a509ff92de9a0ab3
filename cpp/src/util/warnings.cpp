#include "util/warnings.hpp"

#include <atomic>
#include <cstdint>
#include <cstdio>

#include "util/ascii.hpp"

namespace hornbeam {
namespace {

/// Limits the log output of a server that predicts one row at a time.
constexpr std::uint64_t kMaxPrintedWarnings = 10;

std::atomic<WarningHandler> warning_handler{nullptr};
std::atomic<UnicodeNormalizer> unicode_normalizer{nullptr};

}  // namespace

void set_warning_handler(WarningHandler handler) { warning_handler = handler; }
void set_unicode_normalizer(UnicodeNormalizer normalizer) { unicode_normalizer = normalizer; }

void emit_warning(const std::string& message) {
  if (const WarningHandler handler = warning_handler) return handler(message);
  static std::atomic<std::uint64_t> warning_count{0};
  if (warning_count++ < kMaxPrintedWarnings)
    std::fprintf(stderr, "hornbeam: warning: %s\n", message.c_str());
}

std::string normalize_spelling(std::string_view text) {
  const UnicodeNormalizer normalizer = unicode_normalizer;
  std::string result = normalizer && !std::all_of(text.begin(), text.end(), is_ascii)
                           ? to_ascii_lowercase(normalizer(text))
                           : to_ascii_lowercase(text);
  result.erase(std::remove_if(result.begin(), result.end(), is_ascii_space), result.end());
  return result;
}

}  // namespace hornbeam
