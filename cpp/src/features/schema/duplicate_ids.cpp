#include "features/schema/duplicate_ids.hpp"

#include <algorithm>

#include "util/digest.hpp"

namespace hornbeam {
namespace {

/// A column is examined only if its median category has at most this many rows.
constexpr std::uint32_t kMaxMedianRowsPerId = 16;
/// A category with more rows than this is never treated as duplicates of one row.
constexpr std::uint32_t kMaxCopyCount = 2048;
constexpr std::size_t kSampledKeyCount = 1024;
constexpr std::size_t kMaxComparedFeatures = 32;
/// Each sampled category is paired with this many others, to measure how unrelated rows differ.
constexpr std::size_t kPairsPerCategory = 4;
/// Near duplicates differ by at most this fraction of the mean distance between unrelated rows.
constexpr double kMaxRelativeJitter = 0.35;
constexpr std::size_t kMinJitteredCategories = 8;
/// Below this fraction of the rows with repeated values, duplicates are assumed to occur naturally.
constexpr double kMinDuplicateFraction = 0.1;
/// If unrelated rows match more often than this, a match is no evidence of duplication.
constexpr double kMaxRandomMatchRate = 0.02;
/// Up to this mean count, identical rows are more likely copies than a small lookup table.
constexpr std::size_t kMaxMeanCopyCount = 3;

enum class DuplicateType { kNone, kExact, kNear };

bool is_integer(double value) { return value == std::floor(value); }

/// Approximates the expected range of `count` normal values, relative to that of two.
double estimate_range_factor(std::uint32_t count) { return 1 + 0.65 * (std::ilogb(count) - 1); }

std::vector<std::uint32_t> select_features(const Schema& schema, std::uint32_t id_column) {
  std::vector<std::uint32_t> candidates;
  for (std::uint32_t i = 0; i < schema.n_columns; ++i) {
    if (i != id_column && schema.kind(i) != ColumnKind::kEmpty) candidates.push_back(i);
  }
  std::vector<std::uint32_t> features(std::min(candidates.size(), kMaxComparedFeatures));
  for (std::size_t i = 0; i < features.size(); ++i)
    features[i] = candidates[i * candidates.size() / features.size()];
  return features;
}

/// Returns the part of a row's value that near duplicates have in common: a category, an integer
/// target such as a class, or whether a number is missing.
double get_discrete_part(double value, bool is_categorical, bool is_target) {
  if (is_categorical || std::isinf(value) || (is_target && is_integer(value))) return value + 0.0;
  return 0.5;
}

/// Decides from a sample of a column's repeated categories how its rows were duplicated.
class DuplicateClassifier {
 public:
  DuplicateClassifier(const RangeQuery& sample, const Schema& schema) : sample_(sample) {
    for (const std::uint32_t feature : sample.features)
      is_categorical_.push_back(schema.vocabularies.count(feature) > 0);
  }

  /// Whether each of a row's values is a category, which jitter does not change. A row's values are
  /// its target, at index 0, and then the features of the sample.
  const std::vector<bool>& is_categorical() const { return is_categorical_; }

  /// Returns whether each of a row's values is copied along with the id. The result is empty unless
  /// the target and most features are copied and some are not, such as a row number assigned later.
  std::vector<bool> find_copied_values() const {
    const std::size_t entry_count = sample_.key_indices.size();
    std::vector<bool> is_copied(count_values(), true);
    for (std::size_t entry = 0; entry < entry_count; ++entry) {
      for (std::size_t i = 0; i < count_values(); ++i)
        is_copied[i] = is_copied[i] && sample_.get_ranges(entry)[i].is_constant();
    }
    const auto varying_count =
        static_cast<std::size_t>(std::count(is_copied.begin(), is_copied.end(), false));
    if (entry_count < kMinJitteredCategories || !is_copied[0] || varying_count == 0 ||
        2 * varying_count > count_values() - 1)
      return {};
    const double match_rate = compute_match_rate([&](std::size_t i, double first, double second) {
      return is_copied[i] && first != second;
    });
    return match_rate <= kMaxRandomMatchRate ? is_copied : std::vector<bool>();
  }

