// Finds the threshold with the highest Newton gain (see newton_gain.hpp) in the histogram of a
// feature block, or in the sum of the gains of several histograms. All sums, rules and gains here
// are in the fixed-point units of the histogram.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "tree/histogram/histogram.hpp"
#include "tree/split_gain.hpp"

namespace hornbeam {

struct ThresholdCandidate {
  double gain = 0;
  BinCondition condition;

  explicit operator bool() const { return gain > 0; }

  /// Replaces this candidate and returns true if `other` has the higher gain. Ties prefer the
  /// lowest column, then missing values on the right, and then the lowest bin.
  bool update_best(const ThresholdCandidate& other) {
    const auto get_sort_key = [](const BinCondition& split) {
      return std::tuple(split.column, split.missing == MissingSide::kLeft, split.last_left_bin);
    };
    const bool is_better =
        other.gain > gain ||
        (other.gain == gain && get_sort_key(other.condition) < get_sort_key(condition));
    if (is_better) *this = other;
    return is_better;
  }
};

/// The gain of each threshold of one group, summed over nodes and channels.
struct GroupGains {
  /// Indexed by MissingSide, and then by `last_left_bin * kGroupWidth + lane`. Bin 0 is unused.
  alignas(64) double gains[2][kGroupBins * kGroupWidth];
};

struct ThresholdRules {
  SplitRules split;
  /// Null, or for each column 1 if the mean gradient must not decrease with the value, -1 if it
  /// must not increase, and 0 otherwise.
  const std::int8_t* monotone_signs = nullptr;
  /// True for packed gradients, whose quantization error is far above the rounding error of a
  /// float. Other gradients are scored in double. The BinFormat of a histogram never affects its
  /// scores.
  bool scores_in_float = false;
  /// `add_gains` rounds each gain to a multiple of this (see gain_rounding.hpp), unless it is 0.
  double gain_step = 0;
};

/// Selects the thresholds of a block that are candidates.
struct CandidateFilter {
  FeatureSlotMask slots = 0;
  std::optional<RandomKey> random_key;  ///< If set, each feature has one random candidate.
};

struct ThresholdKernels {
  /// Writes the sums of each bin of the feature at `slot`.
  void (*read_feature_bins)(Histogram, std::size_t slot, BinSums* output);
  ThresholdCandidate (*find_best_threshold)(Histogram, ThresholdRules, CandidateFilter);
  /// Adds the gain of each threshold to `totals`, which has an element for each group of the block,
  /// or overwrites them if `is_first`. A threshold that the rules forbid has a gain of 0.
  void (*add_gains)(Histogram, ThresholdRules, GroupGains* totals, bool is_first);
  /// Adds `source[group]` to `target[group]`.
  void (*merge_gains)(const FeatureBlock&, std::size_t group, GroupGains* target,
                      const GroupGains* source);
  ThresholdCandidate (*find_best_total_gain)(const FeatureBlock&, std::size_t group,
                                             const GroupGains* totals, CandidateFilter);

  template <SimdLevel>
  static ThresholdKernels create();
};

}  // namespace hornbeam
