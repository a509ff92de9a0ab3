// Generates test rows for any model: values at and next to its thresholds, known and unknown
// categories, and missing values.
#pragma once

#include <vector>

#include "hornbeam/model.hpp"

namespace hornbeam {

class BoundaryRows {
 public:
  BoundaryRows(const Model& model, std::size_t n_rows);
  BoundaryRows(const BoundaryRows&) = delete;

  /// Returns the first `n_rows` rows as a table of separate columns.
  TableView get_column_table(std::size_t n_rows) const { return {n_rows, views_}; }
  /// Returns that table and, if the model accepts any numbers, a float matrix, a double matrix and
  /// a sparse matrix.
  std::vector<TableView> get_all_layouts(std::size_t n_rows) const;

 private:
  bool accepts_matrices_;
  std::vector<double> doubles_, sparse_values_;
  std::vector<float> floats_;
  std::vector<std::string_view> texts_;
  std::vector<std::int32_t> row_offsets_{0}, column_indices_;
  std::vector<ColumnView> views_;
  SparseRows sparse_;
};

}  // namespace hornbeam
