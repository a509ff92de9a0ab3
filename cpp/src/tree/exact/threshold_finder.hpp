// Finds a node's best threshold on columns of ordered bins, and selects a scan for each column.
// Categorical and oblique splitters also use it, after mapping categories or projections to bins.
//
// The precision of a column's gain depends on the node, the column and `ThresholdOptions`, and
// never on which scan is fastest. A column with a lane scan (see lane_scan.hpp) has single
// precision, and any other has double precision. In a large node of an exact tree, the lane scan
// only *screens* its columns: those near the best are scanned again in double precision.
#pragma once

#include <optional>
#include <vector>

#include "tree/exact/scans/lane_scan.hpp"
#include "tree/exact/scans/median_scan.hpp"
#include "util/random.hpp"

namespace hornbeam {

/// In a node of at most this many rows, single precision decides between numeric thresholds even in
/// an exact tree and for 32-bit bins. This limit is documented, and it affects trained models.
constexpr std::size_t kMaxSinglePrecisionRows = 40;
static_assert(kMaxSinglePrecisionRows <= kMaxPairwiseRows, "HistogramScan cannot read 32-bit bins");

struct ScreenedSplit {
  float screening_score;
  SplitCandidate split;  ///< From the double-precision scan.
};

/// Returns the best of the `candidates` that pass screening. The result does not depend on how a
/// node's columns were divided among the calls that produced them.
SplitCandidate select_screened_split(const std::vector<ScreenedSplit>& candidates,
                                     TieOrder tie_order);

struct ThresholdOptions {
  bool is_exact = false;   ///< Resolves near ties in double precision. Set if `max_bins` is None.
  bool is_random = false;  ///< Evaluates one random threshold per column.
  ForcedScan forced_scan = ForcedScan::kNone;
};

struct ThresholdSearchInput {
  const BinView* views;
  const std::uint32_t* columns;  ///< Indices into `views`.
  std::size_t n_columns;
  /// The table that `views` belong to. If it is null, they hold only the node's rows, in order.
  const BinnedTable* table;
  RandomKey key;
  TieOrder tie_order = {};
  const std::int8_t* monotone_signs = nullptr;  ///< Indexed like `views`; null if unconstrained.
  LeafBounds bounds = {};
  /// If set, screened columns are appended to it, and do not compete for the returned split.
  std::vector<ScreenedSplit>* screened_splits = nullptr;
};

/// The bins of a node's rows. A row without an entry is in `default_bin`.
struct SparseBinColumn {
  struct Entry {
    std::uint32_t row;  ///< An index within the node.
    std::uint32_t bin;
  };

  std::vector<Entry> entries;
  std::uint32_t default_bin = 0;
  std::uint32_t n_bins = 0;
};

class ThresholdFinder {
 public:
  explicit ThresholdFinder(ThresholdOptions options)
      : options_(options), ordered_scan_(options.forced_scan) {}

  /// `targets` and `sample_indices` must remain valid and unchanged until the next call.
  void load_node(const SplitTargets& targets, const std::uint32_t* sample_indices,
                 std::size_t n_rows);

  NodeStatistics& node() { return node_; }
  const ThresholdOptions& options() const { return options_; }
  OrderedScan& ordered_scan() { return ordered_scan_; }
  bool is_absolute_error() const { return node_.targets().criterion == Criterion::kAbsoluteError; }

  SplitCandidate find_best_split(const ThresholdSearchInput& input);
  /// Evaluates every threshold, even if `is_random` is set. Except for absolute error, the time is
  /// proportional to the number of entries.
  SplitCandidate find_best_split(const SparseBinColumn& column, MonotoneConstraint constraint);

  /// These two are as in `NodeStatistics`, but support every criterion.
  double compute_impurity() {
    return is_absolute_error() ? median_scan_.impurity() : node_.compute_impurity();
  }
  double estimate_null_gain() {
    if (!null_gain_) {
      null_gain_ = is_absolute_error() ? compute_impurity() / static_cast<double>(node_.size())
                                       : node_.estimate_null_gain();
    }
    return *null_gain_;
  }

 private:
  const std::uint32_t* get_identity_indices(std::size_t count);
  SplitCandidate scan_lanes(const ThresholdSearchInput& input, const std::uint32_t* rows);
  SplitCandidate scan_column(const ThresholdSearchInput& input, const std::uint32_t* rows,
                             std::uint32_t column);
  SplitCandidate scan_random_threshold(const ThresholdSearchInput& input, const std::uint32_t* rows,
                                       std::uint32_t column, MonotoneConstraint constraint);
  SplitCandidate scan_in_order(const BinView& view, const std::uint32_t* rows,
                               MonotoneConstraint constraint);
  MonotoneConstraint quantize_bounds(MonotoneConstraint constraint);

  ThresholdOptions options_;
  NodeStatistics node_;
  std::optional<double> null_gain_;
  OrderedScan ordered_scan_;
  MedianScan median_scan_;
  std::vector<std::uint32_t> lane_columns_, identity_indices_;
  std::vector<ScreenedSplit> screened_splits_;
  Buffer<std::int32_t> lane_scratch_;
  Buffer<float> lane_scores_;
  Buffer<std::uint32_t> row_bins_;
  std::vector<double> histogram_;  // All zero between scans.
};

}  // namespace hornbeam
