#include "predict/engines/implicit/implicit_forest.hpp"

#include <limits>

#include "data/binning/bin_edges.hpp"

namespace hornbeam {
namespace {

std::size_t count_slots(const ImplicitTreeGroup& group) {
  return kImplicitTraversals << group.depth;
}

template <class Real>
void write_subtree(ImplicitForest<Real>& forest, const ImplicitTreeGroup& group, const Tree& tree,
                   const Node& node, std::size_t slot) {
  if (node.is_leaf()) {
    // A padding slot has the maximum threshold, so every row goes left there.
    while (slot < count_slots(group)) slot *= 2;
    forest.leaf_values[group.first_slot + slot - count_slots(group)] = *tree.get_leaf_values(node);
    return;
  }
  const std::size_t index = group.first_slot + slot;
  // Adding 0 converts a threshold of -0.0 to 0.0, so that both zeros go left.
  forest.thresholds[index] = make_order_key(round_down_to<Real>(node.threshold) + 0);
  forest.key_indices[0][index] = static_cast<std::uint16_t>(node.operand);
  forest.key_indices[1][index] =
      static_cast<std::uint16_t>(node.operand + (node.missing_left ? 0 : forest.n_features));
  for (std::size_t side = 0; side < 2; ++side)
    write_subtree(forest, group, tree, tree.nodes[node.index + side], 2 * slot + side);
}

}  // namespace

template <class Real>
std::optional<ImplicitForest<Real>> ImplicitForest<Real>::compile(TreeSpan trees,
                                                                  std::size_t n_features) {
  // Above these limits other engines are faster, because they stop at shallow leaves and read only
  // the features that they test.
  constexpr std::size_t kMaxDepth = 10, kMaxSlotsPerNode = 4, kMaxFeaturesPerStep = 3;
  const auto is_supported = [](const Tree& tree) {
    return has_only_thresholds(tree) && tree.n_outputs == 1 && tree.depth() <= kMaxDepth;
  };
  if (n_features > kMaxImplicitFeatures || !std::all_of(trees.begin(), trees.end(), is_supported))
    return {};

  ImplicitForest forest{n_features, trees.size(), {}, {}, {}, {}};
  std::vector<ImplicitTreeGroup>& groups = forest.groups;
  const std::vector<const Tree*> sorted_trees = sort_trees_by_output(trees);
  std::size_t n_nodes = 0, n_slots = 0, n_steps = 0;
  for (const Tree* tree : sorted_trees) {
    if (groups.empty() || groups.back().n_trees == kImplicitTraversals ||
        groups.back().output != tree->first_output) {
      groups.push_back({0, tree->first_output, 0, 1});
    }
    ++groups.back().n_trees;
    groups.back().depth = std::max(groups.back().depth, static_cast<std::uint32_t>(tree->depth()));
    n_nodes += tree->nodes.size();
  }
  for (ImplicitTreeGroup& group : groups) {
    group.first_slot = n_slots;
    n_slots += count_slots(group);
    n_steps += group.n_trees * group.depth;
  }
  if (n_slots > kMaxSlotsPerNode * n_nodes || n_features > kMaxFeaturesPerStep * n_steps) return {};

  forest.thresholds.assign(n_slots, std::numeric_limits<OrderKey<Real>>::max());
  for (auto& indices : forest.key_indices) indices.resize(n_slots);
  forest.leaf_values.assign(n_slots, -0.0);  // adding -0.0 changes no score
  auto tree = sorted_trees.begin();
  for (const ImplicitTreeGroup& group : groups) {
    for (std::size_t i = 0; i < group.n_trees; ++i, ++tree)
      write_subtree(forest, group, **tree, (*tree)->nodes[0], kImplicitTraversals + i);
  }
  return forest;
}

template struct ImplicitForest<float>;
template struct ImplicitForest<double>;

}  // namespace hornbeam
