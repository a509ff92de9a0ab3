#include "features/projection/signal_tests.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "features/projection/binned_fit.hpp"

namespace hornbeam {
namespace {

/// A feature of pure noise passes one of the tests with a probability of about 0.1%. There are
/// many more pairs than features, so pairs have a higher threshold.
constexpr double kMinZScore = 4, kMinPairZScore = 5, kMinJointZScore = 3;

/// Fisher's normal approximation of the chi-squared distribution.
double compute_z_score(double chi_squared, std::size_t degrees_of_freedom) {
  if (degrees_of_freedom == 0) return 0;
  return std::sqrt(2 * chi_squared) - std::sqrt(2 * static_cast<double>(degrees_of_freedom) - 1);
}

/// The floor keeps rounding errors from being significant after a perfect fit.
double estimate_variance(const SampleValues& residual, std::size_t parameter_count) {
  const std::size_t degrees_of_freedom =
      residual.size() - std::min(parameter_count, residual.size() - 1);
  return std::max(compute_dot_product(residual, residual) / static_cast<double>(degrees_of_freedom),
                  1e-6);
}

/// Gauss-Jordan elimination in place. The matrix is positive definite, so it needs no pivoting.
void invert_matrix(std::vector<double>& matrix, std::size_t size) {
  for (std::size_t pivot = 0; pivot < size; ++pivot) {
    double* pivot_row = &matrix[pivot * size];
    const double factor = 1 / std::exchange(pivot_row[pivot], 1);
    for (std::size_t j = 0; j < size; ++j) pivot_row[j] *= factor;
    for (std::size_t i = 0; i < size; ++i) {
      if (i == pivot) continue;
      const double multiple = std::exchange(matrix[i * size + pivot], 0);
      for (std::size_t j = 0; j < size; ++j) matrix[i * size + j] -= multiple * pivot_row[j];
    }
  }
}

/// Each test marks more columns as informative. Effects that have been fitted are subtracted from
/// the residuals.
class SignalTests {
 public:
  SignalTests(const std::vector<StandardizedColumn>& columns, std::vector<SampleValues> targets,
              Executor& executor)
      : residuals_(std::move(targets)), executor_(executor), is_informative_(columns.size()) {
    for (const StandardizedColumn& column : columns) columns_.push_back(&column.values);
  }

  std::vector<bool> run_tests() {
    test_binned_effects();
    if (has_unmarked_columns()) test_linear_effects();
    if (has_unmarked_columns()) {
      subtract_binned_effects();
      test_binned_effects();
      test_interactions();
    }
    return {is_informative_.begin(), is_informative_.end()};
  }

 private:
  bool has_unmarked_columns() const {
    return std::count(is_informative_.begin(), is_informative_.end(), 0) > 0;
  }

  void test_binned_effects() {
    double variance = 0;
    for (const SampleValues& residual : residuals_)
      variance += estimate_variance(residual, parameter_count_);
    variance /= static_cast<double>(residuals_.size());
    parallel_for(executor_, columns_.size(), [&](std::size_t i, std::size_t) {
      if (is_informative_[i]) return;
      const BinnedFit fit(*columns_[i], residuals_);
      const std::size_t degrees_of_freedom = (fit.occupied_bin_count - 1) * residuals_.size();
      is_informative_[i] = compute_z_score(fit.gain / variance, degrees_of_freedom) > kMinZScore;
    });
  }

  /// Columns whose effects are too weak individually may be significant together. The strongest of
  /// them are marked until the remaining ones are not.
  void test_linear_effects() {
    const std::vector<double> statistics = subtract_linear_fit();
    double joint_statistic = 0;
    std::size_t joint_degrees_of_freedom = 0;
    for (const std::size_t i : sort_indices(statistics, std::less<>())) {
      if (is_informative_[i]) continue;
      joint_statistic += statistics[i];
      joint_degrees_of_freedom += residuals_.size();
      const bool is_joint = joint_degrees_of_freedom >= 4 * residuals_.size();
      is_informative_[i] = compute_z_score(statistics[i], residuals_.size()) > kMinZScore ||
                           (is_joint && compute_z_score(joint_statistic, joint_degrees_of_freedom) >
                                            kMinJointZScore);
    }
  }

  /// Subtracts the binned effects of the marked columns, which gives the later tests more power.
  void subtract_binned_effects() {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (!is_informative_[i]) continue;
      const BinnedFit fit(*columns_[i], residuals_);
      fit.subtract_from(residuals_);
      parameter_count_ += fit.occupied_bin_count - 1;
    }
    // The shrunken bin means use fewer degrees of degrees_of_freedom than this count on a small
    // sample.
    parameter_count_ = std::min(parameter_count_, residuals_[0].size() / 2);
  }

