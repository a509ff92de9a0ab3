#include "tree/driver/growth_loop.hpp"

#include <stdexcept>

#include "util/check.hpp"

namespace hornbeam {
namespace {

void split_nodes(GrowingTree& tree, const std::vector<NodeId>& batch, const GrowthContext& parts,
                 Executor& executor) {
  const std::size_t first_new = tree.size();
  std::size_t n_nodes = first_new;
  for (const NodeId id : batch) {
    tree[id].first_child = static_cast<NodeId>(n_nodes);
    n_nodes += tree[id].split.n_branches();
    require(n_nodes <= kMaxTreeNodes, "a tree would have over ", kMaxTreeNodes,
            " nodes; limit max_depth or raise min_samples_leaf");
  }
  tree.resize(n_nodes);
  parts.partition.apply_splits(tree, batch, executor);
  parts.partition.update_row_counts(tree, {first_new, n_nodes});
  std::vector<std::uint8_t> is_light;
  if (parts.find_nodes_below_min_hessian)
    is_light = parts.find_nodes_below_min_hessian({first_new, n_nodes});
  for (const NodeId id : batch) {
    GrowingNode& parent = tree[id];
    const Range children = parent.children();
    bool suits = true;
    for (std::size_t i = children.begin; i < children.end; ++i) {
      if (tree[i].n_rows == 0 && parts.min_samples_leaf == 0)
        throw std::logic_error("a split has an empty branch");
      tree[i].depth = parent.depth + 1;
      tree[i].key = parent.key[i - children.begin];
      suits &= tree[i].n_rows >= parts.min_samples_leaf &&
               (is_light.empty() || !is_light[i - first_new]);
    }
    if (!suits) parent.first_child = kRoot, ++parent.depth;
  }
}

}  // namespace

void grow_tree(GrowingTree& tree, GrowthContext parts, RandomKey key, Executor& executor) {
  tree.clear();
  tree.emplace_back();
  parts.partition.update_row_counts(tree, {kRoot, kRoot + 1});
  tree[kRoot].key = key;
  for (std::vector<NodeId> batch{kRoot}; !batch.empty();) {
    batch = parts.policy.select_next_batch(tree, parts.search.find_splits(tree, batch, executor));
    split_nodes(tree, batch, parts, executor);
  }
}

}  // namespace hornbeam
