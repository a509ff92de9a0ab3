// Scores all thresholds of one group of a histogram, with one feature in each vector lane.
// newton_gain.hpp defines the score and its relation to the gain. Include this only in *.simd.cpp
// files.
#pragma once

#include <limits>
#include <utility>

#include "tree/gain_rounding.hpp"
#include "tree/histogram/prefix_sums.hpp"
#include "tree/histogram/threshold_splitter.hpp"

namespace hornbeam {
namespace {

template <class PrefixSums>
class ThresholdScorer {
 public:
  using Real = typename PrefixSums::Real;
  using Reals = GroupBatch<Real>;
  using Bin = typename PrefixSums::Bin;

  static constexpr Real kForbidden = -1;

  ThresholdScorer(Histogram histogram, ThresholdRules rules)
      : histogram_(histogram),
        rules_(rules.split),
        monotone_signs_(rules.monotone_signs),
        total_(sum_lane(0, 0, {0, histogram.n_bins(0)})),
        parent_(total_.gradient, total_.hessian, rules_.l1, rules_.l2,
                kRoundingError * kRoundingError) {}

  double compute_gain(Real score) const { return parent_.compute_gain(score); }

  BinSums sum_lane(std::size_t group, std::size_t lane, Range bins) const {
    return sum_bins(histogram_.bins<Bin>(group), bins, lane);
  }

  /// Writes the score of each threshold, or kForbidden, to `scores[last_left_bin * kGroupWidth +
  /// lane]`. Writes the maximum of each lane, or 0 if that is higher, to `max_scores[lane]`.
  void write_scores(std::size_t group, MissingSide missing, Real* scores, Real* max_scores) const {
    Reals maxima(0);
    const auto store_scores = [&](std::size_t index, Reals score, auto is_allowed) {
      score = xsimd::select(is_allowed, score, Reals(kForbidden));
      score.store_aligned(scores + index);
      maxima = xsimd::max(maxima, score);
    };
    dispatch_scan(group, missing, store_scores, [&](std::size_t lane) {
      std::exchange(maxima, Reals(0)).store_aligned(max_scores + lane);
    });
  }

  /// Rounds the gain of each threshold to `gain_step`, and adds it to `totals` or, if `is_first`,
  /// stores it there.
  void add_gains(std::size_t group, MissingSide missing, double gain_step, double* totals,
                 bool is_first) const {
    using Doubles = GroupBatch<double>;
    const Reals factor = broadcast_real(parent_.score_factor);
    const Reals shift(get_rounding_shift<Real>(gain_step));
    const Reals shifted_offset = shift - broadcast_real(parent_.gain_offset);
    const auto add_to_totals = [=](std::size_t index, Reals score, auto is_allowed) {
      alignas(64) Real gains[Reals::size];
      const Reals rounded_gain = score * factor + shifted_offset - shift;
      (rounded_gain & xsimd::bitwise_cast(is_allowed)).store_aligned(gains);
      alignas(64) double widened[Reals::size];
#pragma GCC unroll 1  // Leaves the loop to the vectorizer.
      for (std::size_t i = 0; i < Reals::size; ++i) widened[i] = gains[i];
      for (std::size_t i = 0; i < Reals::size; i += Doubles::size) {
        Doubles total = Doubles::load_aligned(widened + i);
        if (!is_first) total += Doubles::load_aligned(totals + index + i);
        total.store_aligned(totals + index + i);
      }
    };
    dispatch_scan(group, missing, add_to_totals, [](std::size_t) {});
  }

 private:
  /// Unpacking and scoring in one loop would be limited by latency, so packed bins are unpacked a
  /// tile at a time and scored in a second loop.
  static constexpr std::size_t kTileBins = std::is_same_v<Bin, PackedBin> ? 64 : 1;
  static constexpr double kRoundingError = 16 * std::numeric_limits<Real>::epsilon();

  /// The inputs of the score, named as in newton_gain.hpp.
  struct Children {
    Reals left_gradient, right_gradient, a, b;
    typename Reals::batch_bool_type is_allowed;
  };

  static Reals broadcast_real(double value) { return Reals(static_cast<Real>(value)); }

  template <class Visit, class Finish>
  void dispatch_scan(std::size_t group, MissingSide missing, Visit visit, Finish finish) const {
    if (rules_.l1 > 0 || monotone_signs_) return scan_group<true>(group, missing, visit, finish);
    scan_group<false>(group, missing, visit, finish);
  }