  void test_interactions() {
    const std::size_t count = columns_.size();
    std::vector<std::vector<std::int32_t>> bins;
    for (const SampleValues* column : columns_) bins.push_back(BinnedFit(*column, {}).bins);
    std::vector<double> variances;
    for (const SampleValues& residual : residuals_)
      variances.push_back(estimate_variance(residual, parameter_count_));
    std::vector<std::uint8_t> interacts(count * count);
    parallel_for(executor_, count, [&](std::size_t i, std::size_t) {
      for (std::size_t j = 0; j < i; ++j) {
        if (is_informative_[i] && is_informative_[j]) continue;
        interacts[i * count + j] = score_grid(bins[i], bins[j], variances) > kMinPairZScore;
      }
    });
    for (std::size_t pair = 0; pair < interacts.size(); ++pair) {
      if (interacts[pair]) is_informative_[pair / count] = is_informative_[pair % count] = 1;
    }
  }

  /// Returns the squared t statistic of each column in a multiple regression, summed over outputs.
  std::vector<double> subtract_linear_fit() {
    const std::size_t count = columns_.size(), row_count = residuals_[0].size();
    std::vector<double> inverse = compute_gram_matrix(columns_, executor_), statistics(count);
    // The ridge makes the matrix invertible if columns are collinear or outnumber the rows.
    for (std::size_t i = 0; i < count; ++i)
      inverse[i * count + i] += 1e-5 * static_cast<double>(row_count);
    invert_matrix(inverse, count);
    parameter_count_ += count;
    for (SampleValues& residual : residuals_) {
      std::vector<double> products, weights;
      for (const SampleValues* column : columns_)
        products.push_back(compute_dot_product(*column, residual));
      for (std::size_t i = 0; i < count; ++i) {
        weights.push_back(
            std::inner_product(products.begin(), products.end(), &inverse[i * count], 0.0));
        for (std::size_t row = 0; row < row_count; ++row)
          residual[row] -= static_cast<float>(weights[i]) * (*columns_[i])[row];
      }
      const double variance = estimate_variance(residual, parameter_count_);
      for (std::size_t i = 0; i < count; ++i)
        statistics[i] += weights[i] * weights[i] / (variance * inverse[i * count + i]);
    }
    return statistics;
  }

  /// Returns the z-score of the mean residuals on a grid of two columns' bins, with adjacent bins
  /// merged.
  double score_grid(const std::vector<std::int32_t>& first, const std::vector<std::int32_t>& second,
                    const std::vector<double>& variances) const {
    constexpr std::size_t kGridSize = BinnedFit::kBinCount / 2;
    std::vector<std::uint8_t> grid_indices(first.size());
    for (std::size_t row = 0; row < grid_indices.size(); ++row)
      grid_indices[row] =
          static_cast<std::uint8_t>((first[row] >> 1) * kGridSize + (second[row] >> 1));
    std::array<std::uint32_t, kGridSize * kGridSize> counts{};
    for (const std::uint8_t grid_index : grid_indices) ++counts[grid_index];
    double statistic = 0;
    std::size_t degrees_of_freedom = 0;
    for (std::size_t k = 0; k < residuals_.size(); ++k) {
      std::array<double, kGridSize * kGridSize> sums{};
      for (std::size_t row = 0; row < grid_indices.size(); ++row)
        sums[grid_indices[row]] += residuals_[k][row];
      for (std::size_t grid_index = 0; grid_index < sums.size(); ++grid_index) {
        if (counts[grid_index] == 0) continue;
        statistic += sums[grid_index] * sums[grid_index] / (counts[grid_index] * variances[k]);
        ++degrees_of_freedom;
      }
    }
    return compute_z_score(statistic, degrees_of_freedom);
  }

  std::vector<const SampleValues*> columns_;
  std::vector<SampleValues> residuals_;
  Executor& executor_;
  std::vector<std::uint8_t> is_informative_;  // by column; bytes, because threads write them
  std::size_t parameter_count_ = 1;           // fitted to the residuals so far
};

}  // namespace

std::vector<bool> find_informative_columns(const std::vector<StandardizedColumn>& columns,
                                           std::vector<SampleValues> targets, Executor& executor) {
  return SignalTests(columns, std::move(targets), executor).run_tests();
}

}  // namespace hornbeam
