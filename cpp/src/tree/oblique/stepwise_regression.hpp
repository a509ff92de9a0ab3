// Forward stepwise weighted least squares, which proposes the projections of oblique splits. Each
// step adds the column that most reduces the residual sum of squares. The columns are standardized
// first, so the result does not depend on their units.
#pragma once

#include <cstdint>
#include <vector>

#include "hornbeam/model.hpp"

namespace hornbeam {

/// Values whose relative difference is below this are treated as equal up to rounding error.
constexpr double kFloat64RoundingError = 0x1p-40;

class StepwiseRegression {
 public:
  /// Returns a column-major matrix for the caller to fill.
  double* allocate_values(std::size_t n_rows, std::size_t n_columns);
  /// Call this after filling the matrix. Values that are not finite are replaced by the column
  /// mean.
  void standardize_columns(const double* weights);

  /// The inverse of a column's standard deviation, or 0 if the column is constant.
  double inverse_std(std::size_t column) const { return inverse_stds_[column]; }

  /// Returns the fits with 2, 3, ... terms, and stops at the first term that is not significant.
  std::vector<Projection> fit(const double* targets, std::size_t max_terms);

 private:
  const double* get_column(std::size_t index) const { return &values_[index * n_rows_]; }

  std::size_t n_rows_ = 0;
  std::size_t n_columns_ = 0;
  /// After standardization, the rows are multiplied by `sqrt_weights_`, so each column has norm 1.
  std::vector<double> values_;
  std::vector<double> sqrt_weights_;  // Of weights that are normalized to sum to 1.
  std::vector<double> inverse_stds_;
  std::vector<double> centered_targets_;
  std::vector<double> residual_products_;  // The dot product of each column with the residuals.
  std::vector<double> squared_norms_;      // Of each column, orthogonal to the selected columns.
  std::vector<double> cholesky_rows_;      // One row of `n_columns_` for each selected column.
};

}  // namespace hornbeam
