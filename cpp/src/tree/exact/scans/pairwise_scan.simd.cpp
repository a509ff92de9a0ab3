// The lane scan for small nodes. It uses each row's bin as a threshold, and finds the left child by
// comparing it with the bin of every row. A row's *key* is ordered like its bin, with missing
// values either first or last. Adding `code_offset` to a key gives its split code.
#include "tree/exact/scans/lanes.hpp"

namespace hornbeam {
namespace {

/// Scores the thresholds of the rows from `first_row` on, `batch_size` at a time so that they share
/// loads. Any remaining rows are scored one at a time.
template <std::size_t batch_size, class Scorer>
void score_single_sum(const Contributions& node, const Scorer& scorer, const LaneArray* keys,
                      std::size_t first_row, std::size_t first_lane, Ints code_offset,
                      RunningMaxima& maxima) {
  const std::size_t n_rows = node.n_rows;
  for (; first_row + batch_size <= n_rows; first_row += batch_size) {
    Ints thresholds[batch_size];
    SingleSumTotals left[batch_size];
    for (std::size_t i = 0; i < batch_size; ++i)
      thresholds[i] = keys[first_row + i].load(first_lane);
    for (std::size_t row = 0; row < n_rows; ++row) {
      const Ints previous_key = keys[row].load(first_lane) - 1;
      const Ints weight(node.weights[row]);
      const Ints contribution(node.contributions[row]);
      for (std::size_t i = 0; i < batch_size; ++i) {
        left[i].weight += select_or_zero(thresholds[i] > previous_key, weight);
        left[i].sum += select_or_zero(thresholds[i] > previous_key, contribution);
      }
    }
    for (std::size_t row = 0; node.has_row_counts() && row < n_rows; ++row) {
      for (std::size_t i = 0; i < batch_size; ++i)
        left[i].count =
            xsimd::incr_if(left[i].count, thresholds[i] > keys[row].load(first_lane) - 1);
    }
#pragma GCC unroll 4
    for (std::size_t i = 0; i < batch_size; ++i)
      maxima.update_best(scorer(left[i]), thresholds[i] + code_offset);
  }
  if constexpr (batch_size > 1)
    score_single_sum<1>(node, scorer, keys, first_row, first_lane, code_offset, maxima);
}

template <class Scorer>
void score_multiple_sums(const LaneScanInput& input, const Scorer& scorer, const LaneArray* keys,
                         std::size_t first_lane, Ints code_offset, RunningMaxima& maxima) {
  const Contributions node = *input.statistics;
  const std::size_t n_rows = node.n_rows;
  auto* left_sums = reinterpret_cast<LaneArray*>(input.scratch);  // By statistic, then threshold.
  std::memset(left_sums, 0, node.n_statistics() * n_rows * sizeof(LaneArray));
  for (std::size_t row = 0; row < n_rows; ++row) {
    const Ints previous_key = keys[row].load(first_lane) - 1;
    node.for_each_contribution(row, [&](std::size_t statistic_index, Ints contribution) {
      if (statistic_index == 0 && node.is_weight_redundant) return;
      LaneArray* left = left_sums + statistic_index * n_rows;
#pragma GCC unroll 2
      for (std::size_t i = 0; i < n_rows; ++i)
        left[i].accumulate(first_lane,
                           select_or_zero(keys[i].load(first_lane) > previous_key, contribution));
    });
  }
  for (std::size_t i = 0; i < n_rows; ++i) {
    Ints weight = left_sums[i].load(first_lane);
    for (std::size_t j = 1; node.is_weight_redundant && j <= node.n_sums; ++j)
      weight += left_sums[j * n_rows + i].load(first_lane);
    const auto get_left = [&](std::size_t statistic_index) {
      return statistic_index ? left_sums[statistic_index * n_rows + i].load(first_lane) : weight;
    };
    maxima.update_best(scorer(get_left), keys[i].load(first_lane) + code_offset);
  }
}

HORNBEAM_KERNEL SplitCandidate scan_pairs(const LaneScanInput& input) {
  return scan_groups(input, [&](const auto& scorer, const ColumnGroup& group, ArgMax& best) {
    const std::size_t n_rows = input.statistics->n_rows;
    LaneArray bins[kMaxPairwiseRows], missing_last_keys[kMaxPairwiseRows];
    group.gather_bins({0, n_rows}, bins);
    LaneMaxima group_maxima;
    for (std::size_t first_lane = 0; first_lane < group.width; first_lane += Ints::size) {
      Ints min_bin(1);
      for (std::size_t i = 0; i < n_rows; ++i) {
        const Ints row_bins = bins[i].load(first_lane);
        min_bin = xsimd::min(min_bin, row_bins);
        missing_last_keys[i].store(first_lane, make_missing_last_keys(row_bins) & (INT32_MAX >> 1));
      }
      // A split with only missing values on the left loses the tie with the equivalent split that
      // has them on the right.
      const bool has_missing = (min_bin == 0).mask() % (1 << (group.width - first_lane)) != 0;
      RunningMaxima maxima;
      for (int missing_goes_left = 0; missing_goes_left <= has_missing; ++missing_goes_left) {
        const LaneArray* keys = missing_goes_left ? bins : missing_last_keys;
        const Ints code_offset(missing_goes_left ? kMissingLeftFlag : 1);
        if constexpr (std::decay_t<decltype(scorer)>::kHasSingleSum) {
          score_single_sum<3>(*input.statistics, scorer, keys, 0, first_lane, code_offset, maxima);
        } else {
          score_multiple_sums(input, scorer, keys, first_lane, code_offset, maxima);
        }
      }
      group_maxima.store(first_lane, maxima);
    }
    const int lane = best.update_best(group, group_maxima);
    if (lane < 0) return;
    // The distance wraps around for bins on the left, so the minimum is that of the right child.
    const std::uint32_t next_bin = best.last_left_bin() + 1;
    std::uint32_t min_distance = UINT32_MAX;
    bool has_missing = false;
    for (std::size_t i = 0; i < n_rows; ++i) {
      min_distance = std::min(min_distance, bins[i].values[lane] - next_bin);
      has_missing |= bins[i].values[lane] == kMissingBin;
    }
    best.set_details(min_distance <= INT32_MAX ? next_bin + min_distance : 0, has_missing);
  });
}

}  // namespace

template <SimdLevel>
PairwiseScan PairwiseScan::create() {
  return {scan_pairs};
}
template PairwiseScan PairwiseScan::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
