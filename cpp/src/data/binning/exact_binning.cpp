#include "data/binning/exact_binning.hpp"

#include "data/binning/run_groups.hpp"
#include "util/radix_sort.hpp"

namespace hornbeam {
namespace {

template <class Real>
ColumnBinning bin_column_as(ColumnView column, const RowSet& rows, std::size_t max_bins) {
  struct Item {
    Real value;
    std::uint32_t sample_index;
  };
  Buffer<Item> items(2 * rows.size());
  std::size_t count = 0;
  constexpr std::size_t kRowsPerRead = 1024;
  Real values[kRowsPerRead];
  for (std::size_t first = 0; first < rows.size(); first += kRowsPerRead) {
    const Range samples{first, std::min(rows.size(), first + kRowsPerRead)};
    read_column(column, rows.indices(), samples, values);
    for (std::size_t i = 0; i < samples.size(); ++i) {
      items[count] = {values[i] + 0, static_cast<std::uint32_t>(first + i)};  // -0 becomes 0
      count += values[i] == values[i];                                        // skips NaN
    }
  }
  const Item* sorted = radix_sort(items.data(), items.data() + rows.size(), count,
                                  [](const Item& item) { return to_sort_key(item.value); });
  RunStarts starts;
  starts.reserve(count + 1);
  for (std::uint32_t i = 0; i <= count; ++i) {
    if (i == 0 || i == count || sorted[i].value != sorted[i - 1].value) starts.push_back(i);
  }

  ColumnBinning result;
  if (starts.size() - 1 <= max_bins) {
    std::vector<double> distinct(starts.size() - 1);
    for (std::size_t run = 0; run < distinct.size(); ++run)
      distinct[run] = sorted[starts[run]].value;
    result.mapper = BinMapper::from_values(std::move(distinct));
  } else {
    starts = group_runs(starts, max_bins, [&](std::size_t i) -> double { return sorted[i].value; });
    std::vector<double> edges;
    for (std::size_t i = 1; i + 1 < starts.size(); ++i)
      edges.push_back(compute_midpoint_edge(sorted[starts[i] - 1].value, sorted[starts[i]].value));
    result.mapper = BinMapper::from_edges(std::move(edges));
  }
  if (starts.size() - 1 <= kMaxEdges + 1) return result;
  result.bins = Buffer<std::uint32_t>(rows.size());
  if (count < rows.size()) std::fill_n(result.bins.data(), rows.size(), kMissingBin);
  for (std::uint32_t i = 0, bin = 1; i < count; ++i) {
    bin += i == starts[bin];
    result.bins[sorted[i].sample_index] = bin;
  }
  return result;
}

}  // namespace

ColumnBinning bin_column_exactly(ColumnView column, const RowSet& rows, std::size_t max_bins) {
  return is_exact_in_float(column.type) ? bin_column_as<float>(column, rows, max_bins)
                                        : bin_column_as<double>(column, rows, max_bins);
}

}  // namespace hornbeam
