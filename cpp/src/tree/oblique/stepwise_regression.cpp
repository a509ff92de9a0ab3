#include "tree/oblique/stepwise_regression.hpp"

#include <algorithm>
#include <cmath>

#include "util/sum.hpp"

namespace hornbeam {
namespace {

/// Prevents nearly collinear columns from getting large coefficients of opposite signs.
constexpr double kRidgePenalty = 1e-4;
/// The F statistic that each term after the second must reach.
constexpr double kMinFStatistic = 3;

double compute_dot_product(const double* a, const double* b, std::size_t size) {
  return sum_unrolled<double>(size, [=](std::size_t i) { return a[i] * b[i]; });
}

}  // namespace

double* StepwiseRegression::allocate_values(std::size_t n_rows, std::size_t n_columns) {
  n_rows_ = n_rows;
  n_columns_ = n_columns;
  values_.resize(n_rows * n_columns);
  return values_.data();
}

void StepwiseRegression::standardize_columns(const double* weights) {
  const std::size_t n_rows = n_rows_;
  const double total_weight =
      sum_unrolled<double>(n_rows, [=](std::size_t i) { return weights[i]; });
  sqrt_weights_.resize(n_rows);
  for (std::size_t i = 0; i < n_rows; ++i) sqrt_weights_[i] = std::sqrt(weights[i] / total_weight);
  inverse_stds_.resize(n_columns_);
  for (std::size_t column = 0; column < n_columns_; ++column) {
    double* values = &values_[column * n_rows];
    // Subtracting one of its own values makes a constant column exactly 0.
    const double* first_finite =
        std::find_if(values, values + n_rows, [](double value) { return std::isfinite(value); });
    const double origin = first_finite < values + n_rows ? *first_finite : 0;
    double weighted_sum = 0, finite_weight = 0, max_magnitude = 0;
    for (std::size_t i = 0; i < n_rows; ++i) {
      values[i] -= origin;
      if (!std::isfinite(values[i])) continue;
      const double weight = sqrt_weights_[i] * sqrt_weights_[i];
      weighted_sum += weight * values[i];
      finite_weight += weight;
      max_magnitude = std::max(max_magnitude, std::abs(values[i]));
    }
    const double mean = weighted_sum / finite_weight;
    // Dividing by the largest magnitude prevents the squares from overflowing or underflowing.
    const double prescale = 1 / max_magnitude;
    for (std::size_t i = 0; i < n_rows; ++i)
      values[i] = std::isfinite(values[i]) ? (values[i] - mean) * prescale * sqrt_weights_[i] : 0;
    const double inverse_norm = 1 / std::sqrt(compute_dot_product(values, values, n_rows));
    const bool has_variance = std::isnormal(inverse_norm * prescale) &&
                              max_magnitude > kFloat64RoundingError * std::abs(origin);
    inverse_stds_[column] = has_variance ? inverse_norm * prescale : 0;
    for (std::size_t i = 0; i < n_rows; ++i)
      values[i] = has_variance ? values[i] * inverse_norm : 0;
  }
}

/// This is a Cholesky factorization of the Gram matrix that pivots on the column with the highest
/// gain.
std::vector<Projection> StepwiseRegression::fit(const double* targets, std::size_t max_terms) {
  const std::size_t n_rows = n_rows_;
  const std::size_t n_columns = n_columns_;
  centered_targets_.resize(n_rows);
  double* centered = centered_targets_.data();
  for (std::size_t i = 0; i < n_rows; ++i) centered[i] = targets[i] * sqrt_weights_[i];
  const double mean = compute_dot_product(centered, sqrt_weights_.data(), n_rows);
  for (std::size_t i = 0; i < n_rows; ++i) centered[i] -= mean * sqrt_weights_[i];
  double squared_error = compute_dot_product(centered, centered, n_rows);
  residual_products_.resize(n_columns);
  squared_norms_.assign(n_columns, 1 + kRidgePenalty);
  cholesky_rows_.resize(max_terms * n_columns);
  for (std::size_t j = 0; j < n_columns; ++j)
    residual_products_[j] = compute_dot_product(get_column(j), centered, n_rows);
  const auto get_cholesky_row = [&](std::size_t step) { return &cholesky_rows_[step * n_columns]; };

  std::vector<Projection> fits;
  std::vector<std::uint32_t> selected;
  std::vector<double> orthogonal_coefficients;
  for (std::size_t step = 0; step < max_terms && step + 2 < n_rows; ++step) {
    std::uint32_t pivot = 0;
    double best_gain = 0;
    for (std::uint32_t j = 0; j < n_columns; ++j) {
      const double gain = residual_products_[j] * residual_products_[j] / squared_norms_[j];
      if (!(gain > best_gain)) continue;
      pivot = j;
      best_gain = gain;
    }
    squared_error -= best_gain;
    const auto degrees_of_freedom = static_cast<double>(n_rows - step - 2);
    if (!(best_gain > 0)) break;
    if (step >= 2 && best_gain * degrees_of_freedom < kMinFStatistic * squared_error) break;

    const double pivot_norm = std::sqrt(squared_norms_[pivot]);
    orthogonal_coefficients.push_back(residual_products_[pivot] / pivot_norm);
    double* row = get_cholesky_row(step);
    for (std::size_t j = 0; j < n_columns; ++j) {
      double product = compute_dot_product(get_column(j), get_column(pivot), n_rows);
      for (std::size_t i = 0; i < step; ++i)
        product -= get_cholesky_row(i)[j] * get_cholesky_row(i)[pivot];
      row[j] = product / pivot_norm;
      residual_products_[j] -= row[j] * orthogonal_coefficients[step];
      squared_norms_[j] = std::max(squared_norms_[j] - row[j] * row[j], kRidgePenalty);
    }
    row[pivot] = pivot_norm;
    selected.push_back(pivot);
    for (const std::uint32_t j : selected) residual_products_[j] = 0;
    if (step == 0) continue;

    // Back substitution gives the coefficients of the standardized columns.
    Projection& terms = fits.emplace_back(step + 1);
    for (std::size_t i = step + 1; i-- > 0;) {
      double remainder = orthogonal_coefficients[i];
      for (std::size_t j = i + 1; j <= step; ++j)
        remainder -= get_cholesky_row(i)[selected[j]] * terms[j].weight;
      terms[i] = {selected[i], remainder / get_cholesky_row(i)[selected[i]]};
    }
    const double first_weight = terms[0].weight;
    for (ProjectionTerm& term : terms)
      term.weight = term.weight / first_weight * inverse_stds_[term.feature];
    const auto is_finite = [](const ProjectionTerm& term) { return std::isfinite(term.weight); };
    if (!std::all_of(terms.begin(), terms.end(), is_finite)) fits.pop_back();
  }
  return fits;
}

}  // namespace hornbeam
