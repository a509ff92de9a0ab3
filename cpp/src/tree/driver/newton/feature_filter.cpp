#include "tree/driver/newton/feature_filter.hpp"

#include <algorithm>
#include <iterator>

namespace hornbeam {
namespace {

/// Reduces `features` to a uniform random subset of at most `count`, preserving their order.
void subsample_features(FeatureList& features, std::size_t count, RandomKey key) {
  if (features.size() <= count) return;
  std::size_t n_selected = 0;
  for (std::size_t i = 0; n_selected < count; ++i) {
    features[n_selected] = features[i];
    n_selected += key[i].draw_below(features.size() - i) < count - n_selected;
  }
  features.resize(count);
}

}  // namespace

FeatureFilter::FeatureFilter(const BinnedTable& table, const FeatureConstraints& constraints)
    : constraints_(constraints),
      n_features_(table.n_columns()),
      splittable_features_(table.splittable_columns()) {
  for (std::size_t i = 0; i < table.sparse().size(); ++i)
    splittable_features_.push_back(table.sparse()[i].column);
  const auto is_in_no_group = [&](std::uint32_t feature) {
    return !constraints.groups.empty() && constraints.groups_by_feature[feature].empty();
  };
  splittable_features_.erase(
      std::remove_if(splittable_features_.begin(), splittable_features_.end(), is_in_no_group),
      splittable_features_.end());
  std::sort(splittable_features_.begin(), splittable_features_.end());
}

void FeatureFilter::start_tree(RandomKey key) {
  tree_features_ = splittable_features_;
  subsample_features(tree_features_, constraints_.features_per_tree, key);
  sets_.clear();
  store_set(tree_features_);
}

const FeatureSet* FeatureFilter::store_set(const FeatureList& features) {
  FeatureSet& set = sets_.emplace_back(n_features_);
  for (const std::uint32_t feature : features) set[feature] = true;
  return &set;
}

/// Returns the features of the tree that are in a group together with all features of `path`.
FeatureList FeatureFilter::find_compatible_features(const FeatureList& path) const {
  FeatureList features;
  for (const std::uint32_t group_index : constraints_.groups_by_feature[path[0]]) {
    const FeatureList& group = constraints_.groups[group_index];
    if (!std::includes(group.begin(), group.end(), path.begin(), path.end())) continue;
    std::copy_if(group.begin(), group.end(), std::back_inserter(features),
                 [&](auto feature) { return sets_[0][feature]; });
  }
  std::sort(features.begin(), features.end());
  features.erase(std::unique(features.begin(), features.end()), features.end());
  return features;
}

const FeatureSet* FeatureFilter::sample_allowed_features(const FeatureList& path, RandomKey key) {
  const bool is_unconstrained = constraints_.groups.empty() || path.empty();
  if (is_unconstrained && tree_features_.size() <= constraints_.features_per_node) return &sets_[0];
  FeatureList features = is_unconstrained ? tree_features_ : find_compatible_features(path);
  subsample_features(features, constraints_.features_per_node, key);
  return store_set(features);
}

}  // namespace hornbeam
