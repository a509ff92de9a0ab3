#include "features/projection/standardized_sample.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tree/oblique/stepwise_regression.hpp"
#include "util/sum.hpp"

namespace hornbeam {
namespace {

/// Returns the limits beyond which a value is an outlier. They come from the deciles of the
/// distinct values, so a frequent sentinel does not widen them, nor do frequent zeros narrow them.
ClipBounds find_outlier_limits(const std::vector<double>& values) {
  constexpr std::size_t kSubsampleSize = 512, kMinDistinctCount = 5;
  constexpr double kMarginFactor = 3;
  std::vector<double> distinct;
  for (std::size_t i = 0; i < values.size(); i += 1 + values.size() / kSubsampleSize) {
    if (std::isfinite(values[i])) distinct.push_back(values[i]);
  }
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  if (distinct.size() < kMinDistinctCount) return {};
  const std::size_t tail_count = ceil_divide(distinct.size(), 10);
  const double low = distinct[tail_count], high = distinct[distinct.size() - 1 - tail_count];
  const double margin = kMarginFactor * (high - low);
  return {low - margin, high + margin};
}

StandardizedColumn standardize_column(std::uint32_t column, const std::vector<double>& values,
                                      ClipBounds bounds) {
  StandardizedColumn result{column, bounds};
  result.values.resize(values.size());
  const double magnitude = std::max(std::abs(bounds.lower), std::abs(bounds.upper));
  if (!(bounds.lower < bounds.upper) || !std::isnormal(magnitude)) return result;

  // In this unit, the squares can neither overflow nor underflow.
  const double unit = std::ldexp(1.0, -std::ilogb(magnitude));
  double sum = 0, present_count = 0, squared_sum = 0;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    sum += bounds.clip(value) * unit;
    ++present_count;
  }
  const double mean = sum / present_count;
  const auto compute_deviation = [&](double value) {
    return std::isnan(value) ? 0 : bounds.clip(value) * unit - mean;
  };
  for (const double value : values)
    squared_sum += compute_deviation(value) * compute_deviation(value);
  const double factor = std::sqrt(present_count / squared_sum);
  for (std::size_t i = 0; i < values.size(); ++i)
    result.values[i] = static_cast<float>(compute_deviation(values[i]) * factor);
  result.mean = mean / unit;
  result.inverse_std = factor * unit;
  result.missing_fraction = 1 - present_count / static_cast<double>(values.size());
  return result;
}

}  // namespace

double compute_dot_product(const SampleValues& first, const SampleValues& second) {
  return sum_unrolled<double>(first.size(), [&](std::size_t i) { return first[i] * second[i]; });
}

std::vector<std::uint32_t> select_sample_rows(const RowSet& rows) {
  std::vector<std::uint32_t> sample(std::min(rows.size(), kMaxSampleRows));
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = rows[i * rows.size() / sample.size()];
  return sample;
}

std::vector<double> read_sample(ColumnView column, const std::vector<std::uint32_t>& rows) {
  std::vector<double> values(rows.size());
  read_column(column, rows.data(), {0, rows.size()}, values.data());
  return values;
}

ClipBounds find_finite_range(const std::vector<double>& values, ClipBounds limits) {
  ClipBounds range{HUGE_VAL, -HUGE_VAL};
  for (const double value : values) {
    // Adding 0 turns -0 into 0, so that the model does not depend on which came first.
    if (std::isfinite(value) && limits.clip(value) == value)
      range = {std::min(range.lower, value + 0.0), std::max(range.upper, value + 0.0)};
  }
  return range;
}

bool exceeds_rounding_error(ClipBounds range) {
  constexpr double kFloat32RoundingError = 0x1p-18;
  if (!(range.lower < range.upper)) return false;
  const auto is_float32 = [](double value) {
    return std::abs(value) <= std::numeric_limits<float>::max() &&
           static_cast<float>(value) == value;
  };
  const bool has_integer_ends =
      std::trunc(range.lower) == range.lower && std::trunc(range.upper) == range.upper;
  const bool has_float32_precision =
      is_float32(range.lower) && is_float32(range.upper) && !has_integer_ends;
  const double tolerance = has_float32_precision ? kFloat32RoundingError : kFloat64RoundingError;
  return range.upper - range.lower > tolerance * std::abs(range.upper);
}

StandardizedColumn standardize_feature(std::uint32_t column, const std::vector<double>& values) {
  return standardize_column(column, values, find_finite_range(values, find_outlier_limits(values)));
}

void append_standardized_target(const std::vector<double>& values,
                                std::vector<SampleValues>& targets) {
  StandardizedColumn target = standardize_column(0, values, find_finite_range(values));
  if (target.inverse_std > 0) targets.push_back(std::move(target.values));
}

std::vector<double> compute_gram_matrix(const std::vector<const SampleValues*>& columns,
                                        Executor& executor) {
  const std::size_t size = columns.size();
  std::vector<double> gram(size * size);
  parallel_for(executor, size, [&](std::size_t i, std::size_t) {
    for (std::size_t j = 0; j <= i; ++j)
      gram[i * size + j] = gram[j * size + i] = compute_dot_product(*columns[i], *columns[j]);
  });
  return gram;
}

}  // namespace hornbeam
