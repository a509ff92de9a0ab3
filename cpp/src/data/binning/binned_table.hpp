// The training rows as bins, addressed by sample index; the bins of a categorical column are its
// categories. A column is *sparse* if it is one of many that are nearly all 0, whatever container
// it came in, and otherwise *dense*. A *feature block* stores up to 32 dense columns row by row,
// and is the unit for which boosting builds histograms. A *feature slot* is the index of a column
// in its block.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "collective/row_distribution.hpp"
#include "data/binning/exact_binning.hpp"
#include "data/sparse/sparse_columns.hpp"
#include "util/buffer.hpp"
#include "util/random.hpp"

namespace hornbeam {

constexpr std::size_t kFeatureBlockWidth = 32;

/// Returns the bytes per row of a feature block: a power of two, so that no row spans two cache
/// lines.
constexpr std::size_t compute_block_stride(std::size_t width) {
  return width > 16 ? 32 : width > 8 ? 16 : 8;
}

/// A strided column of 8-bit or 32-bit bins. Three bytes after the last bin must be readable.
struct BinView {
  const std::uint8_t* data = nullptr;
  std::uint32_t stride = 1;
  std::uint32_t mask = 0xff;
  std::uint32_t n_bins = 0;  ///< Includes the missing bin.

  static BinView from_32_bit_bins(const std::uint32_t* bins, std::uint32_t n_bins) {
    return {reinterpret_cast<const std::uint8_t*>(bins), 4, ~0u, n_bins};
  }

  bool has_32_bit_bins() const { return mask != 0xff; }
  std::uint32_t operator[](std::size_t row) const {
    return load_strided<std::uint32_t>(data, stride, row) & mask;
  }
};

constexpr std::uint32_t kNoSlot = UINT32_MAX;

/// A column with one-byte bins.
struct ByteColumn {
  std::uint32_t column;
  std::optional<BinEdges> edges;  ///< Empty for a categorical column.
};

/// One-byte bins in column-major order.
class BinnedColumns {
 public:
  /// This many bytes after the end of any column are readable.
  static constexpr std::size_t kPaddingBytes = 512;

  BinnedColumns() = default;
  BinnedColumns(const TableView& table, const RowSet& rows, const std::vector<ByteColumn>& columns,
                Executor& executor);

  bool has_column(std::size_t column) const { return slots_[column] != kNoSlot; }
  const std::uint8_t* operator[](std::size_t column) const {
    return &bins_[slots_[column] * stride_];
  }

 private:
  std::vector<std::uint32_t> slots_;  // by column
  std::size_t stride_ = 0;
  Buffer<std::uint8_t> bins_;
};

/// Bit i is for slot i of a feature block.
using FeatureSlotMask = std::uint32_t;

struct FeatureBlock {
  std::size_t width = 0;
  bool has_missing = false;
  FeatureSlotMask categorical_mask = 0;
  std::uint32_t columns[kFeatureBlockWidth] = {};
  /// By slot, including the missing bin. Non-increasing.
  std::uint16_t n_bins[kFeatureBlockWidth] = {};
  const std::uint8_t* bins = nullptr;                        ///< Row-major.
  const std::uint8_t* column_bins[kFeatureBlockWidth] = {};  ///< By slot: column-major bins.
};

struct BinningParams {
  std::size_t max_bins;
  /// By categorical column. A column with 0 categories is excluded.
  std::map<std::uint32_t, std::size_t> n_categories;
  RandomKey key;
  /// Precomputed edges by column. If set, no column is stored as sparse, and only the edges of
  /// unlisted columns are computed.
  std::optional<std::map<std::uint32_t, std::vector<double>>> edges = {};
  RowDistribution distribution = {};
};

class BinnedTable {
 public:
  /// `table` must be the view of a FeatureColumns. It and `rows` must outlive this object.
  BinnedTable(const TableView& table, const RowSet& rows, const BinningParams& params,
              Executor& executor);