  DuplicateType classify_duplicates() const {
    Entries exact, near;
    std::size_t row_count = 0;
    for (std::size_t entry = 0; entry < sample_.key_indices.size(); ++entry) {
      const ValueRange* ranges = sample_.get_ranges(entry);
      row_count += get_count(entry);
      if (std::all_of(ranges, ranges + count_values(), std::mem_fn(&ValueRange::is_constant))) {
        exact.push_back(entry);
      } else if (has_constant_discrete_parts(ranges)) {
        near.push_back(entry);
      }
    }
    Entries duplicates = exact;
    duplicates.insert(duplicates.end(), near.begin(), near.end());
    const std::vector<double> jitter = measure_jitter(near);
    if (near.size() >= kMinJitteredCategories &&
        is_small_jitter(jitter, has_one_class(duplicates)) &&
        is_significant(duplicates, row_count, jitter))
      return DuplicateType::kNear;
    return is_significant(exact, row_count, std::vector<double>(count_values()))
               ? DuplicateType::kExact
               : DuplicateType::kNone;
  }

 private:
  using Entries = std::vector<std::size_t>;

  std::size_t count_values() const { return is_categorical_.size(); }
  std::uint32_t get_count(std::size_t entry) const {
    return sample_.categories->counts[sample_.key_indices[entry]];
  }

  bool have_same_discrete_part(std::size_t index, double first, double second) const {
    return get_discrete_part(first, is_categorical_[index], index == 0) ==
           get_discrete_part(second, is_categorical_[index], index == 0);
  }

  bool has_constant_discrete_parts(const ValueRange* ranges) const {
    for (std::size_t i = 0; i < count_values(); ++i) {
      if (!have_same_discrete_part(i, ranges[i].min, ranges[i].max)) return false;
    }
    return true;
  }

  /// Returns the mean of `function(first, second)` over pairs of different categories' ranges.
  template <class Function>
  double average_over_pairs(const Function& function) const {
    const std::size_t size = sample_.key_indices.size();
    double sum = 0, pair_count = 0;
    for (std::size_t first = 0; first < size; ++first) {
      for (std::size_t second = first + 1; second < size && second <= first + kPairsPerCategory;
           ++second) {
        sum += function(sample_.get_ranges(first), sample_.get_ranges(second));
        ++pair_count;
      }
    }
    return pair_count > 0 ? sum / pair_count : 0;
  }

  /// Returns the fraction of pairs of different categories for which `is_different(i, first,
  /// second)` is false for every feature.
  template <class IsDifferent>
  double compute_match_rate(const IsDifferent& is_different) const {
    return average_over_pairs([&](const auto* first, const auto* second) {
      for (std::size_t i = 1; i < count_values(); ++i) {
        if (is_different(i, first[i].min, second[i].min)) return false;
      }
      return true;
    });
  }

  static double measure_distance(double first, double second) {
    return std::isfinite(first - second) ? std::abs(first - second) : 0;
  }

  /// Returns, for each value, the mean distance between two rows of the same category.
  std::vector<double> measure_jitter(const Entries& entries) const {
    std::vector<double> jitter(count_values());
    for (const std::size_t entry : entries) {
      const ValueRange* ranges = sample_.get_ranges(entry);
      const double divisor =
          estimate_range_factor(get_count(entry)) * static_cast<double>(entries.size());
      for (std::size_t i = 0; i < jitter.size(); ++i)
        jitter[i] += measure_distance(ranges[i].min, ranges[i].max) / divisor;
    }
    return jitter;
  }

  /// A value that varies freely within categories shows that the rows are distinct observations.
  /// If `is_oversampled`, a minority of such values is tolerated.
  bool is_small_jitter(const std::vector<double>& jitter, bool is_oversampled) const {
    std::size_t small_count = 0, large_count = 0;
    for (std::size_t i = 0; i < jitter.size(); ++i) {
      if (jitter[i] == 0) continue;
      const double distance = average_over_pairs([&](const auto* first, const auto* second) {
        return measure_distance(first[i].min, second[i].min);
      });
      if (jitter[i] > kMaxRelativeJitter * distance) {
        ++large_count;
      } else if (i > 0) {
        ++small_count;
      }
    }
    return small_count > large_count && (large_count == 0 || is_oversampled);
  }

