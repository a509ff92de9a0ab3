// Selects the features that a node may be split on, given the interaction constraints and the
// feature sampling for each tree and each node.
#pragma once

#include <deque>
#include <vector>

#include "data/binning/binned_table.hpp"
#include "tree/split.hpp"

namespace hornbeam {

/// Feature indices in ascending order.
using FeatureList = std::vector<std::uint32_t>;

struct FeatureConstraints {
  /// All features on a path from the root must be in one of these groups, unless there are none.
  std::vector<FeatureList> groups;
  /// For each feature, the ascending indices of the groups that contain it.
  std::vector<std::vector<std::uint32_t>> groups_by_feature;
  std::size_t features_per_tree = 0;
  std::size_t features_per_node = 0;  ///< Sampled from those that the tree and the path allow.
};

class FeatureFilter {
 public:
  FeatureFilter(const BinnedTable& table, const FeatureConstraints& constraints);

  /// Samples the features of the next tree.
  void start_tree(RandomKey key);
  /// `path` has the features of the node's ancestors. The result is valid until `start_tree`.
  const FeatureSet* sample_allowed_features(const FeatureList& path, RandomKey key);

 private:
  FeatureList find_compatible_features(const FeatureList& path) const;
  const FeatureSet* store_set(const FeatureList& features);

  const FeatureConstraints& constraints_;
  std::size_t n_features_;
  FeatureList splittable_features_;
  FeatureList tree_features_;
  std::deque<FeatureSet> sets_;  // The first is the set of `tree_features_`.
};

}  // namespace hornbeam
