#include "features/schema/text_columns.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "data/columns/text_format.hpp"
#include "features/schema/duplicate_ids.hpp"
#include "util/ascii.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// With fewer distinct values than this, text is always used as categories.
constexpr std::size_t kMinDistinctValues = 8;
/// Later dates are new categories, so dates are rejected at a lower cardinality than numbers.
constexpr std::size_t kMaxCategoricalTimes = 10;
/// A numeric column may have this many distinct words, such as "?", or a tenth of its values.
constexpr std::size_t kMaxPlaceholders = 4;
/// More distinct affixes than this are parts of ids, such as those of "1234 AB".
constexpr std::size_t kMaxUnknownAffixes = 3;
/// Integers with more digits, or with a fixed width of at least kMinCodeWidth, are usually ids.
constexpr std::size_t kMaxQuantityDigits = 6, kMinCodeWidth = 4;
/// Placeholders in at most this fraction of the rows suggest numbers that a CSV reader left as
/// text.
constexpr double kMaxPlaceholderFraction = 0.05;

constexpr std::size_t kSampleSize = 1024;
constexpr std::size_t kQuantileCount = 8;
/// A chi-squared variable with kQuantileCount - 1 degrees of freedom exceeds this once in 10^7.
constexpr double kMinChiSquared = 46;
/// The fractions of the target's variance that the order of integers must explain for them to be
/// numbers: if most of them are too rare to be learned as categories, and otherwise.
constexpr double kWeakOrderEffect = 0.1, kStrongOrderEffect = 0.5;
constexpr std::uint32_t kMaxMedianCount = 16;

constexpr std::string_view kDateConversion = " with pandas.to_datetime and an explicit format";

using Texts = std::vector<std::string_view>;
using Points = std::vector<std::pair<double, double>>;

bool has_number(const TextFormat& format) {
  return format.type >= TextType::kInteger && format.type <= TextType::kNumber;
}

/// Counts the distinct values of one format, and the rows that have them.
struct TypeTotals {
  std::size_t value_count = 0;
  std::size_t row_count = 0;
  std::string_view example;  ///< The maximum, so that it does not depend on the order of rows.

  void add_value(std::string_view text, std::size_t count) {
    ++value_count;
    row_count += count;
    example = std::max(example, text);
  }
};

/// Summarizes the formats of the distinct values of a text column.
struct ColumnProfile {
  std::array<TypeTotals, static_cast<std::size_t>(TextType::kDuration) + 1> by_type;
  TypeTotals decorated, zero_padded, with_unknown_affix;
  std::set<std::string> unknown_affixes;  ///< Without their digits.
  /// These cover only the values of type kInteger or kLabeled.
  ValueRange values, digit_counts;
  std::size_t long_integer_count = 0;
  bool are_compact_dates = true, are_round = true;

  const TypeTotals& get_totals(TextType type) const {
    return by_type[static_cast<std::size_t>(type)];
  }
  bool has_fixed_width() const {
    return digit_counts.is_constant() && digit_counts.min >= kMinCodeWidth;
  }

  /// Whether the values could be Unix times from 2001 to 2033, in seconds or milliseconds.
  bool has_unix_time_range() const {
    return (values.min >= 1e9 && values.max < 2e9) || (values.min >= 1e12 && values.max < 2e12);
  }
  bool has_long_integers() const {
    return 2 * long_integer_count >= get_totals(TextType::kInteger).value_count;
  }

  void add_value(std::string_view text, std::size_t count) {
    const TextFormat format = detect_text_format(text);
    by_type[static_cast<std::size_t>(format.type)].add_value(text, count);
    if (!has_number(format)) return;
    if (format.is_decorated && format.type == TextType::kNumber) decorated.add_value(text, count);
    if (format.is_zero_padded) zero_padded.add_value(text, count);
    if (format.has_unknown_affix) {
      with_unknown_affix.add_value(text, count);
      std::string affixes = std::string(format.prefix).append(format.suffix);
      affixes.erase(std::remove_if(affixes.begin(), affixes.end(), is_ascii_digit), affixes.end());
      if (unknown_affixes.size() <= kMaxUnknownAffixes) unknown_affixes.insert(affixes);
    }
    are_compact_dates =
        are_compact_dates && format.type == TextType::kInteger && detect_time_type(text);
    are_round = are_round && std::fmod(format.value, 100) == 0;
    if (format.type == TextType::kNumber) return;
    const auto digit_count = static_cast<double>(format.digit_count);
    values += {format.value, format.value};
    digit_counts += {digit_count, digit_count};
    long_integer_count += format.digit_count > kMaxQuantityDigits;
  }

