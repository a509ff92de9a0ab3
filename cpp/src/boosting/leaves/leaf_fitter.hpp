// Computes the leaf values, covers and gains of a grown tree from the rows that reach each leaf.
// The sums use high-precision fixed point, whatever precision the split search used.
#pragma once

#include "boosting/core/boosting_state.hpp"
#include "tree/histogram/threshold_splitter.hpp"

namespace hornbeam {

struct LeafParams {
  std::vector<SplitRules> rules;  ///< By output, in the units of its derivatives.
  double learning_rate = 1;
  std::vector<std::int8_t> monotone_signs;  ///< By column; empty without monotone constraints.
};

/// The rows to which the leaves are fitted. Both arrays are indexed by sample.
struct LeafRows {
  const BoostingState& state;
  const double* weights;  ///< 0 for an excluded row. Null if all weights are 1.
  const std::uint32_t* leaf_indices;
};

/// Handles one tree at a time. Call `accumulate_sums` first for each tree.
class LeafFitter {
 public:
  LeafFitter(const Examples& examples, const Objective& objective, const LeafParams& params)
      : examples_(examples), objective_(objective), params_(params), to_fixed_point_(examples) {}

  /// Passing the precise `scale` of the derivatives, if it is known, saves one pass over the rows.
  void accumulate_sums(const Tree& tree, LeafRows rows, const QuantizationScale* scale,
                       Executor& executor);
  /// Sets the cover of each leaf and the gain of each split.
  void set_covers_and_gains(Tree& tree) const;
  /// Returns values with the layout of `tree.leaf_values`, multiplied by the learning rate.
  std::vector<double> compute_leaf_values(const Tree& tree, LeafRows rows, Executor& executor);

 private:
  std::vector<double> fit_residuals(std::size_t output, std::size_t n_leaves, LeafRows rows,
                                    Executor& executor);

  const Examples& examples_;
  const Objective& objective_;
  const LeafParams& params_;
  FixedPointWeights to_fixed_point_;
  std::vector<std::vector<FixedPointSums>> sums_;  // By output of the tree, then by leaf.
  std::vector<QuantizationScale> scales_;          // By output of the tree.
  Buffer<WeightedValue> residuals_;
};

}  // namespace hornbeam
