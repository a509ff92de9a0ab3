// The lane scan that builds a histogram of eight columns and scores its prefix sums.
#include "tree/exact/scans/lanes.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kPrefetchDistance = 16;

/// Calls `add_row(row, for_each_bin)` for each row of the node. `for_each_bin(visit)` calls
/// `visit(lane, bin)` for each column of `group`. This is the innermost loop of a forest, so the
/// lanes are unrolled. It is not inlined, because the caller would leave it too few registers.
template <std::size_t width, class AddRow>
[[gnu::noinline]] HORNBEAM_KERNEL void for_each_row_unrolled(const ColumnGroup& group,
                                                             const AddRow add_row) {
  const std::uint8_t* lane_bins[width];
  for (std::size_t lane = 0; lane < width; ++lane) lane_bins[lane] = group.view(lane).data;
  const std::size_t n_rows = group.input.statistics->n_rows;
  const std::size_t stride = group.view(0).stride;
  const std::uint32_t* rows = group.input.rows;
  const bool is_scattered = stride > 64 || (stride == 1 && rows[n_rows - 1] - rows[0] > 8 * n_rows);
  for (std::size_t i = 0; i < std::min(n_rows, kPrefetchDistance); ++i) {
    for (std::size_t lane = 0; lane < (is_scattered ? width : 1); ++lane)
      __builtin_prefetch(lane_bins[lane] + rows[i] * stride);
  }
  for (std::size_t i = 0; i < n_rows; ++i) {
    // The store addresses depend on the bins, so a cache miss on them would stall the loop.
    const std::size_t prefetch_offset = rows[std::min(i + kPrefetchDistance, n_rows - 1)] * stride;
    __builtin_prefetch(lane_bins[0] + prefetch_offset);
    if (is_scattered) {
      for (std::size_t lane = 1; lane < width; ++lane)
        __builtin_prefetch(lane_bins[lane] + prefetch_offset);
    }
    const std::size_t offset = rows[i] * stride;
    add_row(i, [&](const auto& visit) {
#pragma GCC unroll 8
      for (std::size_t lane = 0; lane < width; ++lane)
        visit(lane, std::size_t{lane_bins[lane][offset]});
    });
  }
}

template <std::size_t width = kGroupWidth, class AddRow>
void for_each_row(const ColumnGroup& group, const AddRow& add_row) {
  if (group.width == width) return for_each_row_unrolled<width>(group, add_row);
  if constexpr (width > 1) for_each_row<width - 1>(group, add_row);
}

/// A histogram of a single target sum. A 64-bit word holds the sum in its high half and the weight
/// in its low half, so that one addition updates both.
class SingleSumHistogram {
 public:
  SingleSumHistogram(const ColumnGroup& group, std::size_t n_bins)
      : bins_(reinterpret_cast<PackedBin*>(group.input.scratch)),
        counts_(group.input.statistics->has_row_counts()
                    ? reinterpret_cast<LaneArray*>(bins_ + n_bins)
                    : nullptr) {
    const Contributions& node = *group.input.statistics;
    std::memset(bins_, 0, n_bins * node.n_statistics() * sizeof(LaneArray));
    for_each_row(group, [bins = bins_, weights = node.weights, contributions = node.contributions](
                            std::size_t row, const auto& for_each_bin) {
      const std::uint64_t word = static_cast<std::uint64_t>(contributions[row]) << 32 |
                                 static_cast<std::uint32_t>(weights[row]);
      for_each_bin([&](std::size_t lane, std::size_t bin) {
        bins[bin].sums[PackedBin::get_position(lane)] += word;
      });
    });
    if (!counts_) return;
    for_each_row(group, [counts = counts_](std::size_t, const auto& for_each_bin) {
      for_each_bin([&](std::size_t lane, std::size_t bin) { ++counts[bin].values[lane]; });
    });
  }

  bool is_occupied(std::size_t bin, std::size_t lane) const {
    return bins_[bin].sums[PackedBin::get_position(lane)] != 0;
  }

  void reset_prefix() {
    prefix_sums_ = {};
    prefix_count_ = 0;
  }

  /// Adds `bin` to the prefix sums and returns them.
  SingleSumTotals extend_prefix(std::size_t bin, std::size_t first_lane) {
    prefix_sums_.add_bin(bins_[bin], first_lane);
    if (counts_) prefix_count_ += counts_[bin].load(first_lane);
    return {prefix_sums_.extract_bits<0>(), prefix_sums_.extract_bits<32>(), prefix_count_};
  }

 private:
  PackedBin* bins_;
  LaneArray* counts_;
  PackedSums prefix_sums_;
  Ints prefix_count_;
};