  std::size_t count_unparsed_rows() const {
    return get_totals(TextType::kCode).row_count + get_totals(TextType::kMalformed).row_count +
           (unknown_affixes.size() > kMaxUnknownAffixes ? with_unknown_affix.row_count : 0);
  }
};

/// Returns nothing as soon as too many values are neither numbers nor times.
std::optional<ColumnProfile> build_profile(const CategoryCounts& categories) {
  const Texts& texts = std::get<Texts>(categories.keys);
  const std::size_t max_word_count = std::max(kMaxPlaceholders, texts.size() / 10);
  const std::size_t row_count = categories.count_rows();
  ColumnProfile profile;
  const TypeTotals& words = profile.get_totals(TextType::kWord);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    profile.add_value(texts[i], categories.counts[i + 1]);
    const std::size_t max_unparsed_count =
        std::max<std::size_t>(1, (row_count - words.row_count) / 10);
    if (words.value_count > max_word_count || profile.count_unparsed_rows() > max_unparsed_count)
      return {};
  }
  return profile;
}

[[noreturn]] void throw_conversion_error(const std::string& label, std::string_view content,
                                         std::string_view example, const ColumnProfile& profile,
                                         std::string_view conversion) {
  const TypeTotals& words = profile.get_totals(TextType::kWord);
  const std::string placeholder =
      words.value_count > 0 ? ", and also '" + std::string(words.example.substr(0, 60)) + "'" : "";
  throw_invalid_input("column ", label, " of X holds ", content, " as text, such as '",
                      example.substr(0, 60), "'", placeholder,
                      ". As categories they would lose their order. Convert the column", conversion,
                      ", or list it in categorical_features if its values are labels");
}

/// Returns a pandas expression that converts every one of `texts` correctly, if there is one.
std::optional<std::string> find_number_conversion(const Texts& texts) {
  std::set<std::pair<std::string_view, std::string_view>> affixes;
  bool is_decorated = false, is_strippable = true, is_ambiguous = false;
  bool allows_point = true, allows_comma = true;
  for (const std::string_view text : texts) {
    const TextFormat format = detect_text_format(text);
    if (format.type == TextType::kWord) {
      is_strippable &= std::none_of(text.begin(), text.end(), is_ascii_digit);
      continue;
    }
    // Different affixes may be different scales or signs, as in "900 g" and "1.2 kg".
    affixes.emplace(format.prefix, format.suffix);
    if (!has_number(format) || affixes.size() > 1) return {};
    is_decorated |= format.is_decorated;
    is_strippable &= !format.has_exponent && is_removable_affix(format.prefix) &&
                     is_removable_affix(format.suffix);
    is_ambiguous |= format.has_ambiguous_separator;
    allows_point &= format.allows_decimal_point;
    allows_comma &= format.allows_decimal_comma;
  }
  if (allows_point == allows_comma && (is_ambiguous || !allows_point)) return {};
  if (is_decorated && !is_strippable) return {};
  std::string cleanup;
  if (!allows_point) {
    cleanup = R"(.str.replace("[^-0-9,]", "", regex=True).str.replace(",", "."))";
  } else if (is_decorated) {
    cleanup = R"(.str.replace("[^-0-9.]", "", regex=True))";
  }
  return "pandas.to_numeric(column" + cleanup + ", errors=\"coerce\")";
}

[[noreturn]] void throw_number_error(const std::string& label, const ColumnProfile& profile,
                                     const CategoryCounts& categories) {
  std::string_view example = profile.decorated.example;
  for (const TextType type : {TextType::kNumber, TextType::kLabeled, TextType::kInteger}) {
    if (example.empty()) example = profile.get_totals(type).example;
  }
  const auto conversion = find_number_conversion(std::get<Texts>(categories.keys));
  throw_conversion_error(label, "numbers", example, profile,
                         conversion ? ", for example with " + *conversion
                                    : " to a numeric type, applying each value's sign, unit or "
                                      "multiplier and its decimal and thousands separators");
}

