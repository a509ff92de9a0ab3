// Classifies and parses ASCII text. Unlike the functions in <cctype>, these ignore the locale.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace hornbeam {

inline bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
inline bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_ascii_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
inline bool is_ascii_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

inline std::string to_ascii_lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = is_ascii_letter(c) ? static_cast<char>(c | 0x20) : c;
  return result;
}

/// Removes and returns the longest prefix of `text` whose characters satisfy `predicate`.
template <class Predicate>
std::string_view consume_while(std::string_view& text, const Predicate& predicate) {
  const auto size = std::find_if_not(text.begin(), text.end(), predicate) - text.begin();
  const std::string_view prefix = text.substr(0, static_cast<std::size_t>(size));
  text.remove_prefix(prefix.size());
  return prefix;
}

/// Returns the number that results from appending the decimal `digits` to `value`.
inline double parse_digits(std::string_view digits, double value = 0) {
  for (const char digit : digits) value = 10 * value + (digit - '0');
  return value;
}

}  // namespace hornbeam