/// A histogram of any number of statistics, indexed by bin and then by statistic. The prefix sums
/// are stored after the last bin.
class MultiSumHistogram {
 public:
  MultiSumHistogram(const ColumnGroup& group, std::size_t n_bins)
      : n_statistics_(group.input.statistics->n_statistics()),
        bins_(reinterpret_cast<LaneArray*>(group.input.scratch)),
        prefix_sums_(bins_ + n_bins * n_statistics_) {
    const Contributions& node = *group.input.statistics;
    std::memset(bins_, 0, n_bins * n_statistics_ * sizeof(LaneArray));
    // Adds `values[row]`, or 1 if null, to statistic `base_index` + `indices[row]`, or + 0 if null.
    const auto add_rows = [&](std::size_t base_index, const std::uint32_t* indices,
                              const std::int32_t* values) {
      for_each_row(group, [=, bins = bins_ + base_index, n_statistics = n_statistics_](
                              std::size_t row, const auto& for_each_bin) {
        LaneArray* statistic = bins + (indices ? indices[row] : 0);
        const std::int32_t value = values ? values[row] : 1;
        for_each_bin([&](std::size_t lane, std::size_t bin) {
          statistic[bin * n_statistics].values[lane] += value;
        });
      });
    };
    for (std::size_t offset = 0; offset < node.n_rows * node.n_contributions; offset += node.n_rows)
      add_rows(0, node.statistic_indices + offset, node.contributions + offset);
    if (node.has_row_counts()) add_rows(1 + node.n_sums, nullptr, nullptr);
    if (!node.is_weight_redundant) {
      add_rows(0, nullptr, node.weights);
      return;
    }
    for (LaneArray* bin = bins_; bin != prefix_sums_; bin += n_statistics_) {
      for (std::size_t first_lane = 0; first_lane < kGroupWidth; first_lane += Ints::size) {
        Ints weight(0);
        for (std::size_t i = 1, n_sums = node.n_sums; i <= n_sums; ++i)
          weight += bin[i].load(first_lane);
        bin->store(first_lane, weight);
      }
    }
  }

  bool is_occupied(std::size_t bin, std::size_t lane) const {
    return bins_[bin * n_statistics_].values[lane] != 0;
  }

  void reset_prefix() { std::memset(prefix_sums_, 0, n_statistics_ * sizeof(LaneArray)); }

  /// Adds `bin` to the prefix sums and returns a function that loads them by statistic index.
  auto extend_prefix(std::size_t bin, std::size_t first_lane) {
    LaneArray* prefix_sums = prefix_sums_;
    const LaneArray* bin_sums = bins_ + bin * n_statistics_;
    for (std::size_t i = 0, n_statistics = n_statistics_; i < n_statistics; ++i)
      prefix_sums[i].accumulate(first_lane, bin_sums[i].load(first_lane));
    return
        [=](std::size_t statistic_index) { return prefix_sums[statistic_index].load(first_lane); };
  }

 private:
  std::size_t n_statistics_;
  LaneArray* bins_;
  LaneArray* prefix_sums_;
};

/// Scores every threshold for one direction of missing values. The function is not inlined, and
/// copies its arguments, so that the compiler can keep them in registers.
template <class Scorer, class Histogram>
[[gnu::noinline]] HORNBEAM_KERNEL RunningMaxima
scan_bins(const Scorer& source_scorer, const Histogram& source_histogram, std::size_t n_bins,
          std::size_t first_lane, bool missing_goes_left, const RunningMaxima& initial_maxima) {
  const Scorer scorer = source_scorer;
  Histogram histogram = source_histogram;
  RunningMaxima maxima = initial_maxima;
  histogram.reset_prefix();
  if (missing_goes_left) histogram.extend_prefix(kMissingBin, first_lane);
  Ints code(missing_goes_left * kMissingLeftFlag);
  for (std::size_t bin = 1; bin < n_bins; ++bin)
    maxima.update_best_in_order(scorer(histogram.extend_prefix(bin, first_lane)), code += 1);
  return maxima;
}

HORNBEAM_KERNEL SplitCandidate scan_histograms(const LaneScanInput& input) {
  return scan_groups(input, [&](const auto& scorer, const ColumnGroup& group, ArgMax& best) {
    constexpr bool kHasSingleSum = std::decay_t<decltype(scorer)>::kHasSingleSum;
    std::uint32_t n_bins = 0;
    for (std::size_t i = 0; i < group.width; ++i) n_bins = std::max(n_bins, group.view(i).n_bins);
    std::conditional_t<kHasSingleSum, SingleSumHistogram, MultiSumHistogram> histogram(group,
                                                                                       n_bins);
    bool has_missing = false;
    for (std::size_t i = 0; i < group.width; ++i)
      has_missing |= histogram.is_occupied(kMissingBin, i);

    LaneMaxima group_maxima;
    for (std::size_t first_lane = 0; first_lane < group.width; first_lane += Ints::size) {
      RunningMaxima maxima;
      for (int missing_goes_left = 0; missing_goes_left <= has_missing; ++missing_goes_left)
        maxima = scan_bins(scorer, histogram, n_bins, first_lane, missing_goes_left, maxima);
      group_maxima.store(first_lane, maxima);
    }
    const int lane = best.update_best(group, group_maxima);
    if (lane < 0) return;
    std::uint32_t next_bin = best.last_left_bin() + 1;
    while (next_bin < n_bins && !histogram.is_occupied(next_bin, lane)) ++next_bin;
    best.set_details(next_bin < n_bins ? next_bin : 0, histogram.is_occupied(kMissingBin, lane));
  });
}

}  // namespace

template <SimdLevel>
HistogramScan HistogramScan::create() {
  return {scan_histograms};
}
template HistogramScan HistogramScan::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
