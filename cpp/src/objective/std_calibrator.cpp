#include "objective/std_calibrator.hpp"

#include <utility>

#include "util/portable_math.hpp"

namespace hornbeam {

double StdCalibrator::fit_variance_factor(const double* scores) const {
  // The factor of a few rows is shrunk toward 1, by this many imaginary rows.
  constexpr double kPriorRows = 2;
  constexpr int kMaxIterations = 20;
  const std::size_t n_rows = examples_.size();
  const auto global_row_count = static_cast<double>(examples_.global_size());
  std::vector<double> squared_z(n_rows);
  for (std::size_t i = 0; i < n_rows; ++i) {
    const double z = (examples_.target(i) - scores[i]) * portable_exp(-scores[n_rows + i]);
    squared_z[i] = z * z;
  }
  // One row can contribute a tenth of the variance, or in a small table that of 5 standard
  // deviations. The limit is relative to the result, so the result is found by iteration.
  const double relative_limit = std::clamp(global_row_count / 10, 25.0, 1e4);
  double factor = 1;
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    const double limit = relative_limit * factor;
    std::vector<std::int64_t> sums(2);  // Of the clipped values, and of the weights.
    for (std::size_t i = 0; i < n_rows; ++i) {
      const std::int64_t weight = to_fixed_point_(examples_.weight(i));
      sums[0] +=
          round_to_integer(std::min(squared_z[i] / limit, 1.0) * static_cast<double>(weight));
      sums[1] += weight;
    }
    examples_.distribution.all_reduce(sums);
    const double mean = limit * static_cast<double>(sums[0]) / static_cast<double>(sums[1]);
    const double previous_factor = std::exchange(
        factor, (global_row_count * mean + kPriorRows) / (global_row_count + kPriorRows));
    if (factor < 1.05 * previous_factor) break;
  }
  return factor;
}

double StdCalibrator::compute_calibrated_loss(const double* scores) const {
  WeightedMean log_std;
  for (std::size_t i = 0; i < examples_.size(); ++i)
    log_std.add(scores[examples_.size() + i], examples_.weight(i));
  // After calibration, the mean of the squared standardized residuals is 1.
  return examples_.distribution.all_reduce_sum(log_std).value() +
         (portable_log(fit_variance_factor(scores)) + 1) / 2 + kHalfLogTwoPi;
}

}  // namespace hornbeam
