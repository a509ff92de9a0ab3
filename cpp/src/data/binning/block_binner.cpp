#include "data/binning/block_binner.hpp"

#include "data/columns/read_column.hpp"

namespace hornbeam {

BlockBinner::BlockBinner(const TableView& table, BinningBlock rows) : table_(table), rows_(rows) {
  const DataType type = table.column(0).type;
  const std::size_t value_size = get_type_size(type);
  const std::size_t width = BinningKernels::kStripBytes / value_size;
  if ((type == DataType::kFloat32 || type == DataType::kFloat64) && table.n_columns() >= width &&
      table.column_stride() == static_cast<std::ptrdiff_t>(value_size)) {
    strip_width_ = width;
  }
}

/// The hardware prefetcher cannot track hundreds of long rows. Each column prefetches a later cache
/// line for a subset of the rows, so that the columns of one cache line together cover all rows.
void BlockBinner::prefetch_rows(std::size_t column_index) const {
  constexpr std::size_t kLineBytes = 64;
  constexpr std::size_t kPrefetchBytes = 2 * kLineBytes;
  const std::size_t columns_per_line = kLineBytes / BinningKernels::kStripBytes * strip_width_;
  if (table_.n_columns() - column_index <= 2 * columns_per_line) return;
  const ColumnView line = table_.column(column_index - column_index % columns_per_line);
  const Range assigned_rows =
      get_subrange(rows_.sample_range.size(), columns_per_line, column_index % columns_per_line);
  for (std::size_t i = rows_.sample_range.begin + assigned_rows.begin;
       i < rows_.sample_range.begin + assigned_rows.end; ++i) {
    const auto row = static_cast<std::ptrdiff_t>(rows_.row_indices ? rows_.row_indices[i] : i);
    __builtin_prefetch(static_cast<const char*>(line.data) + row * line.stride + kPrefetchBytes, 0,
                       1);
  }
}

void BlockBinner::find_bins(std::size_t column_index, const BinEdges& edges, std::uint8_t* bins) {
  const ColumnView column = table_.column(column_index);
  if (strip_width_ == 0) return kernels_.find_bins(edges, column, rows_, bins);
  prefetch_rows(column_index);
  if (column_index < strip_.begin || column_index >= strip_.end) {
    strip_.end = std::min(column_index + strip_width_, table_.n_columns());
    strip_.begin = strip_.end - strip_width_;
    kernels_.transpose_strip(table_.column(strip_.begin), rows_, strip_values_);
  }
  const std::size_t value_size = get_type_size(column.type);
  const ColumnView transposed{
      strip_values_ + (column_index - strip_.begin) * kBinningRows * value_size,
      static_cast<std::ptrdiff_t>(value_size), column.type};
  kernels_.find_bins(edges, transposed, {nullptr, {0, rows_.sample_range.size()}}, bins);
}

}  // namespace hornbeam