  /// Copies the one-byte columns into feature blocks, and moves them to the front of
  /// `splittable_columns()`.
  void build_feature_blocks(bool includes_categorical, Executor& executor);
  /// Makes a row-major copy of the one-byte columns, which is faster for nodes with few, scattered
  /// rows.
  void build_row_major_bins(Executor& executor);
  /// Fills `sparse_rows()`, which lists the entries of the sparse columns by row.
  void build_sparse_row_index();

  std::size_t n_rows() const { return rows_.size(); }
  const RowDistribution& distribution() const { return distribution_; }
  std::size_t n_columns() const { return slots_.size(); }
  /// The next three methods require a dense column.
  bool is_categorical(std::size_t column) const { return get_dense_column(column).is_categorical; }
  bool has_missing(std::size_t column) const { return get_dense_column(column).has_missing; }
  const BinMapper& bin_mapper(std::size_t column) const {
    return get_dense_column(column).binning.mapper;
  }
  /// The dense columns that have at least two occupied bins.
  const std::vector<std::uint32_t>& splittable_columns() const { return splittable_columns_; }

  struct SparseEntry {
    std::uint32_t sparse_index;
    std::uint32_t entry;
  };
  const SparseColumns& sparse() const { return sparse_; }
  const RowIndexedItems<SparseEntry>& sparse_rows() const { return sparse_rows_; }

  /// Feature sampling draws each sparse column independently with this probability, so columns
  /// without entries in a node cost no time. The number of dense columns is rounded at random to
  /// give them the same probability.
  double get_sparse_sampling_probability(std::size_t max_features) const;
  std::size_t draw_dense_feature_count(std::size_t max_features, RandomKey key) const;

  /// Returns the views, by column, of the layout that is fastest for a node of this size.
  const BinView* get_bin_views(std::size_t node_row_count) const {
    return node_row_count * kRowMajorNodeRatio < n_rows() ? row_major_views_.data()
                                                          : column_major_views_.data();
  }
  double read_value(std::size_t column, std::size_t sample_index) const {
    return read_number(source_.column(column), rows_[sample_index]);
  }
  /// Reads the raw values at `count` sample indices. `scratch` must hold `count` items.
  void read_values(std::size_t column, const std::uint32_t* sample_indices, std::size_t count,
                   std::uint32_t* scratch, double* out) const;

  const std::vector<ByteColumn>& byte_columns() const { return byte_columns_; }
  const BinnedColumns& columns() const { return columns_; }

  /// All blocks but the last have `kFeatureBlockWidth` columns.
  const std::vector<FeatureBlock>& feature_blocks() const { return feature_blocks_; }
  std::size_t n_feature_slots() const { return n_feature_slots_; }

 private:
  static constexpr std::size_t kRowMajorNodeRatio = 16;

  struct DenseColumn {
    std::uint32_t column;
    bool is_categorical;
    bool has_missing = false;
    ColumnBinning binning = {};
  };

  const DenseColumn& get_dense_column(std::size_t column) const {
    return dense_columns_[slots_[column]];
  }
  void extract_sparse_columns(NonzeroFinder& finder, std::vector<std::uint32_t>& numeric_columns,
                              std::size_t max_bins, Executor& executor);
  void build_bin_mappers(const TableView& table, const BinningParams& params, Executor& executor);
  void bin_dense_columns(const TableView& table, Executor& executor);
  void interleave_columns(const std::uint32_t* columns, std::size_t stride, Range rows,
                          std::uint8_t* out) const;

  TableView source_;
  const RowSet& rows_;
  RowDistribution distribution_;
  std::vector<DenseColumn> dense_columns_;
  std::vector<std::uint32_t> slots_;  // by column: its index in `dense_columns_`
  std::vector<ByteColumn> byte_columns_;
  BinnedColumns columns_;
  std::vector<BinView> column_major_views_;
  std::vector<BinView> row_major_views_;
  std::vector<std::uint32_t> splittable_columns_;
  SparseColumns sparse_;
  RowIndexedItems<SparseEntry> sparse_rows_;
  std::vector<FeatureBlock> feature_blocks_;
  std::size_t n_feature_slots_ = 0;
  Buffer<std::uint8_t> copied_bins_;  // the feature blocks, or the row-major copy
};

}  // namespace hornbeam
