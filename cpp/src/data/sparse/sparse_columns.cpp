#include "data/sparse/sparse_columns.hpp"

#include "data/binning/bin_edges.hpp"
#include "data/binning/run_groups.hpp"
#include "util/check.hpp"
#include "util/radix_sort.hpp"

namespace hornbeam {
namespace {

struct SortItem {
  std::uint64_t key;  // 0 for a missing value
  std::uint32_t sample_index;
  std::uint32_t value_index;
};

/// Holds the buffers of one thread.
struct SparseColumnBinner {
  Buffer<SortItem> item_buffer;
  Buffer<double> values;
  RunStarts starts;

  /// Sorts the entries of `extent` by value, stores their bins, and completes `extent`.
  void bin_column(const NonzeroFinder& finder, Nonzeros::Entry* all_entries, std::size_t max_bins,
                  SparseColumns::ColumnExtent& extent) {
    const std::uint32_t count = extent.end - extent.begin;
    Nonzeros::Entry* entries = all_entries + extent.begin;
    SortItem* items = ensure_size(item_buffer, 2 * std::size_t{count});
    finder.read_values(extent.column, entries, count, ensure_size(values, count));
    for (std::uint32_t i = 0; i < count; ++i)
      items[i] = {values[i] == values[i] ? to_sort_key(values[i]) : 0, entries[i].sample_index, i};
    items = radix_sort(items, items + count, count, [](const SortItem& item) { return item.key; });

    std::uint32_t missing_count = 0;
    for (; missing_count < count && items[missing_count].key == 0; ++missing_count)
      entries[missing_count] = {items[missing_count].sample_index, kMissingBin};
    starts.clear();
    for (std::uint32_t i = missing_count; i <= count; ++i) {
      if (i == missing_count || i == count || items[i].key != items[i - 1].key) starts.push_back(i);
    }
    const auto get_value = [&](std::size_t index) { return values[items[index].value_index]; };
    if (starts.size() > max_bins) starts = group_runs(starts, max_bins - 1, get_value);

    std::uint32_t bin = kMissingBin;
    const std::uint32_t* next_start = starts.data();
    const auto assign_bins = [&](std::uint32_t begin, std::uint32_t end) {
      for (std::uint32_t i = begin; i < end; ++i) {
        const bool starts_bin = i == *next_start;
        next_start += starts_bin;
        bin += starts_bin || i == begin;
        entries[i] = {items[i].sample_index, bin};
      }
    };
    std::uint32_t first_positive = missing_count;
    while (first_positive < count && items[first_positive].key < to_sort_key(0.0)) ++first_positive;
    assign_bins(missing_count, first_positive);
    extent.zero_bin = ++bin;
    assign_bins(first_positive, count);
    extent.first_negative = extent.begin + missing_count;
    extent.first_positive = extent.begin + first_positive;
  }
};

}  // namespace

SparseColumns::SparseColumns(NonzeroFinder& finder, std::vector<std::uint32_t> columns,
                             std::size_t max_bins, Executor& executor) {
  std::size_t n_entries = 0;
  for (const std::uint32_t column : columns) n_entries += finder.get_nonzero_count(column);
  require(n_entries <= INT32_MAX, "the sparse columns of X have ", n_entries,
          " nonzero values; the limit is ", INT32_MAX);
  Nonzeros nonzeros = finder.collect_nonzeros(std::move(columns), executor);
  entries_ = std::move(nonzeros.entries);
  extents_.resize(nonzeros.columns.size());
  std::vector<CacheAligned<SparseColumnBinner>> binners(executor.n_workers());
  parallel_for_blocks(executor, size(), 16, [&](Range block, std::size_t thread) {
    for (std::size_t i = block.begin; i < block.end; ++i) {
      extents_[i].column = nonzeros.columns[i];
      extents_[i].begin = static_cast<std::uint32_t>(nonzeros.offsets[i]);
      extents_[i].end = static_cast<std::uint32_t>(nonzeros.offsets[i + 1]);
      binners[thread].bin_column(finder, entries_.data(), max_bins, extents_[i]);
    }
  });
}

}  // namespace hornbeam