/// Throws if the format of the values shows that they are numbers or times. Returns whether they
/// may be either numbers or ids.
bool check_format(const ColumnProfile& profile, const CategoryCounts& categories,
                  const std::string& label) {
  const std::size_t row_count = categories.count_rows();
  const bool is_mostly_unique = 2 * categories.count_rows(1) > row_count;
  const auto is_high_cardinality = [&](std::size_t value_count, std::size_t max_count) {
    return value_count > max_count || (is_mostly_unique && value_count >= kMinDistinctValues);
  };
  const TypeTotals& integers = profile.get_totals(TextType::kInteger);
  const TypeTotals& numbers = profile.get_totals(TextType::kNumber);
  const TypeTotals& dates = profile.get_totals(TextType::kDateTime);
  const TypeTotals& durations = profile.get_totals(TextType::kDuration);
  const std::size_t number_count = integers.value_count + numbers.value_count +
                                   profile.get_totals(TextType::kLabeled).value_count;
  if (dates.value_count > number_count &&
      is_high_cardinality(dates.value_count, kMaxCategoricalTimes))
    throw_conversion_error(label, "dates or times", dates.example, profile, kDateConversion);
  if (durations.value_count > number_count &&
      is_high_cardinality(durations.value_count, kMaxLowCardinality))
    throw_conversion_error(
        label, "durations or times of day", durations.example, profile,
        " with pandas.to_timedelta or pandas.to_datetime, whichever parses its format");
  if (profile.are_compact_dates && is_high_cardinality(number_count, kMaxCategoricalTimes))
    throw_conversion_error(label, "dates", integers.example, profile, kDateConversion);

  // Codes such as "V57" or "007" show that the other values, such as "250.83", are codes too.
  const std::size_t max_code_count = std::max<std::size_t>(1, row_count / 200);
  if (profile.get_totals(TextType::kCode).row_count > max_code_count ||
      !is_high_cardinality(number_count, kMaxLowCardinality))
    return false;
  if (profile.zero_padded.row_count > max_code_count) return true;
  if (4 * numbers.value_count >= number_count || 20 * profile.decorated.value_count > number_count)
    throw_number_error(label, profile, categories);
  if (2 * integers.value_count < number_count) return true;
  // One placeholder makes a CSV reader return a whole column of integers as text.
  const bool may_be_codes = profile.has_fixed_width() || profile.has_long_integers();
  if (profile.get_totals(TextType::kWord).value_count > 0 && (profile.are_round || !may_be_codes))
    throw_number_error(label, profile, categories);
  return true;
}

/// Returns the minimum result of measure_order_effect at which the values are treated as numbers,
/// or nothing if they are categories regardless of it.
std::optional<double> choose_min_order_effect(const ColumnProfile& profile,
                                              const CategoryCounts& categories, double tie_count) {
  if (!categories.has_median_count_at_most(kMaxMedianCount)) return {};
  // Measurements this dense would have ties, so values without any are serial numbers. Those follow
  // the target in any table that is sorted by it.
  const auto key_count = static_cast<double>(categories.count_keys());
  const double expected_tie_count =
      key_count * key_count / (2 * (profile.values.max - profile.values.min + 1));
  if (expected_tie_count > 5 && tie_count < expected_tie_count / 20) return {};

  const bool are_rare = 2 * categories.count_rows(2) > categories.count_rows();
  if (!are_rare) return profile.are_round ? kWeakOrderEffect : kStrongOrderEffect;
  // The order test cannot detect an interaction, so evidence from the format takes precedence.
  const auto placeholder_count = static_cast<double>(profile.get_totals(TextType::kWord).row_count);
  const bool has_rare_placeholder =
      placeholder_count > 0 &&
      placeholder_count <= kMaxPlaceholderFraction * static_cast<double>(categories.count_rows());
  const bool is_padded = profile.zero_padded.value_count > 0;
  if (profile.are_round || (has_rare_placeholder && !is_padded && !profile.has_long_integers()))
    return 0;
  return profile.has_fixed_width() && placeholder_count == 0 ? kStrongOrderEffect
                                                             : kWeakOrderEffect;
}

