// Decodes, encodes and validates UTF-8 text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hornbeam {

/// Removes the first code point from `text`, which must not be empty. For a truncated sequence, an
/// overlong encoding, a surrogate or a value above U+10FFFF, it removes a byte and returns nothing.
inline std::optional<char32_t> consume_code_point(std::string_view& text) {
  constexpr char32_t kMinCodePoint[] = {0, 0x80, 0x800, 0x10000};
  const auto lead_byte = static_cast<std::uint8_t>(text[0]);
  text.remove_prefix(1);
  if (lead_byte < 0x80) return lead_byte;
  if (lead_byte < 0xc0 || lead_byte > 0xf4) return {};
  const std::size_t continuation_count = lead_byte >= 0xf0 ? 3 : lead_byte >= 0xe0 ? 2 : 1;
  char32_t code_point = lead_byte & (0x3fu >> continuation_count);
  for (std::size_t i = 0; i < continuation_count; ++i) {
    if (i == text.size() || (text[i] & 0xc0) != 0x80) return {};
    code_point = code_point << 6 | (text[i] & 0x3fu);
  }
  const bool is_surrogate = code_point >= 0xd800 && code_point < 0xe000;
  if (code_point < kMinCodePoint[continuation_count] || code_point > 0x10ffff || is_surrogate)
    return {};
  text.remove_prefix(continuation_count);
  return code_point;
}

inline bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!consume_code_point(text)) return false;
  }
  return true;
}

inline std::string encode_utf8(std::u32string_view code_points) {
  constexpr char32_t kLeadBits[] = {0, 0xc0, 0xe0, 0xf0};
  std::string text;
  for (const char32_t code_point : code_points) {
    int remaining_count = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    text += static_cast<char>(kLeadBits[remaining_count] | code_point >> 6 * remaining_count);
    while (remaining_count-- > 0)
      text += static_cast<char>(0x80 | (code_point >> 6 * remaining_count & 0x3f));
  }
  return text;
}

}  // namespace hornbeam
