#include "data/binning/bin_edge_builder.hpp"

#include <cmath>
#include <iterator>
#include <numeric>

#include "data/feature_columns.hpp"

namespace hornbeam {

BinEdgeBuilder::BinEdgeBuilder(const RowDistribution& distribution, std::size_t local_row_count,
                               std::size_t column_count, RandomKey key)
    : distribution_(distribution), summaries_(column_count), copied_samples_(column_count) {
  const std::size_t row_count = distribution.get_global_count(local_row_count);
  if (row_count > kEdgeSampleRows) sampled_indices_ = draw_stratified_indices(row_count, key);
}

void BinEdgeBuilder::select_sample_rows(RowList rows, std::size_t first_global_index) {
  sample_ = rows;
  if (sampled_indices_.empty()) return;
  sample_rows_.clear();
  auto index =
      std::lower_bound(sampled_indices_.begin(), sampled_indices_.end(), first_global_index);
  for (; index != sampled_indices_.end() && *index < first_global_index + rows.size; ++index)
    sample_rows_.push_back(static_cast<std::uint32_t>(rows[*index - first_global_index]));
  sample_ = {sample_rows_.data(), 0, sample_rows_.size()};
}

void BinEdgeBuilder::add_partition(const std::vector<ColumnView>& columns, RowList rows,
                                   std::size_t first_global_index, Executor& executor) {
  columns_ = columns;
  for (ColumnView& column : columns_) {
    if (column.kind == ColumnKind::kText) column = make_all_missing_view();
  }
  select_sample_rows(rows, first_global_index);
  if (!sampled_indices_.empty()) {
    std::vector<ValueSummary> summaries = summarize_values(columns_, rows, executor);
    for (std::size_t i = 0; i < summaries.size(); ++i) {
      summaries[i].merge(summaries_[i]);
      summaries_[i] = summaries[i].serialize();
    }
  }
  if (!distribution_.is_distributed()) return;
  parallel_for(executor, columns_.size(), [&](std::size_t i, std::size_t) {
    const auto append_block = [&](const double* values, std::size_t, std::size_t count) {
      std::remove_copy_if(values, values + count, std::back_inserter(copied_samples_[i]),
                          [](double value) { return std::isnan(value); });
    };
    for_each_value_block<double>(columns_[i], sample_, append_block);
  });
}

/// Columns are assigned round-robin, and sent one per worker at a time to bound the message size.
void BinEdgeBuilder::send_to_owners(const std::vector<std::uint32_t>& column_indices,
                                    ValuesByColumn& values) const {
  const std::size_t world_size = distribution_.world_size();
  for (std::size_t first = 0; world_size > 1 && first < column_indices.size();
       first += world_size) {
    const std::size_t count = std::min(world_size, column_indices.size() - first);
    ValuesByColumn messages(world_size);
    for (std::size_t i = 0; i < count; ++i) messages[i].swap(values[column_indices[first + i]]);
    std::vector<double> received = distribution_.exchange_items(messages);
    if (distribution_.worker_rank() < count)
      values[column_indices[first + distribution_.worker_rank()]] = std::move(received);
  }
}

/// Each column is sent as its edge count, its edges, and its representatives, which are two more.
void BinEdgeBuilder::all_gather_bins(std::vector<ColumnBins>& bins) const {
  const std::size_t world_size = distribution_.world_size();
  if (world_size == 1) return;
  std::vector<double> message;
  for (std::size_t i = distribution_.worker_rank(); i < bins.size(); i += world_size) {
    message.push_back(static_cast<double>(bins[i].edges.size()));
    message.insert(message.end(), bins[i].edges.begin(), bins[i].edges.end());
    message.insert(message.end(), bins[i].representatives.begin(), bins[i].representatives.end());
  }
  message = distribution_.all_gather(std::move(message));
  std::size_t offset = 0;
  const auto read_values = [&](std::size_t count) {
    std::vector<double> values(count);
    for (double& value : values) value = message.at(offset++);
    return values;
  };
  for (std::size_t rank = 0; rank < world_size; ++rank) {
    for (std::size_t i = rank; i < bins.size(); i += world_size) {
      const auto edge_count = static_cast<std::size_t>(message.at(offset++));
      bins[i].edges = read_values(edge_count);
      bins[i].representatives = read_values(edge_count + 2);
    }
  }
}

std::vector<ColumnBins> BinEdgeBuilder::build_bins(const std::vector<std::uint32_t>& column_indices,
                                                   std::size_t max_bins, Executor& executor) {
  send_to_owners(column_indices, copied_samples_);
  if (!sampled_indices_.empty()) send_to_owners(column_indices, summaries_);

  const std::size_t world_size = distribution_.world_size();
  const std::size_t rank = distribution_.worker_rank();
  const std::size_t owned_count = (column_indices.size() + world_size - 1 - rank) / world_size;
  std::vector<ColumnBins> bins(column_indices.size());
  std::vector<CacheAligned<QuantileBinner<float>>> float_binners(executor.n_workers());
  std::vector<CacheAligned<QuantileBinner<double>>> double_binners(executor.n_workers());
  parallel_for(executor, owned_count, [&](std::size_t task, std::size_t thread) {
    const std::size_t i = task * world_size + rank;
    const std::uint32_t index = column_indices[i];
    const std::vector<double> copy = std::move(copied_samples_[index]);
    const bool is_copied = distribution_.is_distributed();
    const ColumnView column = is_copied ? ColumnView::of(copy.data()) : columns_[index];
    const RowList sample = is_copied ? RowList{nullptr, 0, copy.size()} : sample_;
    ValueSummary summary;
    summary.merge(summaries_[index]);
    bins[i] = is_exact_in_float(column.type)
                  ? float_binners[thread].compute_bins(column, sample, summary, max_bins)
                  : double_binners[thread].compute_bins(column, sample, summary, max_bins);
  });
  all_gather_bins(bins);
  return bins;
}

std::vector<ColumnBins> compute_column_bins(const std::vector<ColumnView>& columns,
                                            const RowSet& rows, const RowDistribution& distribution,
                                            std::size_t max_bins, RandomKey key,
                                            Executor& executor) {
  if (columns.empty()) return {};
  BinEdgeBuilder builder(distribution, rows.size(), columns.size(), key);
  for (const auto& [rank, samples, global_offset] :
       distribution.get_local_partitions(rows.size())) {
    builder.add_partition(columns, {rows.indices(), samples.begin, samples.size()},
                          samples.begin + global_offset, executor);
  }
  std::vector<std::uint32_t> column_indices(columns.size());
  std::iota(column_indices.begin(), column_indices.end(), 0);
  return builder.build_bins(column_indices, max_bins, executor);
}

}  // namespace hornbeam
