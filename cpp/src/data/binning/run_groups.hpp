// Groups the sorted values of a column into bins. A *run* is a maximal range of equal values, and
// is never divided between bins.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "util/parallel.hpp"

namespace hornbeam {

/// The index of the first sorted value of each run, followed by the end of the last run.
using RunStarts = std::vector<std::uint32_t>;

/// Merges the runs into `n_bins` bins, or keeps them if there are fewer, and returns the starts of
/// the bins. Most bins have row counts as equal as possible. Up to a third subdivide the tails and
/// other low-density ranges. `get_value(index)` returns the sorted value at `index`.
RunStarts group_runs(const RunStarts& starts, std::size_t n_bins,
                     const std::function<double(std::size_t)>& get_value);

}  // namespace hornbeam
