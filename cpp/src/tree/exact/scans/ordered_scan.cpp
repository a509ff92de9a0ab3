#include "tree/exact/scans/ordered_scan.hpp"

#include <algorithm>
#include <utility>

#include "util/radix_sort.hpp"

namespace hornbeam {
namespace {

/// `kStatisticCount` is either 2, which keeps the prefix sums in registers, or this sentinel, which
/// means that the count is known only at run time.
constexpr std::size_t kDynamicCount = 0;

template <std::size_t kStatisticCount>
void add_row(const RowContributions<double>& node, std::size_t row, double* sums) {
  if constexpr (kStatisticCount == 2) {
    sums[0] += node.weights[row];
    sums[1] += node.contributions[row];
  } else {
    node.for_each_contribution(row, [&](std::size_t index, double value) { sums[index] += value; });
  }
}

}  // namespace

const std::uint64_t* sort_by_bin(const BinView& view, const std::uint32_t* rows, std::size_t n_rows,
                                 Buffer<std::uint64_t>& buffer) {
  std::uint64_t* items = ensure_size(buffer, 2 * n_rows);
  const BinView bins = view;
  for (std::size_t i = 0; i < n_rows; ++i) items[i] = std::uint64_t{bins[rows[i]]} << 32 | i;
  return radix_sort(items, items + n_rows, n_rows, [](std::uint64_t item) { return item >> 32; });
}

void OrderedScan::start_scan(const RowContributions<double>& node, MonotoneConstraint constraint) {
  const std::size_t n_statistics = node.n_statistics();
  const std::size_t buffer_size = n_statistics * (kChunkSize + 3);
  if (sum_buffer_.size() < buffer_size) {
    sum_buffer_ = Buffer<double>(buffer_size);
    // The last vector of a chunk reads beyond its splits.
    std::fill_n(sum_buffer_.data(), buffer_size, 0);
  }
  node_ = &node;
  constraint_ = constraint;
  left_sums_ = sum_buffer_.data();
  prefix_sums_ = left_sums_ + n_statistics * kChunkSize;
  missing_sums_ = prefix_sums_ + n_statistics;
  zeros_ = missing_sums_ + n_statistics;
  std::fill_n(prefix_sums_, 3 * n_statistics, 0);
  best_score_ = kNoGain;
  best_ = {};
  is_best_at_chunk_end_ = false;
}

void OrderedScan::score_chunk(std::size_t n_splits) {
  if (n_splits == 0) return;
  if (std::exchange(is_best_at_chunk_end_, false)) best_.first_right_bin = last_left_bins_[0];
  for (const MissingSide side : {MissingSide::kRight, MissingSide::kLeft}) {
    const bool missing_goes_left = side == MissingSide::kLeft;
    if (missing_goes_left && missing_sums_[0] == 0) break;
    const double* offsets = missing_goes_left ? missing_sums_ : zeros_;
    alignas(64) double scores[kChunkSize];
    double max_score = kernels_.score_splits(*node_, left_sums_, offsets, n_splits, scores);
    if (constraint_.sign != 0 && max_score >= best_score_) {
      const std::size_t sum_index = node_->n_sums;
      for (std::size_t i = 0; i < n_splits; ++i) {
        const double left_weight = left_sums_[i] + offsets[0];
        const double left_sum = left_sums_[sum_index * kChunkSize + i] + offsets[sum_index];
        const double right_mean =
            (node_->totals[sum_index] - left_sum) / (node_->totals[0] - left_weight);
        if (!constraint_.is_satisfied_by(left_sum / left_weight, right_mean)) scores[i] = kNoGain;
      }
      max_score = *std::max_element(scores, scores + n_splits);
    }
    // As in the lane scans, ties go to missing values on the right and then to the lowest bin.
    const bool wins_tie = !missing_goes_left && best_.condition.missing == MissingSide::kLeft;
    if (max_score < best_score_ || (max_score == best_score_ && !wins_tie)) continue;
    const auto index =
        static_cast<std::size_t>(std::find(scores, scores + n_splits, max_score) - scores);
    best_score_ = max_score;
    best_.condition = {0, last_left_bins_[index], side};
    is_best_at_chunk_end_ = index + 1 == n_splits;
    best_.first_right_bin = is_best_at_chunk_end_ ? 0 : last_left_bins_[index + 1];
  }
}

SplitCandidate OrderedScan::finish_scan() {
  if (best_score_ >= 0) best_.gain = node_->convert_score_to_gain(best_score_);
  if (missing_sums_[0] == 0) best_.condition.missing = MissingSide::kUnseen;
  return best_;
}

template <std::size_t kStatisticCount>
void OrderedScan::scan_histogram(double* histogram, std::size_t n_bins) {
  const std::size_t n_statistics = kStatisticCount ? kStatisticCount : node_->n_statistics();
  double local_sums[2] = {};
  double* prefix_sums = kStatisticCount ? local_sums : prefix_sums_;
  double* left_sums = left_sums_;
  for (std::size_t i = 0; i < n_statistics; ++i) missing_sums_[i] = std::exchange(histogram[i], 0);
  std::size_t n_splits = 0;
  for (std::uint32_t bin = 1; bin < n_bins; ++bin) {
    double* bin_sums = histogram + bin * n_statistics;
    const bool is_occupied = bin_sums[0] > 0;
    // With two statistics, writing an entry that is later overwritten is faster than a branch.
    if (!kStatisticCount && !is_occupied) continue;
    for (std::size_t i = 0; i < n_statistics; ++i) {
      prefix_sums[i] += std::exchange(bin_sums[i], 0);
      left_sums[i * kChunkSize + n_splits] = prefix_sums[i];
    }
    last_left_bins_[n_splits] = bin;
    n_splits += is_occupied;
    if (n_splits == kChunkSize) score_chunk(std::exchange(n_splits, 0));
  }
  score_chunk(n_splits);
}

template <std::size_t kStatisticCount>
void OrderedScan::scan_rows(const BinView& view, const std::uint32_t* rows) {
  const RowContributions<double> node = *node_;
  const std::size_t n_rows = node.n_rows;
  const std::size_t n_statistics = kStatisticCount ? kStatisticCount : node.n_statistics();
  const std::size_t histogram_size = view.n_bins * n_statistics;
  const bool should_use_histogram =
      forced_scan_ == ForcedScan::kHistogram ||
      (forced_scan_ != ForcedScan::kSort && histogram_size <= n_rows * (n_statistics + 4));
  if (should_use_histogram && histogram_size <= std::max(kMaxOrderedHistogramSize, 4 * n_rows)) {
    if (histogram_.size() < histogram_size) histogram_.resize(histogram_size);
    double* histogram = histogram_.data();
    const BinView bins = view;
    for (std::size_t i = 0; i < n_rows; ++i)
      add_row<kStatisticCount>(node, i, histogram + bins[rows[i]] * n_statistics);
    return scan_histogram<kStatisticCount>(histogram, view.n_bins);
  }

  const std::uint64_t* items = sort_by_bin(view, rows, n_rows, sort_buffer_);
  std::size_t i = 0;
  for (; i < n_rows && get_item_bin(items[i]) == kMissingBin; ++i)
    add_row<kStatisticCount>(node, items[i], missing_sums_);
  double local_sums[2] = {};
  double* prefix_sums = kStatisticCount ? local_sums : prefix_sums_;
  double* left_sums = left_sums_;
  std::size_t n_splits = 0;
  for (; i < n_rows; ++i) {
    const std::uint32_t bin = get_item_bin(items[i]);
    add_row<kStatisticCount>(node, static_cast<std::uint32_t>(items[i]), prefix_sums);
    const bool is_last_in_bin = i + 1 == n_rows || get_item_bin(items[i + 1]) != bin;
    if (!kStatisticCount && !is_last_in_bin) continue;
    for (std::size_t j = 0; j < n_statistics; ++j)
      left_sums[j * kChunkSize + n_splits] = prefix_sums[j];
    last_left_bins_[n_splits] = bin;
    n_splits += is_last_in_bin;
    if (n_splits == kChunkSize) score_chunk(std::exchange(n_splits, 0));
  }
  score_chunk(n_splits);
}

SplitCandidate OrderedScan::find_best_split(const RowContributions<double>& node,
                                            const BinView& view, const std::uint32_t* rows,
                                            MonotoneConstraint constraint) {
  start_scan(node, constraint);
  node.n_statistics() == 2 ? scan_rows<2>(view, rows) : scan_rows<kDynamicCount>(view, rows);
  return finish_scan();
}

SplitCandidate OrderedScan::find_best_split(const RowContributions<double>& node, double* histogram,
                                            std::size_t n_bins, MonotoneConstraint constraint) {
  start_scan(node, constraint);
  node.n_statistics() == 2 ? scan_histogram<2>(histogram, n_bins)
                           : scan_histogram<kDynamicCount>(histogram, n_bins);
  return finish_scan();
}

}  // namespace hornbeam
