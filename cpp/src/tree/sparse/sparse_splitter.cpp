#include "tree/sparse/sparse_splitter.hpp"

#include <algorithm>

#include "util/radix_sort.hpp"

namespace hornbeam {

void SparseSplitter::index_node(const NodeStatistics& node) {
  if (std::exchange(is_node_indexed_, true)) return;
  positions_.resize(table_.n_rows());
  n_node_entries_ = 0;
  for (std::uint32_t position = 0; position < node.size(); ++position) {
    const std::uint32_t sample_index = node.sample_indices()[position];
    positions_[sample_index] = position;
    n_node_entries_ += table_.sparse_rows().count_items(sample_index);
  }
}

template <class Visit>
void SparseSplitter::visit_by_rows(const NodeStatistics& node, const SparseFeatureSample& sample,
                                   const Visit& visit) {
  const auto& by_row = table_.sparse_rows();
  node_entries_.clear();
  for (std::uint32_t position = 0; position < node.size(); ++position) {
    const std::uint32_t sample_index = node.sample_indices()[position];
    const BinnedTable::SparseEntry* row_entries = by_row.get_items(sample_index);
    for (std::size_t i = 0, size = by_row.count_items(sample_index); i < size; ++i) {
      const auto [sparse_index, entry] = row_entries[i];
      const bool is_in_range =
          sparse_index - sample.sparse_indices.begin < sample.sparse_indices.size();
      if (is_in_range && sample.contains(sparse_index))
        node_entries_.push_back({entry, position, sparse_index});
    }
  }
  const std::size_t n_entries = node_entries_.size();
  if (scratch_.size() < n_entries) scratch_.resize(n_entries);
  const NodeEntry* sorted = radix_sort(node_entries_.data(), scratch_.data(), n_entries,
                                       [](const NodeEntry& item) { return item.entry; });
  for (std::size_t begin = 0, end; begin < n_entries; begin = end) {
    end = begin + 1;
    while (end < n_entries && sorted[end].sparse_index == sorted[begin].sparse_index) ++end;
    visit(sorted + begin, end - begin);
  }
}

template <class Visit>
void SparseSplitter::visit_by_columns(const NodeStatistics& node, const SparseFeatureSample& sample,
                                      const Visit& visit) {
  const std::uint32_t* sample_indices = node.sample_indices();
  const std::size_t last_position = node.size() - 1;
  for (auto sparse_index = static_cast<std::uint32_t>(sample.sparse_indices.begin);
       sparse_index < sample.sparse_indices.end; ++sparse_index) {
    if (!sample.contains(sparse_index)) continue;
    const SparseColumns::ColumnExtent extent = sparse_[sparse_index];
    if (scratch_.size() < extent.end - extent.begin) scratch_.resize(extent.end - extent.begin);
    std::size_t n_entries = 0;
    for (std::uint32_t entry = extent.begin; entry < extent.end; ++entry) {
      const std::uint32_t sample_index = sparse_.sample_index(entry);
      const std::uint32_t position = positions_[sample_index];
      scratch_[n_entries] = {entry, position, sparse_index};
      // A stale position does not map back to the same row.
      n_entries += sample_indices[std::min<std::size_t>(position, last_position)] == sample_index;
    }
    if (n_entries > 0) visit(scratch_.data(), n_entries);
  }
}

/// Fills `local_column_`, in which the bins of `entries` and the bin of zero are numbered
/// consecutively.
void SparseSplitter::build_local_column(const NodeEntry* entries, std::size_t n_entries) {
  const std::uint32_t zero_bin = sparse_[entries->sparse_index].zero_bin;
  local_column_.entries.resize(n_entries);
  table_bins_.assign(1, kMissingBin);
  const auto add_zero_bin_before = [&](std::uint32_t bin) {
    if (table_bins_.back() >= zero_bin || bin < zero_bin) return;
    local_column_.default_bin = static_cast<std::uint32_t>(table_bins_.size());
    table_bins_.push_back(zero_bin);
  };
  for (std::size_t i = 0; i < n_entries; ++i) {
    const std::uint32_t bin = sparse_.bin(entries[i].entry);
    if (bin != table_bins_.back()) {
      add_zero_bin_before(bin);
      table_bins_.push_back(bin);
    }
    local_column_.entries[i] = {entries[i].position,
                                static_cast<std::uint32_t>(table_bins_.size() - 1)};
  }
  add_zero_bin_before(UINT32_MAX);
  local_column_.n_bins = static_cast<std::uint32_t>(table_bins_.size());
}

/// Draws a threshold uniformly between the node's minimum and maximum, and merges the local bins on
/// each side of it.
void SparseSplitter::reduce_to_random_threshold(const NodeEntry* entries, std::size_t n_rows,
                                                RandomKey key) {
  auto& local_entries = local_column_.entries;
  const bool has_zeros = local_entries.size() < n_rows;
  const std::uint32_t zero_bin = local_column_.default_bin;
  std::uint32_t low = 1 + (!has_zeros && zero_bin == 1);
  std::uint32_t high = local_column_.n_bins - 1;
  high -= !has_zeros && zero_bin == high;
  if (high <= low + 1) return;
  const auto read_bin_value = [&](std::uint32_t bin) {
    if (bin == zero_bin) return 0.0;
    const auto first =
        std::partition_point(local_entries.begin(), local_entries.end(),
                             [&](SparseBinColumn::Entry item) { return item.bin < bin; });
    const NodeEntry& item = entries[first - local_entries.begin()];
    return table_.read_value(sparse_[item.sparse_index].column, sparse_.sample_index(item.entry));
  };
  const double fraction = key.draw_uniform();
  const double threshold = read_bin_value(low) * (1 - fraction) + read_bin_value(high) * fraction;
  while (low + 1 < high) {
    const std::uint32_t middle = low + (high - low) / 2;
    (read_bin_value(middle) <= threshold ? low : high) = middle;
  }
  for (SparseBinColumn::Entry& item : local_entries)
    item.bin = (item.bin != kMissingBin) + (item.bin > low);
  table_bins_ = {kMissingBin, table_bins_[low], table_bins_.back()};
  local_column_.default_bin = 1 + (zero_bin > low);
  local_column_.n_bins = 3;
}

Split SparseSplitter::find_best_split(ThresholdFinder& finder, const SparseFeatureSample& sample,
                                      const Options& options) {
  const NodeStatistics& node = finder.node();
  index_node(node);
  SparseCandidate best;
  const auto search_column = [&](const NodeEntry* entries, std::size_t n_entries) {
    const std::uint32_t column = sparse_[entries->sparse_index].column;
    build_local_column(entries, n_entries);
    if (finder.options().is_random)
      reduce_to_random_threshold(entries, node.size(), options.key[column]);
    const SplitCandidate candidate = finder.find_best_split(
        local_column_,
        {options.monotone_signs ? options.monotone_signs[column] : 0, options.bounds});
    const bool wins_tie = options.tie_order.get_sort_key(column) <
                          options.tie_order.get_sort_key(sparse_[best.sparse_index].column);
    if (!candidate || candidate.gain < best.gain || (candidate.gain == best.gain && !wins_tie))
      return;
    best = {
        candidate.gain, entries->sparse_index,
        candidate.first_right_bin ? table_bins_[candidate.condition.last_left_bin] : kAllValuesLeft,
        candidate.condition.missing == MissingSide::kLeft};
    best_entries_.resize(n_entries);
    for (std::size_t i = 0; i < n_entries; ++i) best_entries_[i] = entries[i].entry;
  };

  const double sampled_fraction = std::min(sample.upper_bound, 1.0) - sample.lower_bound;
  const double entries_per_column =
      static_cast<double>(sparse_.n_entries()) / static_cast<double>(sparse_.size());
  const double cost_by_columns = static_cast<double>(sample.sparse_indices.size()) *
                                 (1 + sampled_fraction * entries_per_column);
  const double cost_by_rows = static_cast<double>(n_node_entries_) * (1.5 + 6 * sampled_fraction);
  if (cost_by_rows < cost_by_columns) {
    visit_by_rows(node, sample, search_column);
  } else {
    visit_by_columns(node, sample, search_column);
  }
  return best.gain >= 0 ? make_sparse_split(table_, best, best_entries_) : Split();
}

}  // namespace hornbeam
