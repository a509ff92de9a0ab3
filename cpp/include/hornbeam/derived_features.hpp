// The calendar and text features that a model derives from its columns before it evaluates its
// trees. docs/reference/model-file-format.md specifies how each is computed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace hornbeam {

/// The offset of a local time from UTC, as a step function of the UTC time. The default is UTC.
struct TimeZone {
  std::vector<double> transitions;  ///< When the offset changes, in seconds since 1970. Ascending.
  /// In seconds: the offset before the first transition, and then from each transition on.
  std::vector<double> offsets = {0};

  bool operator==(const TimeZone& other) const {
    return transitions == other.transitions && offsets == other.offsets;
  }
};

/// Every field but `kDifference` is an integer, of the local time in the Gregorian calendar.
enum class CalendarField : std::uint8_t {
  kMinute = 0,
  kHour = 1,
  kWeekday = 2,         ///< 0 is Monday.
  kDayOfMonth = 3,      ///< From 1.
  kDaysToMonthEnd = 4,  ///< 0 is the last day of the month.
  kMonth = 5,           ///< From 1.
  kDayOfYear = 6,       ///< From 1.
  kDifference = 7,      ///< The second column minus the first, in seconds, rounded to a float.
};

/// A feature of one timestamp column, or the difference of two. It is missing if a timestamp is.
struct CalendarFeature {
  CalendarField field;
  std::vector<std::uint32_t> columns;

  bool operator==(const CalendarFeature& other) const {
    return field == other.field && columns == other.columns;
  }
};

/// A linear model of the distinct n-grams of a text, with TF-IDF scaling. A score is the sum of
/// their `weights`, divided by the Euclidean norm of their `idfs`.
struct NgramModel {
  std::vector<std::uint32_t> keys;  ///< The hashes of the known n-grams, in ascending order.
  std::vector<float> idfs;          ///< The inverse document frequency of each key.
  std::vector<float> weights;       ///< By key, and then by score.

  bool operator==(const NgramModel& other) const {
    return keys == other.keys && idfs == other.idfs && weights == other.weights;
  }
};

/// The features of a free-text column, in this order: `n_scores` scores, the length in characters,
/// the length in tokens, and an indicator for each of `tokens`. All are missing for a blank text.
struct TextEncoding {
  static constexpr std::size_t kLengthCount = 2;
  static constexpr std::uint32_t kMaxScores = 32;

  std::uint32_t column = 0;
  std::uint32_t n_scores = 1;
  /// Each score is the sum of those of the word n-grams and the character n-grams.
  NgramModel words, characters;
  std::vector<std::string> tokens;  ///< Normalized, in UTF-8.

  std::size_t n_features() const { return n_scores + kLengthCount + tokens.size(); }
  bool operator==(const TextEncoding& other) const {
    return column == other.column && n_scores == other.n_scores && words == other.words &&
           characters == other.characters && tokens == other.tokens;
  }
};

/// Features are numbered in this order: the columns, `calendar`, the features of each of `texts`,
/// and then the encoded features of categorical columns. Every derived value is a float.
struct DerivedFeatures {
  std::vector<CalendarFeature> calendar;
  /// By column index, for columns of the kind `kInstant`. A column without an entry is in UTC.
  std::map<std::uint32_t, TimeZone> time_zones;
  std::vector<TextEncoding> texts;

  std::size_t n_features() const {
    std::size_t count = calendar.size();
    for (const TextEncoding& text : texts) count += text.n_features();
    return count;
  }
  bool empty() const { return calendar.empty() && texts.empty(); }
  /// Returns, for each derived feature, the one or two columns that it is computed from.
  std::vector<std::vector<std::uint32_t>> list_source_columns() const {
    std::vector<std::vector<std::uint32_t>> sources;
    for (const CalendarFeature& feature : calendar) sources.push_back(feature.columns);
    for (const TextEncoding& text : texts)
      sources.insert(sources.end(), text.n_features(), {text.column});
    return sources;
  }
  bool operator==(const DerivedFeatures& other) const {
    return calendar == other.calendar && time_zones == other.time_zones && texts == other.texts;
  }
};

}  // namespace hornbeam