  /// Whether the entries all have one target while most of the column's values are unique.
  bool has_one_class(const Entries& entries) const {
    ValueRange targets;
    for (const std::size_t entry : entries) targets += *sample_.get_ranges(entry);
    return targets.is_constant() && sample_.categories->has_median_count_at_most(1);
  }

  /// Whether the entries are numerous, and are not explained by features with few distinct values.
  bool is_significant(const Entries& entries, std::size_t sampled_row_count,
                      const std::vector<double>& jitter) const {
    std::size_t row_count = 0;
    for (const std::size_t entry : entries) row_count += get_count(entry);
    if (static_cast<double>(row_count) <
        kMinDuplicateFraction * static_cast<double>(sampled_row_count))
      return false;
    const double match_rate = compute_match_rate([&](std::size_t i, double first, double second) {
      return !have_same_discrete_part(i, first, second) ||
             measure_distance(first, second) > 2 * jitter[i];
    });
    if (match_rate <= kMaxRandomMatchRate) return true;
    return match_rate < 1 &&
           (has_one_class(entries) || row_count <= kMaxMeanCopyCount * entries.size());
  }

  const RangeQuery& sample_;
  std::vector<bool> is_categorical_{false};
};

RangeQuery make_sample_query(const CategoryCounts& categories, const Schema& schema) {
  RangeQuery query;
  query.categories = &categories;
  if (categories.count_keys() <= kMaxLowCardinality ||
      !categories.has_median_count_at_most(kMaxMedianRowsPerId))
    return query;
  query.features = select_features(schema, categories.column);
  if (!query.features.empty())
    query.key_indices = categories.sample_keys(2, kMaxCopyCount, kSampledKeyCount);
  return query;
}

/// Returns a query whose range is constant for exactly the categories that are duplicates.
RangeQuery make_duplicate_query(const RangeQuery& sample, const Schema& schema) {
  if (sample.key_indices.empty()) return {};
  const DuplicateClassifier classifier(sample, schema);
  std::vector<bool> is_compared = classifier.find_copied_values();
  const DuplicateType type =
      is_compared.empty() ? classifier.classify_duplicates() : DuplicateType::kExact;
  if (type == DuplicateType::kNone) return {};
  const std::vector<bool> is_categorical = classifier.is_categorical();
  is_compared.resize(is_categorical.size(), true);
  const auto hash_row = [type, is_categorical, is_compared](const double* values) {
    Digest digest;
    for (std::size_t i = 0; i < is_categorical.size(); ++i) {
      if (is_compared[i])
        digest << get_discrete_part(values[i], type == DuplicateType::kExact || is_categorical[i],
                                    i == 0);
    }
    return convert_hash_to_double(digest.bits());
  };
  return {sample.categories,
          sample.categories->sample_keys(2, kMaxCopyCount, SIZE_MAX),
          sample.features,
          hash_row,
          {}};
}

}  // namespace

std::vector<std::vector<bool>> find_unique_ids(const std::vector<CategoryCounts>& columns,
                                               const Examples& examples, const Schema& schema,
                                               const ForEachBatch& for_each_batch,
                                               Executor& executor) {
  std::vector<RangeQuery> queries(columns.size());
  parallel_for(executor, columns.size(), [&](std::size_t i, std::size_t) {
    queries[i] = make_sample_query(columns[i], schema);
  });
  compute_ranges(queries, examples, for_each_batch, executor);
  parallel_for(executor, columns.size(), [&](std::size_t i, std::size_t) {
    queries[i] = make_duplicate_query(queries[i], schema);
  });
  compute_ranges(queries, examples, for_each_batch, executor);

  std::vector<std::vector<bool>> is_unique(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (const std::uint32_t count : columns[i].counts) is_unique[i].push_back(count == 1);
    is_unique[i][0] = false;
    for (std::size_t entry = 0; entry < queries[i].key_indices.size(); ++entry)
      is_unique[i][queries[i].key_indices[entry]] = queries[i].get_ranges(entry)->is_constant();
  }
  return is_unique;
}

}  // namespace hornbeam
