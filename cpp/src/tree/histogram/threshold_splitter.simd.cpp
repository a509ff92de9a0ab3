#include "tree/histogram/threshold_splitter.hpp"

#include "tree/histogram/threshold_scorer.hpp"

namespace hornbeam {
namespace {

/// Returns the number of MissingSide values to try. kRight suffices if no value is missing.
int count_missing_sides(const FeatureBlock& block) { return block.has_missing ? 2 : 1; }

/// Returns the bits of `slots` for the features of `group`, with lane 0 in the lowest bit.
FeatureSlotMask get_lane_mask(const FeatureBlock& block, FeatureSlotMask slots, std::size_t group) {
  const FeatureSlotMask used_slots = ~FeatureSlotMask{0} >> (kFeatureBlockWidth - block.width);
  return (slots & used_slots) >> group * kGroupWidth & 0xff;
}

/// Sets each of `lane_scores` to the score of a random threshold of its feature. The threshold is
/// drawn between the first and the last whose score is not `invalid_score`.
template <class Real>
void draw_thresholds(const Real* scores, Real invalid_score, const FeatureBlock& block,
                     std::size_t group, RandomKey key, Real* lane_scores) {
  for (std::size_t lane = 0; lane < kGroupWidth; ++lane) {
    const std::size_t slot = group * kGroupWidth + lane;
    const auto get_score = [&](std::size_t bin) { return scores[bin * kGroupWidth + lane]; };
    Range bins{1, block.n_bins[slot]};
    while (bins.begin < bins.end && get_score(bins.begin) == invalid_score) ++bins.begin;
    while (bins.begin < bins.end && get_score(bins.end - 1) == invalid_score) --bins.end;
    if (bins.begin >= bins.end) continue;
    lane_scores[lane] = get_score(bins.begin + key[block.columns[slot]].draw_below(bins.size()));
  }
}

/// Compares `best` with the highest of the `lane_scores` in `lane_mask`. Returns the lane that
/// replaced `best`, or -1 if none did.
template <class Real, class ComputeGain>
int update_best_from_lanes(const Real* scores, const Real* lane_scores,
                           const ComputeGain& compute_gain, const std::uint32_t* columns,
                           FeatureSlotMask lane_mask, MissingSide missing,
                           ThresholdCandidate& best) {
  int best_lane = -1;
  for (int lane = 0; lane < static_cast<int>(kGroupWidth); ++lane) {
    if (!(lane_mask >> lane & 1)) continue;
    if (best_lane < 0 || lane_scores[lane] > lane_scores[best_lane] ||
        (lane_scores[lane] == lane_scores[best_lane] && columns[lane] < columns[best_lane])) {
      best_lane = lane;
    }
  }
  if (best_lane < 0) return -1;
  const double gain = compute_gain(lane_scores[best_lane]);
  if (!(gain > 0) || gain < best.gain) return -1;
  std::uint32_t bin = 1;
  while (scores[bin * kGroupWidth + best_lane] != lane_scores[best_lane]) ++bin;
  return best.update_best({gain, {columns[best_lane], bin, missing}}) ? best_lane : -1;
}

template <class Scorer>
ThresholdCandidate search_block(const Scorer& scorer, const FeatureBlock& block,
                                CandidateFilter filter) {
  using Real = typename Scorer::Real;
  const auto has_missing = [&](std::size_t group, std::size_t lane) {
    return scorer.sum_lane(group, lane, {kMissingBin, kMissingBin + 1}).count > 0;
  };
  alignas(64) Real scores[kGroupBins * kGroupWidth];
  alignas(64) Real lane_scores[kGroupWidth];
  ThresholdCandidate best;
  std::size_t best_slot = 0;
  for (std::size_t group = 0; group < count_groups(block); ++group) {
    FeatureSlotMask lane_mask = get_lane_mask(block, filter.slots, group);
    for (int side = 0; side < count_missing_sides(block) && lane_mask; ++side) {
      const auto missing = static_cast<MissingSide>(side);
      scorer.write_scores(group, missing, scores, lane_scores);
      if (filter.random_key)
        draw_thresholds(scores, Scorer::kForbidden, block, group, *filter.random_key, lane_scores);
      const int lane = update_best_from_lanes(
          scores, lane_scores, [&](Real score) { return scorer.compute_gain(score); },
          block.columns + group * kGroupWidth, lane_mask, missing, best);
      if (lane >= 0) best_slot = group * kGroupWidth + static_cast<std::size_t>(lane);
      // Only the features with missing values in this node need the other side.
      for (std::size_t i = 0; i < kGroupWidth; ++i)
        lane_mask &= ~(FeatureSlotMask{!has_missing(group, i)} << i);
    }
  }
  if (!best) return best;
  const std::size_t group = best_slot / kGroupWidth;
  const std::size_t lane = best_slot % kGroupWidth;
  const Range right_bins{best.condition.last_left_bin + std::size_t{1}, block.n_bins[best_slot]};
  if (!has_missing(group, lane)) {
    best.condition.missing = MissingSide::kUnseen;
  } else if (scorer.sum_lane(group, lane, right_bins).count == 0) {
    // Only missing values go right, so values above those of this node must also go left.
    best.condition.last_left_bin = static_cast<std::uint32_t>(right_bins.end - 1);
  }
  return best;
}

HORNBEAM_KERNEL ThresholdCandidate find_best_threshold(Histogram histogram, ThresholdRules rules,
                                                       CandidateFilter filter) {
  return dispatch_scorer(histogram, rules, [&](const auto& scorer) {
    return search_block(scorer, *histogram.block, filter);
  });
}

HORNBEAM_KERNEL void read_feature_bins(Histogram histogram, std::size_t slot, BinSums* output) {
  const std::size_t group = slot / kGroupWidth;
  const std::size_t lane = slot % kGroupWidth;
  for (std::size_t bin = 0; bin < histogram.block->n_bins[slot]; ++bin) {
    output[bin] = histogram.format == BinFormat::kPacked64
                      ? sum_bins(histogram.bins<PackedBin>(group), {bin, bin + 1}, lane)
                      : sum_bins(histogram.bins<Float64Bin>(group), {bin, bin + 1}, lane);
  }
}

HORNBEAM_KERNEL void add_gains(Histogram histogram, ThresholdRules rules, GroupGains* totals,
                               bool is_first) {
  dispatch_scorer(histogram, rules, [&](const auto& scorer) {
    for (std::size_t group = 0; group < count_groups(*histogram.block); ++group) {
      for (int side = 0; side < count_missing_sides(*histogram.block); ++side) {
        scorer.add_gains(group, static_cast<MissingSide>(side), rules.gain_step,
                         totals[group].gains[side], is_first);
      }
    }
  });
}

HORNBEAM_KERNEL void merge_gains(const FeatureBlock& block, std::size_t group,
                                 GroupGains* __restrict target, const GroupGains* source) {
  for (int side = 0; side < count_missing_sides(block); ++side) {
    for (std::size_t i = kGroupWidth; i < block.n_bins[group * kGroupWidth] * kGroupWidth; ++i)
      target[group].gains[side][i] += source[group].gains[side][i];
  }
}

/// Writes the maximum gain of each lane, or 0 if that is higher.
void find_lane_maxima(const double* gains, std::size_t n_bins, double* lane_gains) {
  using Doubles = GroupBatch<double>;
  constexpr std::size_t kParts = kGroupWidth / Doubles::size;
  Doubles maxima[kParts];
  std::fill_n(maxima, kParts, Doubles(0.0));
  for (std::size_t bin = 1; bin < n_bins; ++bin) {
    const double* bin_gains = gains + bin * kGroupWidth;
    for (std::size_t i = 0; i < kParts; ++i)
      maxima[i] = xsimd::max(maxima[i], Doubles::load_aligned(bin_gains + i * Doubles::size));
  }
  for (std::size_t i = 0; i < kParts; ++i) maxima[i].store_aligned(lane_gains + i * Doubles::size);
}

HORNBEAM_KERNEL ThresholdCandidate find_best_total_gain(const FeatureBlock& block,
                                                        std::size_t group, const GroupGains* totals,
                                                        CandidateFilter filter) {
  ThresholdCandidate best;
  for (int side = 0; side < count_missing_sides(block); ++side) {
    const double* gains = totals[group].gains[side];
    alignas(64) double lane_gains[kGroupWidth];
    find_lane_maxima(gains, block.n_bins[group * kGroupWidth], lane_gains);
    if (filter.random_key)
      draw_thresholds(gains, 0.0, block, group, *filter.random_key, lane_gains);
    const int lane = update_best_from_lanes(
        gains, lane_gains, [](double gain) { return gain; }, block.columns + group * kGroupWidth,
        get_lane_mask(block, filter.slots, group), static_cast<MissingSide>(side), best);
    if (lane < 0) continue;
    // If only missing values go right, use the feature's last bin, as `search_block` does.
    const std::size_t last_bin = block.n_bins[group * kGroupWidth + lane] - 1;
    if (best.condition.last_left_bin > last_bin ||
        gains[last_bin * kGroupWidth + lane] == lane_gains[lane])
      best.condition.last_left_bin = static_cast<std::uint32_t>(last_bin);
  }
  return best;
}

}  // namespace

template <SimdLevel>
ThresholdKernels ThresholdKernels::create() {
  return {hornbeam::read_feature_bins, hornbeam::find_best_threshold, hornbeam::add_gains,
          hornbeam::merge_gains, hornbeam::find_best_total_gain};
}
template ThresholdKernels ThresholdKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