  /// For each vector of lanes, calls `visit(bin * kGroupWidth + first_lane, scores, is_allowed)`
  /// for each bin, and then `finish(first_lane)`. L1 and monotone constraints require `kIsGeneral`.
  template <bool kIsGeneral, class Visit, class Finish>
  void scan_group(std::size_t group, MissingSide missing, Visit visit, Finish finish) const {
    // Every row has a Hessian of at least 1, so `min_hessian` already excludes empty children.
    const Reals min_hessian =
        broadcast_real(std::clamp(rules_.min_hessian, 1.0, std::max(total_.hessian, 1.0)));
    const double min_count = std::min(rules_.min_samples_leaf, total_.count);
    const bool checks_counts = min_count > 1;
    const auto lower_count = PrefixSums::broadcast(min_count - 1);
    const auto upper_count = PrefixSums::broadcast(total_.count - min_count + 1);
    const auto total_gradient = PrefixSums::broadcast(total_.gradient);
    const auto total_hessian = PrefixSums::broadcast(total_.hessian);
    const Reals factor = broadcast_real(parent_.score_factor);
    const Reals scaled_l2 = broadcast_real(rules_.l2 * parent_.score_factor);
    const bool has_l1 = kIsGeneral && rules_.l1 > 0;
    const Reals l1 = broadcast_real(std::min(rules_.l1, 0x1p60));
    const Reals parent_gradient = broadcast_real(parent_.gradient);
    const Bin* bins = histogram_.bins<Bin>(group);
    const std::size_t n_bins = histogram_.n_bins(group);
    alignas(64) Real signs[kGroupWidth] = {};
    for (std::size_t lane = 0; kIsGeneral && monotone_signs_ && lane < kGroupWidth; ++lane)
      signs[lane] = monotone_signs_[histogram_.block->columns[group * kGroupWidth + lane]];

    for (std::size_t lane = 0; lane < kGroupWidth; lane += Reals::size) {
      PrefixSums left_sums;
      if (missing == MissingSide::kLeft) left_sums.add_bin(bins[kMissingBin], lane);
      for (std::size_t first_bin = 1; first_bin < n_bins; first_bin += kTileBins) {
        const std::size_t tile_size = kTileBins == 1 ? 1 : std::min(kTileBins, n_bins - first_bin);
        Children tile[kTileBins];
        for (std::size_t i = 0; i < tile_size; ++i) {
          left_sums.add_bin(bins[first_bin + i], lane);
          const Reals left_hessian = PrefixSums::to_real(left_sums.hessians());
          const Reals right_hessian = PrefixSums::to_real(total_hessian - left_sums.hessians());
          tile[i] = {PrefixSums::to_real(left_sums.gradients()),
                     PrefixSums::to_real(total_gradient - left_sums.gradients()),
                     left_hessian * factor + scaled_l2, right_hessian * factor + scaled_l2,
                     xsimd::min(left_hessian, right_hessian) >= min_hessian};
          if (!checks_counts) continue;
          tile[i].is_allowed =
              tile[i].is_allowed &
              PrefixSums::is_strictly_between(left_sums.counts(), lower_count, upper_count);
        }
        for (std::size_t i = 0; i < tile_size; ++i) {
          auto [left, right, a, b, is_allowed] = tile[i];
          const std::size_t bin = first_bin + i;
          Reals score;
          if (has_l1) {
            left = soft_threshold(left.data, l1.data);
            right = soft_threshold(right.data, l1.data);
            score =
                compute_l1_split_score(left.data, right.data, parent_gradient.data, a.data, b.data);
            is_allowed = is_allowed & (score >= Reals(0));
          } else {
            score = compute_split_score(left.data, right.data, a.data, b.data);
          }
          // The last threshold separates only the missing values, which no constraint orders.
          if (kIsGeneral && bin + 1 < n_bins) {
            const Reals imbalance = compute_imbalance(left.data, right.data, a.data, b.data);
            is_allowed = is_allowed & (imbalance * Reals::load_aligned(signs + lane) <= Reals(0));
          }
          visit(bin * kGroupWidth + lane, score, is_allowed);
        }
      }
      finish(lane);
    }
  }

  Histogram histogram_;
  SplitRules rules_;
  const std::int8_t* monotone_signs_;
  BinSums total_;
  ParentTerms parent_;
};

/// Calls `visit` with the scorer for the format of `histogram` and the precision in `rules`.
template <class Visit>
auto dispatch_scorer(Histogram histogram, ThresholdRules rules, const Visit& visit) {
  if (histogram.format == BinFormat::kPacked64)
    return visit(ThresholdScorer<PackedPrefixSums>(histogram, rules));
  if (rules.scores_in_float)
    return visit(ThresholdScorer<Float64PrefixSums<float>>(histogram, rules));
  return visit(ThresholdScorer<Float64PrefixSums<double>>(histogram, rules));
}

}  // namespace
}  // namespace hornbeam
