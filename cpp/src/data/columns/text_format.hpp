// Recognizes numbers and times that are stored as text. Nothing here converts a column: the result
// only decides whether text can be used as categories, and what an error message recommends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace hornbeam {

/// From kCode to kNumber, these are in ascending order of the evidence for a number.
enum class TextType : std::uint8_t {
  kWord,       ///< Has no digit, such as "?", "n/a" or "Oslo".
  kCode,       ///< Has the form of an id, such as "V57" or "+4930123456".
  kMalformed,  ///< Has digits and is of no other type, such as "10-20".
  kInteger,    ///< Only digits, or a sign and many digits, so it may be a number or an id.
  kLabeled,    ///< A number with a word that may be a unit or a name, such as "7099 JP".
  kNumber,     ///< Has a sign, a fraction, digit groups, an exponent, a currency or a unit.
  kDateTime,
  kDuration,  ///< Includes a time of day.
};

/// The fields after `type` are set for kInteger, kLabeled and kNumber.
struct TextFormat {
  TextType type = TextType::kMalformed;
  double value = 0;  ///< Ignores an exponent and the affixes.
  std::size_t digit_count = 0;
  /// The text before and after the number, without spaces or an ASCII sign next to the number.
  std::string_view prefix = {}, suffix = {};
  bool has_unknown_affix = false;  ///< Whether one is not a common currency or unit.
  bool has_exponent = false;
  /// Whether it has leading zeros that suggest a code, as in "007" and "038.9".
  bool is_zero_padded = false;
  /// Whether it has digit groups, a decimal comma, an affix or non-ASCII spaces.
  bool is_decorated = false;
  /// Whether its separators are valid with that decimal separator. "1,234" allows both.
  bool allows_decimal_point = true, allows_decimal_comma = true;
  bool has_ambiguous_separator = false;  ///< As in "1,234" and "1.234".
};

TextFormat detect_text_format(std::string_view text);

/// Returns kDateTime or kDuration if `text` has a common format of one. Unlike
/// detect_text_format, it accepts dates that are only digits.
std::optional<TextType> detect_time_type(std::string_view text);

/// Whether deleting `affix` from a number keeps its sign and scale, and leaves no digit or
/// separator.
bool is_removable_affix(std::string_view affix);

}  // namespace hornbeam
