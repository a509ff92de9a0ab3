// Access to the rows of a CSR matrix. Another thread may modify the matrix after
// `validate_sparse_matrix`, so every index is bounds-checked when it is read.
#pragma once

#include <algorithm>

#include "data/columns/read_column.hpp"

namespace hornbeam {

inline std::size_t load_sparse_index(const ColumnView& indices, std::size_t i) {
  return static_cast<std::size_t>(
      indices.type == DataType::kInt32
          ? load_strided<std::int32_t>(indices.data, indices.stride, i)
          : load_strided<std::int64_t>(indices.data, indices.stride, i));
}

inline Range get_row_entries(const SparseRows& matrix, std::size_t row) {
  const std::size_t end =
      std::min(load_sparse_index(matrix.row_offsets, row + 1), matrix.n_entries);
  return {std::min(load_sparse_index(matrix.row_offsets, row), end), end};
}

/// Calls `visit(column, value, entry)` for each value of a row that is not 0. The columns ascend
/// and are below `column_count`.
template <class Visit>
void for_each_nonzero(const SparseRows& matrix, std::size_t row, std::size_t column_count,
                      const Visit& visit) {
  const Range entries = get_row_entries(matrix, row);
  visit_type(
      matrix.values.type, [&, columns = matrix.column_indices, values = matrix.values](auto zero) {
        for (std::size_t entry = entries.begin, min_column = 0; entry < entries.end; ++entry) {
          const std::size_t column = load_sparse_index(columns, entry);
          if (column < min_column || column >= column_count) return;
          min_column = column + 1;
          const auto value = load_strided<decltype(zero)>(values.data, values.stride, entry);
          if (value != 0) visit(column, static_cast<double>(value), entry);
        }
      });
}

/// Throws InvalidInput if `table` is a sparse matrix whose indices are out of range or unsorted.
void validate_sparse_matrix(const TableView& table, std::string_view name, Executor& executor);

}  // namespace hornbeam
