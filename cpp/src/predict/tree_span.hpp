// A non-owning view of consecutive trees, such as those of some boosting rounds of a model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "hornbeam/model.hpp"

namespace hornbeam {

struct TreeSpan {
  const Tree* first;
  const Tree* last;

  const Tree* begin() const { return first; }
  const Tree* end() const { return last; }
  std::size_t size() const { return static_cast<std::size_t>(last - first); }
  const Tree& operator[](std::size_t index) const { return first[index]; }
};

inline TreeSpan make_tree_span(const std::vector<Tree>& trees) {
  return {trees.data(), trees.data() + trees.size()};
}

inline TreeSpan get_all_trees(const Model& model) { return make_tree_span(model.trees); }

inline std::size_t count_nodes(TreeSpan trees) {
  std::size_t n_nodes = 0;
  for (const Tree& tree : trees) n_nodes += tree.nodes.size();
  return n_nodes;
}

inline bool has_only_thresholds(const Tree& tree) {
  return tree.categorical_splits.empty() && tree.projections.empty();
}

inline bool has_same_outputs(const Tree& first, const Tree& second) {
  return first.first_output == second.first_output && first.n_outputs == second.n_outputs;
}

/// Groups the trees by output. If the output ranges of two trees can overlap partially, it keeps
/// the model's order, because grouping would change the order of floating-point additions.
inline std::vector<const Tree*> sort_trees_by_output(TreeSpan trees) {
  std::vector<const Tree*> sorted_trees;
  bool can_reorder = true;
  for (const Tree& tree : trees) {
    sorted_trees.push_back(&tree);
    can_reorder &= tree.n_outputs == trees[0].n_outputs && tree.first_output % tree.n_outputs == 0;
  }
  if (can_reorder) {
    std::stable_sort(sorted_trees.begin(), sorted_trees.end(), [](const Tree* a, const Tree* b) {
      return a->first_output < b->first_output;
    });
  }
  return sorted_trees;
}

}  // namespace hornbeam
