// Converts blocks of numeric values to one-byte bins with SIMD kernels. A row-major matrix of
// floats is first transposed in *strips*, which are groups of adjacent columns.
#pragma once

#include <cstdint>

#include "data/binning/bin_edges.hpp"
#include "hornbeam/table.hpp"
#include "simd/dispatch.hpp"
#include "util/parallel.hpp"

namespace hornbeam {

constexpr std::size_t kBinningRows = 256;

/// At most `kBinningRows` rows: `row_indices[i]` for each `i` in `sample_range`, or row `i` if
/// `row_indices` is null.
struct BinningBlock {
  const std::uint32_t* row_indices;
  Range sample_range;
};

struct BinningKernels {
  /// The width of a strip.
  static constexpr std::size_t kStripBytes = 32;

  /// Writes the strip that starts at `first_column` to `columns`, in column-major order with a
  /// stride of `kBinningRows` values.
  void (*transpose_strip)(ColumnView first_column, BinningBlock, void* columns);
  void (*find_bins)(const BinEdges&, ColumnView, BinningBlock, std::uint8_t* bins);

  template <SimdLevel>
  static BinningKernels create();
};

/// Bins one block of rows. It is fastest if the columns are requested in ascending order.
class BlockBinner {
 public:
  BlockBinner(const TableView& table, BinningBlock rows);

  void find_bins(std::size_t column, const BinEdges& edges, std::uint8_t* bins);

 private:
  void prefetch_rows(std::size_t column) const;

  const BinningKernels& kernels_ = get_kernels<BinningKernels>();
  const TableView& table_;
  BinningBlock rows_;
  std::size_t strip_width_ = 0;  // 0 unless the table is a row-major matrix of floats
  Range strip_;
  alignas(64) std::byte strip_values_[BinningKernels::kStripBytes * kBinningRows];
};

}  // namespace hornbeam
