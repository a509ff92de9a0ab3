#pragma once

#include <optional>

#include "tree/categorical/multiway_splitter.hpp"
#include "tree/oblique/oblique_splitter.hpp"
#include "tree/sparse/sparse_splitter.hpp"

namespace hornbeam {

struct SplitterParams {
  ThresholdOptions threshold_options;
  std::size_t max_features = 0;
  std::size_t max_branches = 2;            ///< Above 2, conditions on categories are multiway.
  bool should_penalize_categories = true;  ///< Gives sets a handicap, and drops any that gain less.
  bool oblique = false;
  bool should_shuffle_ties =
      false;  ///< So that the trees of a forest do not all prefer one column.
  std::vector<std::int8_t> monotone_signs;  ///< Monotone constraints by column; empty without any.
  /// By feature, if `oblique` is set. Projections read only the features that have bounds.
  std::vector<std::optional<ClipBounds>> projection_bounds;
};

/// The steps from a node's key. The first lead to its children.
enum NodeStream : std::uint64_t {
  kColumnStream = kMaxBranches,
  kTieStream,
  kThresholdStream,
  kCategoryStream,
  kProjectionStream,
  kLevelStream,
  kLeafSampleStream,
  kSparseColumnStream,
  kDrawCountStream,
  kTreeColumnStream
};

/// Finds a node's best split of each kind, from its rows.
class NodeSplitter {
 public:
  NodeSplitter(const BinnedTable& table, const SplitterParams& params);

  /// The objective and the ranks must stay as they are while it is in use.
  void load_node(const SplitTargets& objective, const std::uint32_t* ranks, std::size_t n,
                 RandomKey key, LeafBounds bounds = {}, const FeatureSet* allowed = nullptr);

  bool is_pure() { return finder_.node().is_pure(); }
  TieOrder tie_order() const { return tie_order_; }

  /// Whether a splittable column, given by its place among those, has several bins in the node.
  bool has_multiple_bins(std::uint32_t place);
  /// The best on any of some splittable columns, given by their places among those.
  /// `screened_splits` is as in CutSource.
  Split find_best_split(const std::uint32_t* places, std::size_t n,
                        std::vector<ScreenedSplit>* screened_splits = nullptr);
  /// As in SparseDraw.
  Split find_best_sparse_split(Range places, double least_draw, double draw_limit);
  Split find_best_oblique_split() {
    return oblique_->find_best_split(finder_, key_[kProjectionStream], allowed_features_);
  }

 private:
  void evaluate_categorical_column(std::uint32_t column, const BinView& categories, Split& best);

  const BinnedTable& table_;
  const SplitterParams& params_;
  ThresholdFinder finder_;
  CategorySetSplitter categorical_;
  SparseSplitter sparse_;
  std::optional<MultiwaySplitter> multiway_;
  std::optional<ObliqueSplitter> oblique_;
  RandomKey key_;
  TieOrder tie_order_;
  LeafBounds bounds_;
  const FeatureSet* allowed_features_ = nullptr;
  std::vector<std::uint32_t> ordered_columns_;
};

/// Converts a split between two bins of a numeric column to a threshold on its values.
Split make_threshold_split(const BinnedTable& table, const SplitCandidate& candidate);

/// Takes an oblique split only if it is better by more than rounding, since it is harder to read.
inline void update_best_with_oblique(Split& best, Split&& oblique) {
  constexpr double kRounding = 1e-5;
  if (oblique && (!best || oblique.gain * (1 - kRounding) > best.gain - best.gain_penalty)) {
    best = std::move(oblique);
  }
}

}  // namespace hornbeam
