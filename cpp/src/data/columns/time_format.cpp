// Implements `detect_time_type`, which recognizes dates, clock times and durations in text.
#include <vector>

#include "data/columns/text_format.hpp"
#include "util/ascii.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMaxTimeSize = 80;
constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
constexpr std::string_view kWeekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                          "friday", "saturday", "sunday"};
/// The last three are the Chinese and Japanese characters for year, month and day.
constexpr std::string_view kConnectives[] = {"t",  "z",  "st",     "nd",     "rd",    "th",
                                             "of", "at", "\u5e74", "\u6708", "\u65e5"};

struct TimeField {
  double value;
  std::size_t digit_count;

  bool is_short_and_at_most(double max) const {
    return digit_count <= 2 && value >= 1 && value <= max;
  }
  bool is_day() const { return is_short_and_at_most(31); }
  bool is_month() const { return is_short_and_at_most(12); }
  bool is_year() const { return digit_count == 4 && value >= 1700 && value < 2300; }
};

struct TimeTokens {
  std::vector<TimeField> fields;  ///< The numbers outside the clock time.
  bool has_clock = false;
  bool has_month_name = false;
  bool has_unknown_month = false;  ///< A word after the day, as in "13 avril 2020".
  bool has_day_unit = false;       ///< As in "3 days 04:00:00".
  bool has_period_marker = false;  ///< As in "2024Q1" and "2024-W05".
  bool has_slash = false;
  bool has_dash = false;
};

template <std::size_t count>
bool is_abbreviation(std::string_view word, const std::string_view (&names)[count]) {
  const auto matches = [&](std::string_view name) { return name.substr(0, word.size()) == word; };
  return word.size() >= 3 && std::any_of(names, names + count, matches);
}

/// Consumes the rest of a clock time after its hours: minutes, seconds and a UTC offset.
bool consume_clock(std::string_view& text) {
  if (text.substr(0, 1) != ":") return false;
  std::string_view rest = text.substr(1);
  const std::string_view minutes = consume_while(rest, is_ascii_digit);
  if (minutes.size() != 2 || parse_digits(minutes) > 59) return false;
  const auto is_clock_character = [](char c) { return is_ascii_digit(c) || c == ':'; };
  consume_while(rest, is_clock_character);
  for (const std::string_view marker : {".", ",", " +", " -", "+", "-"}) {
    if (rest.substr(0, marker.size()) != marker) continue;
    rest.remove_prefix(marker.size());
    consume_while(rest, is_clock_character);
  }
  text = rest;
  return true;
}

/// Returns false if `word` cannot be part of a time.
bool add_word(const std::string& word, TimeTokens& tokens) {
  if (is_abbreviation(word, kMonths)) {
    tokens.has_month_name = true;
  } else if (word == "day" || word == "days") {
    tokens.has_day_unit = true;
  } else if (word == "q" || word == "w") {
    tokens.has_period_marker = true;
  } else if (!is_abbreviation(word, kWeekdays) &&
             std::count(std::begin(kConnectives), std::end(kConnectives), word) == 0) {
    // After the clock, a short word is "am", "pm" or a time zone.
    if (tokens.has_clock && word.size() <= 4) return true;
    tokens.has_unknown_month = true;
    return tokens.fields.size() == 1 && tokens.fields[0].is_day();
  }
  return true;
}

/// Adds a run of digits. One without separators, such as "20200413" or "090647", is split.
void add_digits(std::string_view digits, TimeTokens& tokens) {
  const auto add_field = [&](std::size_t size) {
    tokens.fields.push_back({parse_digits(digits.substr(0, size)), size});
    digits.remove_prefix(size);
  };
  if (tokens.fields.empty() && digits.size() >= 8) {
    // The fifth and sixth digits are either a month or the century of a trailing year.
    const bool starts_with_year = parse_digits(digits.substr(4, 2)) <= 12;
    const double year = parse_digits(digits.substr(starts_with_year ? 0 : 4, 4));
    if (year < 1900 || year >= 2100) return add_field(digits.size());
    add_field(starts_with_year ? 4 : 2);
    add_field(2);
    add_field(starts_with_year ? 2 : 4);
  }
  while (tokens.fields.size() >= 3 && digits.size() > 2) add_field(2);
  if (!digits.empty()) add_field(digits.size());
}

