#include "tree/exact/threshold_finder.hpp"

#include <algorithm>

#include "tree/missing_routing.hpp"

namespace hornbeam {
namespace {

/// A column passes screening with at least this fraction of the node's best score. It affects
/// trained models only where all gains are as small as the rounding errors of single precision.
constexpr float kMinScreeningRatio = 0.99f;
/// The split code of a lane scan has 30 bits for the bin.
constexpr std::uint32_t kMaxLaneBins = 1 << 30;

void update_best(SplitCandidate& best, const SplitCandidate& candidate, TieOrder tie_order) {
  const bool wins_tie = tie_order.get_sort_key(candidate.condition.column) <
                        tie_order.get_sort_key(best.condition.column);
  if (candidate.gain > best.gain || (candidate.gain == best.gain && wins_tie)) best = candidate;
}

/// The pairwise scan is quadratic in the rows, and the histogram scan is linear in the bins.
bool should_scan_pairs(const LaneScanInput& input, ForcedScan forced_scan) {
  const std::size_t n_rows = input.statistics->n_rows;
  if (n_rows > kMaxPairwiseRows) return false;
  const bool is_histogram_forced = forced_scan == ForcedScan::kHistogram;
  if (forced_scan == ForcedScan::kPairwise || (n_rows <= 4 && !is_histogram_forced)) return true;
  std::size_t n_bins = 0;
  for (std::size_t i = 0; i < input.n_columns; ++i) {
    const BinView& view = input.views[input.columns[i]];
    if (view.has_32_bit_bins()) return true;
    n_bins += view.n_bins;
  }
  constexpr std::size_t kPairsPerBin = 10;
  return !is_histogram_forced && n_rows * n_rows * input.n_columns <= kPairsPerBin * n_bins;
}

/// The threshold is uniform in the feature's value or, without a table, in the bin index.
std::uint32_t draw_threshold(const void* context, std::uint32_t column, std::uint32_t min_bin,
                             std::uint32_t max_bin) {
  const auto& input = *static_cast<const ThresholdSearchInput*>(context);
  const RandomKey key = input.key[column];
  return input.table
             ? input.table->bin_mapper(column).interpolate_bin(key.draw_uniform(), min_bin, max_bin)
             : min_bin + static_cast<std::uint32_t>(key.draw_below(max_bin - min_bin));
}

}  // namespace

SplitCandidate select_screened_split(const std::vector<ScreenedSplit>& candidates,
                                     TieOrder tie_order) {
  float max_score = 0;
  for (const ScreenedSplit& candidate : candidates)
    max_score = std::max(max_score, candidate.screening_score);
  SplitCandidate best;
  for (const ScreenedSplit& candidate : candidates) {
    if (candidate.screening_score >= kMinScreeningRatio * max_score)
      update_best(best, candidate.split, tie_order);
  }
  return best;
}

void ThresholdFinder::load_node(const SplitTargets& targets, const std::uint32_t* sample_indices,
                                std::size_t n_rows) {
  node_.load_node(targets, sample_indices, n_rows);
  null_gain_.reset();
  if (is_absolute_error() && !node_.is_pure()) median_scan_.load_node(node_);
}

SplitCandidate ThresholdFinder::find_best_split(const ThresholdSearchInput& input) {
  const std::size_t n_rows = node_.size();
  const std::uint32_t* rows = input.table ? node_.sample_indices() : get_identity_indices(n_rows);
  const bool can_use_lanes =
      !is_absolute_error() && n_rows <= kMaxLaneRows && (input.table || input.n_columns > 1);
  const bool allows_32_bit_bins = options_.is_random || n_rows <= kMaxSinglePrecisionRows;

  SplitCandidate best;
  lane_columns_.clear();
  for (std::size_t i = 0; i < input.n_columns; ++i) {
    const std::uint32_t column = input.columns[i];
    const bool is_unconstrained = !input.monotone_signs || input.monotone_signs[column] == 0;
    const BinView& view = input.views[column];
    if (can_use_lanes && is_unconstrained &&
        (!view.has_32_bit_bins() || (allows_32_bit_bins && view.n_bins <= kMaxLaneBins))) {
      lane_columns_.push_back(column);
    } else {
      update_best(best, scan_column(input, rows, column), input.tie_order);
    }
  }
  if (!lane_columns_.empty()) update_best(best, scan_lanes(input, rows), input.tie_order);
  return best;
}

SplitCandidate ThresholdFinder::scan_lanes(const ThresholdSearchInput& input,
                                           const std::uint32_t* rows) {
  const RowContributions<std::int32_t>& statistics = node_.get_30_bit();
  const std::size_t n_columns = lane_columns_.size();
  std::int32_t* scratch =
      ensure_size(lane_scratch_, (kGroupBins + 1) * statistics.n_statistics() * kGroupWidth);
  float* scores = ensure_size(lane_scores_, n_columns + kGroupWidth);
  const LaneScanInput lane_input{&statistics, input.views, lane_columns_.data(),
                                 n_columns,   rows,        input.tie_order,
                                 scratch,     scores};
  if (options_.is_random)
    return get_kernels<RandomScan>().find_best_split(lane_input, {draw_threshold, &input});
  const SplitCandidate best = should_scan_pairs(lane_input, options_.forced_scan)
                                  ? get_kernels<PairwiseScan>().find_best_split(lane_input)
                                  : get_kernels<HistogramScan>().find_best_split(lane_input);
  if (!options_.is_exact || node_.size() <= kMaxSinglePrecisionRows) return best;

  screened_splits_.clear();
  auto& screened = input.screened_splits ? *input.screened_splits : screened_splits_;
  const float min_score =
      kMinScreeningRatio * std::max(*std::max_element(scores, scores + n_columns), 0.0f);
  for (std::size_t i = 0; i < n_columns; ++i) {
    if (scores[i] >= min_score)
      screened.push_back({scores[i], scan_column(input, rows, lane_columns_[i])});
  }
  return select_screened_split(screened_splits_, input.tie_order);
}

SplitCandidate ThresholdFinder::scan_column(const ThresholdSearchInput& input,
                                            const std::uint32_t* rows, std::uint32_t column) {
  const MonotoneConstraint constraint{input.monotone_signs ? input.monotone_signs[column] : 0,
                                      input.bounds};
  SplitCandidate split = options_.is_random ? scan_random_threshold(input, rows, column, constraint)
                                            : scan_in_order(input.views[column], rows, constraint);
  split.condition.column = column;
  return split;
}

/// Draws a threshold, and scans the column merged into three bins: missing, left and right.
SplitCandidate ThresholdFinder::scan_random_threshold(const ThresholdSearchInput& input,
                                                      const std::uint32_t* rows,
                                                      std::uint32_t column,
                                                      MonotoneConstraint constraint) {
  const BinView& view = input.views[column];
  const std::size_t n_rows = node_.size();
  std::uint32_t* bins = ensure_size(row_bins_, n_rows);
  std::uint32_t min_shifted_bin = UINT32_MAX;
  std::uint32_t max_bin = 0;
  for (std::size_t i = 0; i < n_rows; ++i) {
    bins[i] = view[rows[i]];
    min_shifted_bin = std::min(min_shifted_bin, shift_missing_last(bins[i]));
    max_bin = std::max(max_bin, bins[i]);
  }
  if (max_bin == kMissingBin) return {};
  const std::uint32_t min_bin = min_shifted_bin + 1;
  const std::uint32_t last_left_bin =
      min_bin < max_bin ? draw_threshold(&input, column, min_bin, max_bin) : max_bin;
  for (std::size_t i = 0; i < n_rows; ++i)
    bins[i] = (bins[i] != kMissingBin) + (bins[i] > last_left_bin);
  SplitCandidate split =
      scan_in_order(BinView::from_32_bit_bins(bins, 3), get_identity_indices(n_rows), constraint);
  split.condition.last_left_bin = split.first_right_bin ? last_left_bin : max_bin;
  if (split.first_right_bin) split.first_right_bin = last_left_bin + 1;
  return split;
}

MonotoneConstraint ThresholdFinder::quantize_bounds(MonotoneConstraint constraint) {
  const RowContributions<double>& statistics = node_.get_50_bit();
  const double scale = statistics.contribution_scale / statistics.weight_scale;
  for (double* bound : {&constraint.bounds.low, &constraint.bounds.high})
    *bound = (*bound - node_.target_offset()) * scale;
  return constraint;
}

SplitCandidate ThresholdFinder::scan_in_order(const BinView& view, const std::uint32_t* rows,
                                              MonotoneConstraint constraint) {
  if (is_absolute_error()) return median_scan_.find_best_split(view, rows, constraint);
  return ordered_scan_.find_best_split(node_.get_50_bit(), view, rows, quantize_bounds(constraint));
}

SplitCandidate ThresholdFinder::find_best_split(const SparseBinColumn& column,
                                                MonotoneConstraint constraint) {
  const std::size_t n_rows = node_.size();
  const RowContributions<double>& statistics = node_.get_50_bit();
  const std::size_t n_statistics = statistics.n_statistics();
  const std::size_t histogram_size = column.n_bins * n_statistics;
  if (is_absolute_error() || histogram_size > kMaxOrderedHistogramSize) {
    std::uint32_t* bins = ensure_size(row_bins_, n_rows);
    std::fill_n(bins, n_rows, column.default_bin);
    for (const auto [row, bin] : column.entries) bins[row] = bin;
    return scan_in_order(BinView::from_32_bit_bins(bins, column.n_bins),
                         get_identity_indices(n_rows), constraint);
  }
  if (histogram_.size() < histogram_size) histogram_.resize(histogram_size);
  double* default_sums = &histogram_[column.default_bin * n_statistics];
  std::copy_n(statistics.totals, n_statistics, default_sums);
  for (const SparseBinColumn::Entry entry : column.entries) {
    if (entry.bin == column.default_bin) continue;
    double* bin_sums = &histogram_[entry.bin * n_statistics];
    statistics.for_each_contribution(entry.row, [&](std::size_t index, double value) {
      bin_sums[index] += value;
      default_sums[index] -= value;
    });
  }
  return ordered_scan_.find_best_split(statistics, histogram_.data(), column.n_bins,
                                       quantize_bounds(constraint));
}

const std::uint32_t* ThresholdFinder::get_identity_indices(std::size_t count) {
  while (identity_indices_.size() < count)
    identity_indices_.push_back(static_cast<std::uint32_t>(identity_indices_.size()));
  return identity_indices_.data();
}

}  // namespace hornbeam
