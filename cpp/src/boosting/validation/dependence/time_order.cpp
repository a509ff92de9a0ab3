#include "boosting/validation/dependence/time_order.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "util/key_index.hpp"
#include "util/random.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMaxTimestampCandidates = 3;

/// Runs of sampled rows that are equal in all the sort keys found so far.
using Segments = std::vector<Range>;

/// Returns whether `values` is monotone within each segment. Missing values are ignored, and 1% of
/// the steps may have the opposite direction.
bool is_sorted_within(const std::vector<double>& values, const Segments& segments) {
  std::size_t ascent_count = 0;
  std::size_t descent_count = 0;
  for (const Range segment : segments) {
    for (std::size_t i = segment.begin + 1; i < segment.end; ++i) {
      ascent_count += values[i] > values[i - 1];
      descent_count += values[i] < values[i - 1];
    }
  }
  const auto [minority, majority] = std::minmax(ascent_count, descent_count);
  return majority >= 20 && minority <= majority / 100;
}

Segments split_into_runs(const std::vector<std::uint32_t>& codes, const Segments& segments) {
  Segments runs;
  for (const Range segment : segments) {
    for (std::size_t i = segment.begin; i < segment.end; ++i) {
      if (i == segment.begin || codes[i] != codes[i - 1]) runs.push_back({i, i});
      ++runs.back().end;
    }
  }
  return runs;
}

/// Returns whether each value forms a single run within each segment, as after sorting in any
/// collation.
bool is_contiguous(const std::vector<std::uint32_t>& codes, const Segments& segments,
                   const Segments& runs) {
  std::vector<std::size_t> last_segments(codes.size() + 1, SIZE_MAX);
  std::size_t segment = 0;
  for (const Range run : runs) {
    if (run.begin >= segments[segment].end) ++segment;
    if (std::exchange(last_segments[codes[run.begin]], segment) == segment) return false;
  }
  return true;
}

/// The lexicographic order of a table: discrete sort keys, followed by at most one continuous key.
struct SortOrder {
  Segments segments;
  std::vector<const SampledFeature*> ordered_keys;  ///< The numeric keys whose values are monotone.
  bool has_continuous_key = false;
};

SortOrder find_sort_order(const std::vector<const SampledFeature*>& candidates,
                          std::size_t row_count) {
  constexpr std::size_t kMinMeanRunLength = 4;
  SortOrder order{{{0, row_count}}, {}, false};
  for (bool has_new_key = true; std::exchange(has_new_key, false);) {
    for (const SampledFeature* feature : candidates) {
      const bool is_sorted =
          !feature->is_categorical && is_sorted_within(feature->values, order.segments);
      if (is_sorted &&
          std::count(order.ordered_keys.begin(), order.ordered_keys.end(), feature) == 0)
        order.ordered_keys.push_back(feature);
      Segments runs = split_into_runs(feature->codes, order.segments);
      if (runs.size() * kMinMeanRunLength > row_count) {
        order.has_continuous_key |= is_sorted;
      } else if (runs.size() > order.segments.size() &&
                 is_contiguous(feature->codes, order.segments, runs)) {
        order.segments = std::move(runs);
        has_new_key = true;
      }
    }
    if (order.has_continuous_key) break;
  }
  return order;
}

/// A time column has few repeated values. Frequently repeated values, such as store numbers, also
/// occur at prediction time.
bool has_few_repeats(const SampledFeature& feature) {
  return !feature.is_categorical && 2 * feature.distinct_count > feature.values.size();
}

/// Returns whether all values are Unix times from 2001 to 2039, in seconds, milliseconds,
/// microseconds or nanoseconds.
bool is_unix_time(const SampledFeature& feature) {
  const auto is_in_unit = [&](double unit) {
    return std::none_of(feature.values.begin(), feature.values.end(),
                        [=](double value) { return value < 1e9 * unit || value > 2.2e9 * unit; });
  };
  return has_few_repeats(feature) &&
         (is_in_unit(1) || is_in_unit(1e3) || is_in_unit(1e6) || is_in_unit(1e9));
}

/// Returns whether the values resemble a row number, that is, are uniformly distributed integers.
/// Measurements are usually concentrated near their center.
bool is_counter(const SampledFeature& feature) {
  constexpr double kMaxDeviation = 0.1;
  if (!has_few_repeats(feature)) return false;
  std::vector<double> values;
  for (const double value : feature.values) {
    if (std::isfinite(value)) values.push_back(value);
  }
  std::sort(values.begin(), values.end());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double position = (values[i] - values.front()) / (values.back() - values.front());
    const double quantile = static_cast<double>(i) / static_cast<double>(values.size());
    if (values[i] != std::floor(values[i]) || !(std::abs(position - quantile) <= kMaxDeviation))
      return false;
  }
  return true;
}

