// One row of a sparse matrix, scattered into dense arrays for random access by column.
#pragma once

#include <cstdint>
#include <vector>

#include "data/sparse/sparse_rows.hpp"
#include "util/buffer.hpp"

namespace hornbeam {

/// It records which flags it has set, and clears them before it loads another row. The cost of a
/// row is therefore independent of the number of columns, and callers need no cleanup.
class ScatteredRow {
 public:
  /// Without inlining, each byte store would force the loop to reload its captured variables.
  [[gnu::flatten]] void load_row(const SparseRows& matrix, std::size_t row,
                                 std::uint32_t n_columns) {
    clear_flags();
    if (is_nonzero_.size() <= n_columns) allocate_arrays(n_columns + std::size_t{1});
    std::uint8_t* flags = is_nonzero_.data();
    double* row_values = values_.data();
    std::uint32_t* columns = flagged_columns_.data();
    std::size_t n_flagged = 0;
    for_each_nonzero(matrix, row, n_columns, [&](std::size_t column, double value, std::size_t) {
      flags[column] = true;
      row_values[column] = value;
      columns[n_flagged++] = static_cast<std::uint32_t>(column);
    });
    flags[n_columns] = true;
    columns[n_flagged] = n_columns;
    n_flagged_ = n_flagged + 1;
  }

  /// By column, followed by a sentinel that is true at index `n_columns`.
  const std::uint8_t* is_nonzero() const { return is_nonzero_.data(); }
  /// By column. An element is valid only where `is_nonzero` is true.
  const double* values() const { return values_.data(); }

 private:
  void clear_flags() {
    std::uint8_t* flags = is_nonzero_.data();
    const std::uint32_t* columns = flagged_columns_.data();
    for (std::size_t i = 0, n_flagged = n_flagged_; i < n_flagged; ++i) flags[columns[i]] = false;
    n_flagged_ = 0;
  }

  /// `is_nonzero_` grows last, so that the others are large enough even after `bad_alloc`.
  [[gnu::noinline]] void allocate_arrays(std::size_t size) {
    ensure_size(values_, size);
    ensure_size(flagged_columns_, size);
    is_nonzero_.resize(size);
  }

  std::vector<std::uint8_t> is_nonzero_;
  Buffer<double> values_;
  Buffer<std::uint32_t> flagged_columns_;
  std::size_t n_flagged_ = 0;
};

}  // namespace hornbeam
