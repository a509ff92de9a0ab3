#include "data/binning/binned_table.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "data/binning/bin_edge_builder.hpp"
#include "data/binning/block_binner.hpp"
#include "data/feature_columns.hpp"

namespace hornbeam {
namespace {

/// A column is sparse if at most one row in `kMinRowsPerNonzero` is nonzero, and the table has at
/// least `kMinSparseColumns` such columns.
constexpr std::size_t kMinRowsPerNonzero = 16;
constexpr std::size_t kMinSparseColumns = 64;
constexpr std::size_t kPadding = 8;
constexpr std::size_t kRowsPerTask = 8 * kBinningRows;

/// Returns an odd number of cache lines, so that the same rows of different columns map to
/// different cache sets.
std::size_t compute_column_stride(std::size_t n_rows) { return (ceil_divide(n_rows, 64) | 1) * 64; }

ColumnBinning bin_categories(ColumnView column, const RowSet& rows, std::size_t n_categories) {
  ColumnBinning result{BinMapper::from_values(std::vector<double>(n_categories)), {}};
  if (n_categories <= kMaxEdges + 1) return result;
  result.bins = Buffer<std::uint32_t>(std::max<std::size_t>(rows.size(), 1));
  read_column(column, rows.indices(), {0, rows.size()}, result.bins.data());
  return result;
}

}  // namespace

BinnedColumns::BinnedColumns(const TableView& table, const RowSet& rows,
                             const std::vector<ByteColumn>& columns, Executor& executor)
    : slots_(table.n_columns(), kNoSlot),
      stride_(compute_column_stride(rows.size())),
      bins_(stride_ * columns.size() + kPaddingBytes) {
  for (std::uint32_t slot = 0; slot < columns.size(); ++slot) slots_[columns[slot].column] = slot;
  parallel_for_blocks(executor, rows.size(), kRowsPerTask, [&](Range block, std::size_t thread) {
    // Small blocks keep a row-major source in cache from one column to the next.
    for (std::size_t begin = block.begin; begin < block.end; begin += kBinningRows) {
      executor.check_cancelled(thread);
      const Range samples{begin, std::min(block.end, begin + kBinningRows)};
      BlockBinner binner(table, {rows.indices(), samples});
      for (const auto& [column, edges] : columns) {
        std::uint8_t* bins = &bins_[slots_[column] * stride_ + begin];
        if (edges) {
          binner.find_bins(column, *edges, bins);
        } else {
          read_column(table.column(column), rows.indices(), samples, bins);
        }
      }
    }
  });
}

BinnedTable::BinnedTable(const TableView& table, const RowSet& rows, const BinningParams& params,
                         Executor& executor)
    : source_(table),
      rows_(rows),
      distribution_(params.distribution),
      slots_(table.n_columns(), kNoSlot) {
  std::vector<std::uint32_t> numeric_columns;
  for (std::uint32_t column = 0; column < n_columns(); ++column) {
    if (!params.n_categories.count(column)) numeric_columns.push_back(column);
  }
  const bool is_matrix_sparse =
      std::any_of(numeric_columns.begin(), numeric_columns.end(),
                  [&](auto column) { return table.column(column).type == DataType::kSparse; });
  const bool detects_sparse =
      !params.edges && (is_matrix_sparse || numeric_columns.size() >= kMinSparseColumns);
  NonzeroFinder finder(source_, rows,
                       detects_sparse ? numeric_columns : std::vector<std::uint32_t>(),
                       n_rows() / kMinRowsPerNonzero, executor);
  if (detects_sparse) extract_sparse_columns(finder, numeric_columns, params.max_bins, executor);

  for (const std::uint32_t column : numeric_columns) dense_columns_.push_back({column, false});
  for (const auto& [column, n_categories] : params.n_categories) {
    if (n_categories > 0) dense_columns_.push_back({column, true});
  }
  std::sort(dense_columns_.begin(), dense_columns_.end(),
            [](auto& a, auto& b) { return a.column < b.column; });
  for (std::uint32_t slot = 0; slot < dense_columns_.size(); ++slot)
    slots_[dense_columns_[slot].column] = slot;

  const std::vector<Column> readers = finder.make_column_views(numeric_columns, executor);
  FeatureColumns readable_table(table);
  for (std::size_t i = 0; is_matrix_sparse && i < numeric_columns.size(); ++i)
    readable_table.set_column(numeric_columns[i], readers[i].view);
  build_bin_mappers(readable_table.view(), params, executor);
  bin_dense_columns(readable_table.view(), executor);
}

/// Removes the sparse and the all-zero columns from `numeric_columns`.
void BinnedTable::extract_sparse_columns(NonzeroFinder& finder,
                                         std::vector<std::uint32_t>& numeric_columns,
                                         std::size_t max_bins, Executor& executor) {
  const auto is_zero = [&](std::uint32_t column) { return finder.get_nonzero_count(column) == 0; };
  numeric_columns.erase(std::remove_if(numeric_columns.begin(), numeric_columns.end(), is_zero),
                        numeric_columns.end());
  const auto is_dense = [&](std::uint32_t column) {
    return finder.get_nonzero_count(column) > n_rows() / kMinRowsPerNonzero;
  };
  const auto dense_count = std::count_if(numeric_columns.begin(), numeric_columns.end(), is_dense);
  if (numeric_columns.size() - static_cast<std::size_t>(dense_count) < kMinSparseColumns) return;
  const auto first_sparse =
      std::stable_partition(numeric_columns.begin(), numeric_columns.end(), is_dense);
  sparse_ = SparseColumns(finder, {first_sparse, numeric_columns.end()}, max_bins, executor);
  numeric_columns.erase(first_sparse, numeric_columns.end());
}

void BinnedTable::build_bin_mappers(const TableView& table, const BinningParams& params,
                                    Executor& executor) {
  const bool uses_sample = params.max_bins <= kMaxEdges + 1;
  std::vector<ColumnView> sampled_columns;
  std::vector<BinMapper*> sampled_mappers;
  for (DenseColumn& dense : dense_columns_) {
    if (!uses_sample || dense.is_categorical) continue;
    if (params.edges && params.edges->count(dense.column)) {
      dense.binning.mapper = BinMapper::from_edges(params.edges->at(dense.column));
    } else {
      sampled_columns.push_back(table.column(dense.column));
      sampled_mappers.push_back(&dense.binning.mapper);
    }
  }
  std::vector<ColumnBins> bins = compute_column_bins(sampled_columns, rows_, distribution_,
                                                     params.max_bins, params.key, executor);
  for (std::size_t i = 0; i < bins.size(); ++i)
    *sampled_mappers[i] = BinMapper::from_edges(std::move(bins[i].edges));
  parallel_for(executor, dense_columns_.size(), [&](std::size_t slot, std::size_t) {
    DenseColumn& dense = dense_columns_[slot];
    const ColumnView view = table.column(dense.column);
    if (dense.is_categorical) {
      dense.binning = bin_categories(view, rows_, params.n_categories.at(dense.column));
    } else if (!uses_sample) {
      dense.binning = bin_column_exactly(view, rows_, params.max_bins);
    }
  });
}

void BinnedTable::bin_dense_columns(const TableView& table, Executor& executor) {
  for (const DenseColumn& dense : dense_columns_) {
    if (dense.binning.bins.size() > 0) continue;
    byte_columns_.push_back({dense.column, {}});
    if (!dense.is_categorical) byte_columns_.back().edges = dense.binning.mapper.make_byte_edges();
  }
  columns_ = BinnedColumns(table, rows_, byte_columns_, executor);
  std::vector<int> missing_flags(byte_columns_.size());
  parallel_for(executor, missing_flags.size(), [&](std::size_t i, std::size_t) {
    missing_flags[i] =
        std::memchr(columns_[byte_columns_[i].column], kMissingBin, n_rows()) != nullptr;
  });
  distribution_.all_reduce(missing_flags);
  for (std::size_t i = 0; i < missing_flags.size(); ++i)
    dense_columns_[slots_[byte_columns_[i].column]].has_missing = missing_flags[i];
  column_major_views_.resize(dense_columns_.empty() ? 0 : dense_columns_.back().column + 1);
  for (const DenseColumn& dense : dense_columns_) {
    const Buffer<std::uint32_t>& bins_32_bit = dense.binning.bins;
    const std::uint32_t n_bins = dense.binning.mapper.n_bins();
    column_major_views_[dense.column] = bins_32_bit.size()
                                            ? BinView::from_32_bit_bins(bins_32_bit.data(), n_bins)
                                            : BinView{columns_[dense.column], 1, 0xff, n_bins};
    if (n_bins + dense.has_missing > 2) splittable_columns_.push_back(dense.column);
  }
  row_major_views_ = column_major_views_;
}

double BinnedTable::get_sparse_sampling_probability(std::size_t max_features) const {
  return static_cast<double>(max_features) /
         static_cast<double>(std::max(max_features, splittable_columns_.size() + sparse_.size()));
}

std::size_t BinnedTable::draw_dense_feature_count(std::size_t max_features, RandomKey key) const {
  const std::size_t feature_count =
      std::max(max_features, splittable_columns_.size() + sparse_.size());
  return (max_features * splittable_columns_.size() + key.draw_below(feature_count)) /
         feature_count;
}

void BinnedTable::build_sparse_row_index() {
  if (sparse_.size() == 0) return;
  sparse_rows_ = {n_rows(), [&](const auto& visit) {
                    for (std::uint32_t index = 0; index < sparse_.size(); ++index) {
                      for (auto entry = sparse_[index].begin; entry < sparse_[index].end; ++entry)
                        visit(sparse_.sample_index(entry), SparseEntry{index, entry});
                    }
                  }};
}

void BinnedTable::read_values(std::size_t column, const std::uint32_t* sample_indices,
                              std::size_t count, std::uint32_t* scratch, double* out) const {
  const std::uint32_t* row_indices = rows_.indices();
  for (std::size_t i = 0; row_indices && i < count; ++i)
    scratch[i] = row_indices[sample_indices[i]];
  read_column(source_.column(column), row_indices ? scratch : sample_indices, {0, count}, out);
}

/// Writes `rows` of `stride` columns to `out` in row-major order. `stride` must be a multiple of 8.
void BinnedTable::interleave_columns(const std::uint32_t* columns, std::size_t stride, Range rows,
                                     std::uint8_t* out) const {
  for (std::size_t first = 0; first < stride; first += 8) {
    const std::uint8_t* sources[8];
    for (std::size_t i = 0; i < 8; ++i) sources[i] = columns_[columns[first + i]];
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      std::uint8_t row_bytes[8];
      for (std::size_t i = 0; i < 8; ++i) row_bytes[i] = sources[i][row];
      std::memcpy(out + first + row * stride, row_bytes, 8);
    }
  }
}