/// Uses the absolute difference, whose mean is robust to outliers and proportional to the standard
/// deviation.
double compute_distance(const SampledFeature& feature, std::size_t first, std::size_t second) {
  if (feature.is_categorical) return feature.codes[first] != feature.codes[second];
  const double difference = std::abs(feature.values[first] - feature.values[second]);
  return std::isfinite(difference) ? difference : 0;
}

/// Returns whether the values are much more similar at one lag than at the adjacent lags, which
/// indicates that the rows of several time series are interleaved.
bool has_interleaved_series(const SampledFeature& feature) {
  constexpr std::size_t kMaxLag = 128, kRowCount = 128;
  if (!has_few_repeats(feature) || feature.values.size() <= kMaxLag + kRowCount) return false;
  std::array<double, kMaxLag + 1> distances{};
  for (std::size_t lag = 1; lag <= kMaxLag; ++lag) {
    for (std::size_t i = 0; i < kRowCount; ++i)
      distances[lag] += compute_distance(feature, i, i + lag);
    if (lag > 2 && distances[lag - 1] < 0.6 * std::min(distances[lag - 2], distances[lag]))
      return true;
  }
  return false;
}

/// Returns the autocorrelation at lag 1 minus that at a lag of 1/25 of the segment. A feature that
/// varies slowly only because the table is sorted has the same autocorrelation at both lags.
double compute_short_range_autocorrelation(const SampledFeature& feature,
                                           const Segments& segments) {
  const std::vector<double>& values = feature.values;
  double adjacent_sum = 0;
  double lagged_sum = 0;
  double random_sum = 0;
  for (const Range segment : segments) {
    const std::size_t lag = std::max<std::size_t>(segment.size() / 25, 4);
    for (std::size_t i = segment.begin; i + lag < segment.end; ++i) {
      adjacent_sum += compute_distance(feature, i, i + 1);
      lagged_sum += compute_distance(feature, i, i + lag);
      random_sum += compute_distance(feature, i, RandomKey(i + 1).draw_below(values.size()));
    }
  }
  if (!std::isnormal(random_sum)) return 0;
  const double adjacent = adjacent_sum / random_sum;
  const double lagged = lagged_sum / random_sum;
  return feature.is_categorical ? lagged - adjacent : lagged * lagged - adjacent * adjacent;
}

SampledFeature sample_target(const Examples& examples, const FeatureSample& sample) {
  SampledFeature target;
  for (const std::uint32_t index : sample.sample_indices)
    target.values.push_back(examples.target(index));
  target.codes.resize(sample.size());
  KeyIndex<double>().insert(target.values.data(), sample.size(), target.codes.data());
  return target;
}

}  // namespace

std::vector<TimeOrder> find_time_orders(const Examples& examples, const ConditionParams& conditions,
                                        Executor& executor) {
  const FeatureSample sample(
      examples, sample_contiguous_runs(examples.size(), choose_sample_size(examples.size())),
      conditions, executor);
  const SampledFeature target = sample_target(examples, sample);
  std::vector<const SampledFeature*> candidates{&target};
  for (const SampledFeature& feature : sample.features) candidates.push_back(&feature);
  const SortOrder sort_order = find_sort_order(candidates, sample.size());

  std::vector<TimeOrder> orders;
  for (const SampledFeature* key : sort_order.ordered_keys) {
    if (key != &target && (is_timestamp(key->kind) || is_unix_time(*key) || is_counter(*key)))
      return {{key->column}};
  }
  for (const SampledFeature& feature : sample.features) {
    if ((is_timestamp(feature.kind) || is_unix_time(feature)) &&
        orders.size() < kMaxTimestampCandidates)
      orders.push_back({feature.column, /*includes_ties=*/false});
  }
  // A feature that is correlated with a continuous sort key is also slightly autocorrelated.
  const double threshold = std::max(sort_order.has_continuous_key ? 0.5 : 0.1,
                                    8 / std::sqrt(static_cast<double>(sample.size())));
  const auto is_autocorrelated = [&](const SampledFeature& feature) {
    return compute_short_range_autocorrelation(feature, sort_order.segments) >= threshold ||
           has_interleaved_series(feature);
  };
  if (std::any_of(sample.features.begin(), sample.features.end(), is_autocorrelated))
    orders.emplace_back();
  return orders;
}

}  // namespace hornbeam
