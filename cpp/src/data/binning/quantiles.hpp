// Quantile binning of one column, from a stratified sample of its rows and a summary of all its
// values. BinEdgeBuilder collects those inputs for a table.
#pragma once

#include <cstddef>
#include <vector>

#include "data/binning/run_groups.hpp"
#include "data/binning/value_summary.hpp"
#include "util/random.hpp"

namespace hornbeam {

/// Bin edges are computed from a sample of at most this many rows.
constexpr std::size_t kEdgeSampleRows = 200'000;

/// Returns all indices below `row_count`, or one random index from each of `max_count` equal
/// ranges. Stratifying covers sorted data evenly, and the random choice covers periodic data.
std::vector<std::size_t> draw_stratified_indices(std::size_t row_count, RandomKey key,
                                                 std::size_t max_count = kEdgeSampleRows);

struct ColumnBins {
  std::vector<double> edges;
  std::vector<double> representatives;  ///< By bin: its median value, or NaN for the missing bin.
};

/// Holds the buffers of one thread. `Real` must represent the column's values exactly.
template <class Real>
class QuantileBinner {
 public:
  /// Returns at most `max_bins` bins for non-missing values, as `group_runs` forms them. A column
  /// with at most that many distinct values gets one bin for each.
  ColumnBins compute_bins(ColumnView column, RowList sample, const ValueSummary& summary,
                          std::size_t max_bins);

 private:
  void sort_values();
  void add_unsampled_values(const ValueSummary& summary);

  std::vector<Real> values_;
  std::vector<Real> scratch_;
  RunStarts run_starts_;
};

}  // namespace hornbeam
