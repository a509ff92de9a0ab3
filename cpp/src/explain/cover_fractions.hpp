// Converts the covers of a tree to probabilities: the fraction of the training weight that takes
// each branch, and the fraction that reaches each node.
#pragma once

#include <vector>

#include "hornbeam/model.hpp"

namespace hornbeam {

/// Returns each node's fraction of the total cover of its parent's children. The fractions of
/// siblings are equal if that total is 0.
inline std::vector<double> compute_cover_fractions(const Tree& tree) {
  std::vector<double> fractions(tree.nodes.size(), 1);
  for (const Node& node : tree.nodes) {
    const std::size_t n_children = tree.n_children(node);
    // Dividing by a power of two is exact, and prevents overflow in a sum of kMaxBranches covers.
    const auto get_cover = [&](std::size_t child) {
      return tree.nodes[node.index + child].cover / 256;
    };
    double total = 0;
    for (std::size_t child = 0; child < n_children; ++child) total += get_cover(child);
    for (std::size_t child = 0; child < n_children; ++child) {
      fractions[node.index + child] =
          total > 0 ? get_cover(child) / total : 1 / static_cast<double>(n_children);
    }
  }
  return fractions;
}

/// Returns the probability of reaching each node: the product of the `fractions` on its path.
inline std::vector<double> compute_node_probabilities(const Tree& tree,
                                                      std::vector<double> fractions) {
  for (std::size_t i = 0; i < tree.nodes.size(); ++i) {
    const Node& node = tree.nodes[i];
    for (std::size_t child = 0; child < tree.n_children(node); ++child)
      fractions[node.index + child] *= fractions[i];
  }
  return fractions;
}

}  // namespace hornbeam
