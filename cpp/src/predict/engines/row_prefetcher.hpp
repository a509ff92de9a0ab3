// Prefetches the next rows of a contiguous row-major matrix while the trees are applied to the
// current rows. The prefetches are divided into steps, so that they overlap with that computation.
#pragma once

#include <cstdint>

#include "data/columns/read_column.hpp"
#include "util/parallel.hpp"

namespace hornbeam {

class RowPrefetcher {
 public:
  RowPrefetcher() = default;

  /// `rows` may extend past the end of `table`, because a prefetch never faults.
  RowPrefetcher(const TableView& table, Range rows, std::size_t n_steps) {
    // More bytes would be evicted before they are read, and more lines per step would stall it.
    constexpr std::size_t kMaxBytes = 1 << 20, kMaxLinesPerStep = 128;
    const ColumnView first_column = table.column(0);
    const std::size_t element_bytes = get_type_size(first_column.type);
    const std::size_t row_bytes = table.n_columns() * element_bytes;
    const std::size_t n_lines = ceil_divide(row_bytes * rows.size(), kCacheLineBytes * n_steps);
    if (table.column_stride() == static_cast<std::ptrdiff_t>(element_bytes) &&
        first_column.stride == static_cast<std::ptrdiff_t>(row_bytes) &&
        row_bytes * rows.size() <= kMaxBytes && n_lines <= kMaxLinesPerStep) {
      address_ = reinterpret_cast<std::uintptr_t>(first_column.data) + rows.begin * row_bytes;
      lines_per_step_ = n_lines;
    }
  }

  void prefetch_next_lines() {
    for (std::size_t i = 0; i < lines_per_step_; ++i, address_ += kCacheLineBytes)
      __builtin_prefetch(reinterpret_cast<const void*>(address_), 0, 1);
  }

 private:
  static constexpr std::size_t kCacheLineBytes = 64;

  std::uintptr_t address_ = 0;
  std::size_t lines_per_step_ = 0;
};

}  // namespace hornbeam
