// Finds the columns of a dense or sparse table that are nearly all 0, and lists their nonzero
// entries by column. A missing value counts as nonzero.
#pragma once

#include <vector>

#include "data/columns/read_column.hpp"
#include "hornbeam/columns.hpp"
#include "util/buffer.hpp"

namespace hornbeam {

struct Nonzeros {
  struct Entry {
    std::uint32_t sample_index;
    /// For a sparse matrix, the bits of the value if a float represents it exactly, and otherwise
    /// its offset in its row. SparseColumns overwrites it with the bin.
    std::uint32_t payload;
  };

  std::vector<std::uint32_t> columns;
  /// The first entry of each column, followed by the end of the last column.
  std::vector<std::size_t> offsets{0};
  Buffer<Entry> entries;  ///< Within a column, in ascending order of `sample_index`.
};

class NonzeroFinder {
 public:
  /// Counts the nonzero values in `columns`, which must be numeric. `table` and `rows` must outlive
  /// the finder.
  NonzeroFinder(const TableView& table, const RowSet& rows,
                const std::vector<std::uint32_t>& columns, std::size_t max_count,
                Executor& executor);

  /// The result is exact only if it is at most `max_count`.
  std::size_t get_nonzero_count(std::uint32_t column) const { return counts_[column]; }
  /// `columns` must ascend, and those outside a sparse matrix must have at most `max_count`
  /// nonzeros.
  Nonzeros collect_nonzeros(std::vector<std::uint32_t> columns, Executor& executor);
  void read_values(std::uint32_t column, const Nonzeros::Entry* entries, std::size_t count,
                   double* out) const;

  /// Returns views of `columns` that read ascending rows efficiently, which a CSR matrix does not.
  /// They are valid as long as the finder.
  std::vector<Column> make_column_views(const std::vector<std::uint32_t>& columns,
                                        Executor& executor);

 private:
  bool is_in_matrix(std::uint32_t column) const {
    return table_.column(column).type == DataType::kSparse;
  }
  void scan_dense_columns(const std::vector<std::uint32_t>& columns, std::size_t max_count,
                          Executor& executor);
  void count_matrix_nonzeros(Executor& executor);

  const TableView& table_;
  const RowSet& rows_;
  const SparseRows* matrix_ = nullptr;
  std::vector<std::uint32_t> counts_;
  std::vector<std::vector<std::uint32_t>> nonzero_samples_;  // by dense column
  std::vector<std::vector<std::uint32_t>> block_counts_;     // by row block and matrix column
};

}  // namespace hornbeam
