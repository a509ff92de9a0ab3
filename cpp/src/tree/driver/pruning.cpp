#include "tree/driver/pruning.hpp"

#include <algorithm>
#include <queue>

namespace hornbeam {

void prune_by_cost_complexity(GrowingTree& tree, double leaf_cost) {
  // So that an alpha from the pruning path cuts its link, whichever way the sums were rounded.
  leaf_cost *= 1 + 1e-10;
  std::vector<double> profits(tree.size());
  for (std::size_t id = tree.size(); id-- > 0;) {
    GrowingNode& node = tree[id];
    if (!node.is_internal) continue;
    const Range children = node.children();
    double profit = node.split.gain - leaf_cost * static_cast<double>(children.size() - 1);
    for (std::size_t child = children.begin; child < children.end; ++child)
      profit += profits[child];
    node.is_internal = profit > 0;
    profits[id] = std::max(profit, 0.0);
  }
}

/// A link is cut with whatever below it is stronger than it is. Those are gathered from the bottom
/// up in heaps, the smaller poured into the larger, which takes O(n log^2 n) at any depth.
PruningPath compute_pruning_path(const Tree& tree, double root_impurity) {
  struct Subtree {
    double gain = 0;
    double n_leaves = 0;  // that cutting it removes

    double alpha() const { return gain / n_leaves; }
    bool operator<(const Subtree& other) const { return alpha() < other.alpha(); }
  };
  std::vector<std::priority_queue<Subtree>> heaps(tree.nodes.size());
  for (std::size_t i = tree.nodes.size(); i-- > 0;) {
    const Node& node = tree.nodes[i];
    if (node.is_leaf()) continue;
    const std::size_t n_children = tree.n_children(node);
    std::priority_queue<Subtree>& below = heaps[i];
    for (std::size_t child = node.index; child < node.index + n_children; ++child) {
      std::priority_queue<Subtree> poured = std::move(heaps[child]);
      if (poured.size() > below.size()) poured.swap(below);
      for (; !poured.empty(); poured.pop()) below.push(poured.top());
    }
    Subtree link{node.gain, static_cast<double>(n_children - 1)};
    for (; !below.empty() && !(below.top() < link); below.pop()) {
      link = {link.gain + below.top().gain, link.n_leaves + below.top().n_leaves};
    }
    below.push(link);
  }

  const double weight = tree.nodes[0].cover;
  PruningPath path{{}, {root_impurity / weight}};
  for (std::priority_queue<Subtree>& all = heaps[0]; !all.empty(); all.pop()) {
    path.alphas.push_back(all.top().alpha() / weight);
    path.impurities.push_back(std::max(path.impurities.back() - all.top().gain / weight, 0.0));
  }
  path.alphas.push_back(0);
  std::reverse(path.alphas.begin(), path.alphas.end());
  std::reverse(path.impurities.begin(), path.impurities.end());
  return path;
}

}  // namespace hornbeam