/// Returns the number and the target of each sampled category, in ascending order of the numbers.
Points collect_points(const RangeQuery& sample) {
  Points points;
  for (std::size_t entry = 0; entry < sample.key_indices.size(); ++entry) {
    const TextFormat format =
        detect_text_format(std::get<Texts>(sample.categories->keys)[sample.key_indices[entry] - 1]);
    const double target = sample.get_ranges(entry)->min / 2 + sample.get_ranges(entry)->max / 2;
    if (has_number(format) && !std::isnan(target)) points.emplace_back(format.value, target);
  }
  std::sort(points.begin(), points.end());
  return points;
}

/// Returns the fraction of the variance of the targets' ranks that the numbers' quantile explains,
/// or 0 if a Kruskal-Wallis test does not find it significant.
double measure_order_effect(const Points& points) {
  std::vector<double> targets;
  for (const auto& point : points) targets.push_back(point.second);
  std::sort(targets.begin(), targets.end());
  const auto point_count = static_cast<double>(points.size());
  double explained = 0, total = 0;
  for (std::size_t quantile = 0; quantile < kQuantileCount; ++quantile) {
    const Range range = get_subrange(points.size(), kQuantileCount, quantile);
    double sum = 0;
    for (std::size_t i = range.begin; i < range.end; ++i) {
      const auto [first, end] = std::equal_range(targets.begin(), targets.end(), points[i].second);
      const auto centered_rank =
          static_cast<double>((first - targets.begin()) - (targets.end() - end));
      sum += centered_rank;
      total += centered_rank * centered_rank;
    }
    if (range.size() > 0) explained += sum * sum / static_cast<double>(range.size());
  }
  return point_count * explained > kMinChiSquared * total ? explained / total : 0;
}

/// Whether the sampled numbers ascend or descend with the row index, as serial ids do.
bool follows_row_order(RangeQuery sample, const Examples& examples,
                       const ForEachBatch& for_each_batch, Executor& executor) {
  const std::vector<RowDistribution::RowPartitionInfo> partitions =
      examples.distribution.get_local_partitions(examples.size());
  sample.read_target = [&](std::size_t index) {
    const auto is_before_index = [&](const RowDistribution::RowPartitionInfo& partition) {
      return partition.sample_range.end <= index;
    };
    return static_cast<double>(
        index +
        std::partition_point(partitions.begin(), partitions.end(), is_before_index)->global_offset);
  };
  sample.ranges.clear();
  std::vector<RangeQuery> queries{std::move(sample)};
  compute_ranges(queries, examples, for_each_batch, executor);
  const Points points = collect_points(queries[0]);
  const auto has_lower_row_index = [](const auto& a, const auto& b) { return a.second < b.second; };
  return std::is_sorted(points.begin(), points.end(), has_lower_row_index) ||
         std::is_sorted(points.rbegin(), points.rend(), has_lower_row_index);
}

}  // namespace

void check_text_columns(const std::vector<CategoryCounts>& columns,
                        const std::vector<std::vector<bool>>& is_unique, const Examples& examples,
                        const Schema& schema, const ForEachBatch& for_each_batch,
                        Executor& executor) {
  std::vector<std::optional<ColumnProfile>> profiles(columns.size());
  parallel_for(executor, columns.size(), [&](std::size_t i, std::size_t) {
    if (!columns[i].is_declared && std::holds_alternative<Texts>(columns[i].keys))
      profiles[i] = build_profile(columns[i]);
  });

  const auto count_ties = [&](std::size_t i) {
    return static_cast<double>(std::count(is_unique[i].begin() + 1, is_unique[i].end(), false));
  };
  std::vector<RangeQuery> samples(columns.size());
  std::vector<std::optional<double>> min_effects(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (profiles[i] && check_format(*profiles[i], columns[i], schema.label(columns[i].column)))
      min_effects[i] = choose_min_order_effect(*profiles[i], columns[i], count_ties(i));
    samples[i].categories = &columns[i];
    if (min_effects[i]) samples[i].key_indices = columns[i].sample_keys(1, UINT32_MAX, kSampleSize);
  }
  compute_ranges(samples, examples, for_each_batch, executor);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (!min_effects[i] || measure_order_effect(collect_points(samples[i])) < *min_effects[i])
      continue;
    const bool may_be_serial =
        *min_effects[i] > 0 && count_ties(i) == 0 && !profiles[i]->has_unix_time_range();
    if (!may_be_serial || !follows_row_order(samples[i], examples, for_each_batch, executor))
      throw_number_error(schema.label(columns[i].column), *profiles[i], columns[i]);
  }
}

}  // namespace hornbeam