bool is_numeric_date(const TimeTokens& tokens) {
  const TimeField first = tokens.fields[0], second = tokens.fields[1], third = tokens.fields[2];
  // Without a slash or zero padding, three short numbers are more likely a version.
  const bool allows_short_year = tokens.has_slash || tokens.has_clock ||
                                 (tokens.fields.size() == 3 &&
                                  first.digit_count + second.digit_count + third.digit_count == 6);
  const auto is_year = [&](TimeField field) {
    return field.is_year() || (allows_short_year && field.digit_count == 2);
  };
  if (is_year(first) && second.is_month() && third.is_day()) return true;
  return is_year(third) && first.is_day() && second.is_day() &&
         (first.is_month() || second.is_month());
}

/// Whether the fields after the date are hours, minutes and seconds, or a prefix of those.
bool has_valid_time_fields(const std::vector<TimeField>& fields) {
  for (std::size_t i = 3; i < std::min<std::size_t>(fields.size(), 6); ++i) {
    if (fields[i].digit_count != 2 || fields[i].value > (i == 3 ? 23 : 59)) return false;
  }
  return true;
}

bool is_date(const TimeTokens& tokens) {
  const std::vector<TimeField>& fields = tokens.fields;
  if (fields.empty() || !has_valid_time_fields(fields)) return false;
  if (tokens.has_unknown_month) return fields.size() == 2 && fields[1].is_year();
  if (tokens.has_month_name) {
    const auto is_valid = [](TimeField field) { return field.digit_count <= 2 || field.is_year(); };
    return std::all_of(fields.begin(), fields.end(), is_valid);
  }
  if (fields.size() >= 3 && !tokens.has_period_marker) return is_numeric_date(tokens);
  if (fields.size() == 1 || (!fields[0].is_year() && !fields[1].is_year())) return false;
  const TimeField period = fields[fields[0].is_year() ? 1 : 0];
  if (tokens.has_period_marker) return period.is_short_and_at_most(53);
  return period.is_month() && (tokens.has_slash || tokens.has_dash);
}

std::optional<TimeTokens> tokenize_time(std::string_view text) {
  const auto is_word_character = [](char c) { return is_ascii_letter(c) || !is_ascii(c); };
  TimeTokens tokens;
  char separator = 0;
  // Any text after a date and a clock time counts as a time zone.
  while (!text.empty() && !(tokens.has_clock && is_date(tokens))) {
    if (is_ascii_digit(text[0])) {
      const std::string_view digits = consume_while(text, is_ascii_digit);
      // As in Exif's "2020:04:13".
      const bool is_month =
          separator == ':' && tokens.fields.size() == 1 && tokens.fields[0].is_year();
      if (!tokens.has_clock && !is_month && digits.size() <= 3 && consume_clock(text)) {
        tokens.has_clock = true;
      } else {
        add_digits(digits, tokens);
      }
    } else if (is_word_character(text[0])) {
      if (!add_word(to_ascii_lowercase(consume_while(text, is_word_character)), tokens)) return {};
    } else {
      separator = text[0];
      if (std::string_view(" -/.,:_[").find(separator) == std::string_view::npos) return {};
      tokens.has_slash |= separator == '/';
      tokens.has_dash |= separator == '-';
      text.remove_prefix(1);
    }
  }
  return tokens;
}

}  // namespace

std::optional<TextType> detect_time_type(std::string_view text) {
  if (text.size() > kMaxTimeSize) return {};
  const std::optional<TimeTokens> tokens = tokenize_time(text);
  if (!tokens) return {};
  if (is_date(*tokens)) return TextType::kDateTime;
  if (tokens->has_clock && !tokens->has_unknown_month &&
      tokens->fields.size() == (tokens->has_day_unit ? 1 : 0))
    return TextType::kDuration;
  return {};
}

}  // namespace hornbeam