void BinnedTable::build_feature_blocks(bool includes_categorical, Executor& executor) {
  const auto slots_end = std::stable_partition(
      splittable_columns_.begin(), splittable_columns_.end(), [&](auto column) {
        return !column_major_views_[column].has_32_bit_bins() &&
               (includes_categorical || !is_categorical(column));
      });
  // Adjacent slots are scanned together, up to their largest bin count, so they should be similar.
  std::stable_sort(splittable_columns_.begin(), slots_end, [&](auto a, auto b) {
    return column_major_views_[a].n_bins > column_major_views_[b].n_bins;
  });
  n_feature_slots_ = static_cast<std::size_t>(slots_end - splittable_columns_.begin());
  if (n_feature_slots_ == 0) return;
  feature_blocks_.resize(ceil_divide(n_feature_slots_, kFeatureBlockWidth));
  for (std::size_t i = 0; i < n_feature_slots_; ++i) {
    const std::uint32_t column = splittable_columns_[i];
    FeatureBlock& block = feature_blocks_[i / kFeatureBlockWidth];
    std::fill(block.columns + block.width, std::end(block.columns), column);
    block.n_bins[block.width] = static_cast<std::uint16_t>(column_major_views_[column].n_bins);
    block.column_bins[block.width] = columns_[column];
    block.categorical_mask |= FeatureSlotMask{is_categorical(column)} << block.width;
    block.has_missing |= has_missing(column);
    ++block.width;
  }

  const std::size_t block_byte_count = compute_column_stride(n_rows()) * kFeatureBlockWidth;
  copied_bins_ =
      Buffer<std::uint8_t>((feature_blocks_.size() - 1) * block_byte_count +
                           compute_block_stride(feature_blocks_.back().width) * n_rows());
  for (std::size_t block_index = 0; block_index < feature_blocks_.size(); ++block_index)
    feature_blocks_[block_index].bins = &copied_bins_[block_index * block_byte_count];
  const std::size_t row_block_count = ceil_divide(n_rows(), kRowsPerTask);
  parallel_for(executor, feature_blocks_.size() * row_block_count,
               [&](std::size_t task, std::size_t) {
                 const std::size_t block_index = task / row_block_count;
                 interleave_columns(feature_blocks_[block_index].columns,
                                    compute_block_stride(feature_blocks_[block_index].width),
                                    get_subrange(n_rows(), row_block_count, task % row_block_count),
                                    &copied_bins_[block_index * block_byte_count]);
               });
}

void BinnedTable::build_row_major_bins(Executor& executor) {
  std::vector<std::uint32_t> columns;
  std::copy_if(
      splittable_columns_.begin(), splittable_columns_.end(), std::back_inserter(columns),
      [&](std::uint32_t column) { return !column_major_views_[column].has_32_bit_bins(); });
  if (columns.empty()) return;
  const std::size_t column_count = columns.size();
  const std::size_t stride = column_count <= kFeatureBlockWidth
                                 ? compute_block_stride(column_count)
                                 : ceil_divide(column_count, 64) * 64;
  copied_bins_ = Buffer<std::uint8_t>(stride * n_rows() + kPadding);
  for (std::size_t i = 0; i < column_count; ++i) {
    row_major_views_[columns[i]].data = &copied_bins_[i];
    row_major_views_[columns[i]].stride = static_cast<std::uint32_t>(stride);
  }
  columns.resize(stride, columns[0]);
  parallel_for_blocks(executor, n_rows(), kBinningRows, [&](Range rows, std::size_t) {
    interleave_columns(columns.data(), stride, rows, copied_bins_.data());
  });
}

}  // namespace hornbeam
