#include "data/columns/read_column.hpp"

#include <cmath>

#include "data/sparse/sparse_rows.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kRowsPerRead = ColumnReader::kMaxBlockRows;

template <class Value>
void read_in_blocks(const ColumnView& column, RowList rows, Value* out) {
  for (std::size_t offset = 0; offset < rows.size; offset += kRowsPerRead) {
    const RowList block{rows.indices, rows.offset + offset,
                        std::min(kRowsPerRead, rows.size - offset)};
    static_cast<const ColumnReader*>(column.data)->read(block, out + offset);
  }
}

double find_sparse_value(const SparseRows& matrix, std::size_t row, std::size_t column) {
  const Range entries = get_row_entries(matrix, row);
  if (entries.size() == 0) return matrix.absent_value;
  std::size_t entry = entries.begin;
  for (std::size_t count = entries.size(); count > 1; count -= count / 2)
    entry += (load_sparse_index(matrix.column_indices, entry + count / 2) <= column) * (count / 2);
  return load_sparse_index(matrix.column_indices, entry) == column
             ? read_number(matrix.values, entry)
             : matrix.absent_value;
}

}  // namespace

void read_indirect_column(const ColumnView& column, RowList rows, double* out) {
  if (column.type == DataType::kReader) return read_in_blocks(column, rows, out);
  const auto& matrix = *static_cast<const SparseRows*>(column.data);
  for (std::size_t i = 0; i < rows.size; ++i)
    out[i] = find_sparse_value(matrix, rows[i], static_cast<std::size_t>(column.stride));
}

void read_text(const ColumnView& column, RowList rows, std::string_view* out) {
  if (column.type == DataType::kReader) return read_in_blocks(column, rows, out);
  for (std::size_t i = 0; i < rows.size; ++i)
    out[i] = load_strided<std::string_view>(column.data, column.stride, rows[i]);
}

bool has_values(const ColumnView& column, RowList rows) {
  for (std::size_t i = 0; i < rows.size && column.kind != ColumnKind::kEmpty; ++i) {
    std::string_view text;
    if (column.kind == ColumnKind::kText) read_text(column, {nullptr, rows[i], 1}, &text);
    if (column.kind == ColumnKind::kText ? text.data() != nullptr
                                         : !std::isnan(read_number(column, rows[i])))
      return true;
  }
  return false;
}

ColumnView make_all_missing_view() {
  static constexpr float kMissing = NAN;
  return {&kMissing, 0, DataType::kFloat32, ColumnKind::kEmpty};
}

void validate_sparse_matrix(const TableView& table, std::string_view name, Executor& executor) {
  constexpr std::size_t kRowsPerTask = 4096;
  const SparseRows* matrix = table.sparse();
  if (!matrix) return;
  for (const DataType type : {matrix->row_offsets.type, matrix->column_indices.type}) {
    require(type == DataType::kInt32 || type == DataType::kInt64, "the sparse matrix ", name,
            " must have indices of int32 or int64");
  }
  parallel_for_blocks(executor, table.n_rows(), kRowsPerTask, [&](Range rows, std::size_t) {
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      const Range entries{load_sparse_index(matrix->row_offsets, row),
                          load_sparse_index(matrix->row_offsets, row + 1)};
      bool is_valid = entries.begin <= entries.end && entries.end <= matrix->n_entries;
      for (std::size_t i = entries.begin, min_column = 0; is_valid && i < entries.end; ++i) {
        const std::size_t column = load_sparse_index(matrix->column_indices, i);
        is_valid = column >= min_column && column < table.n_columns();
        min_column = column + 1;
      }
      require(is_valid, "the sparse matrix ", name, " is corrupt: the indices of row ", row,
              " are out of range or out of order; rebuild it in canonical CSR format");
    }
  });
}

}  // namespace hornbeam
