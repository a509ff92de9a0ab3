#include "data/columns/text_format.hpp"

#include <set>

#include "util/ascii.hpp"

namespace hornbeam {
namespace {

constexpr std::string_view kSpaces[] = {" ", "\t", "\r", "\n", "\u00a0", "\u202f"};
constexpr std::string_view kSeparators[] = {".", ",", "'", "\u2019", " ", "\u00a0", "\u202f"};
constexpr std::string_view kPrefixes[] = {
    "$",   "\u20ac", "\u00a3", "\u00a5", "\u20b9", "\u20a9", "US$",  "R$",   "A$",
    "C$",  "USD",    "EUR",    "GBP",    "CHF ",   "JPY ",   "INR ", "CAD ", "AUD ",
    "Rs.", "Rs ",    "kr ",    "<",      ">",      "~",      "=",    "(",    "\u2212"};
/// An integer with this many digits and a plus sign is a phone number.
constexpr std::size_t kMinPhoneDigits = 7;
/// With spaces between its groups, so is one with this many.
constexpr std::size_t kMinGroupedPhoneDigits = 9;
/// A signed integer with this many digits may be a hash.
constexpr std::size_t kMinHashDigits = 9;
/// Codes such as "038.9" have fewer digits before the point.
constexpr std::size_t kMinPaddedNumberWidth = 4;
constexpr std::size_t kMaxAffixSize = 24;

bool starts_with_digit(std::string_view text) { return !text.empty() && is_ascii_digit(text[0]); }

/// Removes and returns the first of `prefixes` that `text` starts with. None may start with a
/// digit.
template <std::size_t count>
std::string_view consume_prefix(std::string_view& text, const std::string_view (&prefixes)[count]) {
  if (text.empty() || starts_with_digit(text)) return {};
  for (const std::string_view prefix : prefixes) {
    if (text[0] != prefix[0] || text.substr(0, prefix.size()) != prefix) continue;
    text.remove_prefix(prefix.size());
    return prefix;
  }
  return {};
}

bool consume_spaces(std::string_view& text) {
  const std::size_t size = text.size();
  while (!consume_prefix(text, kSpaces).empty()) continue;
  return text.size() < size;
}

bool is_uppercase(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lowercase(char c) { return c >= 'a' && c <= 'z'; }

bool is_common_unit(std::string_view suffix) {
  static const std::set<std::string_view> kUnits{
      "%",       "$",       "\u20ac",  "\u00a3", "\u00a5", "usd",  "eur",    "gbp",    "chf",
      "kr",      "k",       "m",       "b",      "bn",     "mg",   "g",      "kg",     "lb",
      "lbs",     "oz",      "mm",      "cm",     "km",     "in",   "ft",     "mi",     "miles",
      "m2",      "sqft",    "m\u00b2", "ml",     "l",      "cc",   "ms",     "s",      "sec",
      "min",     "h",       "hrs",     "hours",  "day",    "days", "month",  "months", "year",
      "years",   "yrs",     "mph",     "km/h",   "sq ft",  "kb",   "mb",     "gb",     "tb",
      "hz",      "mhz",     "ghz",     "w",      "kw",     "kwh",  "hp",     "mg/dl",  "\u00b0",
      "\u00b0c", "\u00b0f", ")",       "+",      "-",      "d",    "\u5186", "\u5143"};
  return kUnits.count(to_ascii_lowercase(suffix)) > 0;
}

/// The digits of a number, with its group and decimal separators.
struct Mantissa {
  double digits_value = 0;
  std::size_t digit_count = 0, fraction_digit_count = 0;
  std::string_view group_separator, decimal_separator;
  bool has_leading_zero = false;
  bool has_ambiguous_separator = false;
  bool is_valid = false;
};

Mantissa consume_mantissa(std::string_view& text) {
  Mantissa mantissa;
  const auto consume_digits = [&] {
    const std::string_view digits = consume_while(text, is_ascii_digit);
    mantissa.digits_value = parse_digits(digits, mantissa.digits_value);
    mantissa.digit_count += digits.size();
    return digits;
  };
  const std::string_view first = consume_digits();
  mantissa.has_leading_zero = first.size() > 1 && first[0] == '0';
  const bool allows_groups = !first.empty() && first.size() <= 3 && first[0] != '0';
  for (;;) {
    std::string_view rest = text;
    const std::string_view separator = consume_prefix(rest, kSeparators);
    if (separator.empty() || !starts_with_digit(rest)) break;
    if (!mantissa.decimal_separator.empty()) return mantissa;
    text = rest;
    const std::size_t size = consume_digits().size();
    const bool is_repeated = text.substr(0, separator.size()) == separator;
    // Indian numbers have groups of two digits before the last group.
    const bool has_group_size = size == 3 || (size == 2 && separator == "," && is_repeated);
    // "1.234" is ambiguous. It counts as a fraction unless another separator follows.
    const bool may_start_groups = separator != "." || is_repeated || text.substr(0, 1) == ",";
    const bool is_group_separator =
        mantissa.group_separator.empty() ? may_start_groups : separator == mantissa.group_separator;
    mantissa.has_ambiguous_separator = allows_groups && size == 3 &&
                                       mantissa.group_separator.empty() &&
                                       (separator == "." || separator == ",");
    if (allows_groups && has_group_size && is_group_separator) {
      mantissa.group_separator = separator;
    } else if ((separator == "." || separator == ",") && separator != mantissa.group_separator) {
      mantissa.decimal_separator = separator;
      mantissa.fraction_digit_count = size;
    } else {
      return mantissa;
    }
  }
  mantissa.is_valid = mantissa.digit_count > 0;
  return mantissa;
}

bool consume_exponent(std::string_view& text) {
  constexpr std::string_view kMarkers[] = {"e+", "e-", "E+", "E-", "e", "E"};
  std::string_view rest = text;
  if (consume_prefix(rest, kMarkers).empty() || !starts_with_digit(rest)) return false;
  consume_while(rest, is_ascii_digit);
  text = rest;
  return true;
}

/// Returns the type of a number after a `prefix` that is not a common currency.
TextType classify_prefix(std::string_view prefix, bool is_plain_integer) {
  const bool ends_with_space = prefix.back() == ' ';
  if (is_plain_integer) return ends_with_space ? TextType::kLabeled : TextType::kCode;
  if (std::none_of(prefix.begin(), prefix.end(), is_ascii_letter)) return TextType::kNumber;
  if (prefix.size() == 1) return TextType::kCode;
  const bool is_currency_code =
      consume_while(prefix, is_uppercase).size() == 3 && (prefix.empty() || prefix[0] == ' ');
  return is_currency_code ? TextType::kNumber : TextType::kLabeled;
}

/// Returns the type of a number before a `suffix` that is not a common unit.
TextType classify_suffix(std::string_view suffix, bool follows_space, bool is_plain_integer) {
  const bool has_digit = std::any_of(suffix.begin(), suffix.end(), is_ascii_digit);
  // Phone numbers, ranges and versions continue with punctuation and more digits.
  if (has_digit && (suffix[0] == ')' || suffix[0] == '-')) return TextType::kMalformed;
  if (!is_plain_integer) return TextType::kNumber;
  // Units are lowercase, unlike the names in "7099 JP" and "12 High Street".
  if (follows_space && is_lowercase(suffix[0])) return TextType::kNumber;
  const std::string_view word = consume_while(suffix, is_lowercase);
  if (is_common_unit(word)) return TextType::kNumber;  // as in "41h 41m"
  const bool may_be_unit =
      follows_space || word.size() > 1 || (word.empty() && !is_ascii(suffix[0]));
  return may_be_unit && !has_digit ? TextType::kLabeled : TextType::kMalformed;
}

/// `text` must have a digit.
TextFormat detect_number_format(std::string_view text) {
  constexpr std::string_view kSigns[] = {"-", "+"};
  TextFormat format{TextType::kNumber};
  const auto restrict_type = [&](TextType type) {
    format.type = std::min(format.type, type);
    format.has_unknown_affix = true;
  };
  consume_while(text, is_ascii_space);
  while (is_ascii_space(text.back())) text.remove_suffix(1);
  format.is_decorated = !std::all_of(text.begin(), text.end(), is_ascii);
  consume_spaces(text);
  std::string_view sign = consume_prefix(text, kSigns);
  const std::string_view after_sign = text;
  while (!consume_prefix(text, kPrefixes).empty()) consume_spaces(text);
  format.prefix = after_sign.substr(0, after_sign.size() - text.size());
  if (sign.empty()) sign = consume_prefix(text, kSigns);
  const bool has_unknown_prefix = !starts_with_digit(text) && text[0] != '.' && text[0] != ',';
  if (has_unknown_prefix) {
    consume_while(text, [](char c) { return !is_ascii_digit(c); });
    format.prefix = after_sign.substr(0, after_sign.size() - text.size());
  }

  const Mantissa mantissa = consume_mantissa(text);
  if (!mantissa.is_valid) return {has_unknown_prefix ? TextType::kCode : TextType::kMalformed};
  format.has_exponent = consume_exponent(text);
  const bool has_fraction = format.has_exponent || !mantissa.decimal_separator.empty();
  const bool is_grouped = !mantissa.group_separator.empty();
  const bool has_space_before_suffix = consume_spaces(text);
  format.suffix = text;
  const bool is_plain_integer = !has_fraction && !is_grouped;
  if (has_unknown_prefix) restrict_type(classify_prefix(format.prefix, is_plain_integer));
  if (!text.empty() && !is_common_unit(text))
    restrict_type(
        classify_suffix(text, has_space_before_suffix, is_plain_integer && format.prefix.empty()));
  if (format.prefix.size() + text.size() > kMaxAffixSize) restrict_type(TextType::kMalformed);

  const bool has_affix = !format.prefix.empty() || !text.empty();
  if (!has_affix && !has_fraction) {
    if (sign == "+" && mantissa.digit_count >= kMinPhoneDigits) return {TextType::kCode};
    const bool may_be_phone_number =
        mantissa.group_separator == " " && mantissa.digit_count >= kMinGroupedPhoneDigits;
    if ((sign.empty() || mantissa.digit_count >= kMinHashDigits) &&
        (!is_grouped || may_be_phone_number))
      format.type = TextType::kInteger;
  }
  format.value = sign == "-" ? -mantissa.digits_value : mantissa.digits_value;
  for (std::size_t i = 0; i < mantissa.fraction_digit_count; ++i) format.value /= 10;
  format.digit_count = mantissa.digit_count;
  format.is_zero_padded = mantissa.has_leading_zero &&
                          (!has_fraction || mantissa.digit_count - mantissa.fraction_digit_count <
                                                kMinPaddedNumberWidth);
  format.is_decorated |= has_affix || is_grouped || mantissa.decimal_separator == ",";
  format.has_ambiguous_separator = mantissa.has_ambiguous_separator;
  if (!format.has_ambiguous_separator) {
    format.allows_decimal_point =
        mantissa.decimal_separator != "," && mantissa.group_separator != ".";
    format.allows_decimal_comma =
        mantissa.decimal_separator != "." && mantissa.group_separator != ",";
  }
  return format;
}

}  // namespace

TextFormat detect_text_format(std::string_view text) {
  if (std::none_of(text.begin(), text.end(), is_ascii_digit)) return {TextType::kWord};
  if (text == "#DIV/0!") return {TextType::kWord};  // the one spreadsheet error that has a digit
  const TextFormat format = detect_number_format(text);
  if (format.type == TextType::kInteger) return format;
  consume_spaces(text);
  const std::optional<TextType> time_type = detect_time_type(text);
  return time_type ? TextFormat{*time_type} : format;
}

bool is_removable_affix(std::string_view affix) {
  constexpr std::string_view kDashes[] = {"\u2212", "\u2013", "\u2014"};
  static const std::set<std::string_view> kMultipliers{
      "k", "K", "M", "MM", "B", "mn", "bn", "thousand", "million", "billion"};
  const auto is_in_affix = [&](std::string_view dash) { return affix.find(dash) != affix.npos; };
  if (affix.find_first_of("0123456789.,-(<>") != affix.npos ||
      std::any_of(std::begin(kDashes), std::end(kDashes), is_in_affix))
    return false;
  return kMultipliers.count(consume_while(affix, is_ascii_letter)) == 0;
}

}  // namespace hornbeam
