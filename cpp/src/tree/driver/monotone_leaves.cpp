#include "tree/driver/monotone_leaves.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/conditions.hpp"

namespace hornbeam {
namespace {

/// A branch that a row takes at a node.
struct Turn {
  std::uint32_t node, branch;
};

struct Violation {
  double size;
  std::uint32_t low_leaf, high_leaf;
};

bool share_a_category(const CategoricalSplit& a, std::uint32_t of_a, const CategoricalSplit& b,
                      std::uint32_t of_b) {
  const auto takes_both = [&](std::uint32_t category) {
    return find_branch(a, category) == of_a && find_branch(b, category) == of_b;
  };
  return (a.default_branch == of_a && b.default_branch == of_b) ||
         std::any_of(a.categories.begin(), a.categories.end(), takes_both) ||
         std::any_of(b.categories.begin(), b.categories.end(), takes_both);
}

/// False only if no row can take both turns.
bool agree(const Tree& tree, Turn first, Turn second) {
  const Node &a = tree.nodes[first.node], &b = tree.nodes[second.node];
  if (a.type != b.type) return true;
  if (a.type == NodeType::kCategorical) {
    const CategoricalSplit &of_a = tree.categorical_splits[a.operand],
                           &of_b = tree.categorical_splits[b.operand];
    return of_a.column != of_b.column || share_a_category(of_a, first.branch, of_b, second.branch);
  }
  if (first.branch == second.branch) return true;
  const bool read_the_same = a.type == NodeType::kThreshold
                                 ? a.operand == b.operand
                                 : tree.projections[a.operand] == tree.projections[b.operand];
  const Node &left = first.branch == 0 ? a : b, &right = first.branch == 0 ? b : a;
  return !read_the_same || right.threshold < left.threshold ||
         (left.missing_left && !right.missing_left);
}

class ViolationFinder {
 public:
  ViolationFinder(const Tree& tree, const std::vector<std::int8_t>& directions)
      : tree_(tree),
        directions_(directions),
        turn_to_(tree.nodes.size()),
        lowest_(turn_to_.size()) {
    for (std::uint32_t i = 0; i < tree.nodes.size(); ++i) {
      for (std::uint32_t branch = 0; branch < tree.n_children(tree.nodes[i]); ++branch)
        turn_to_[tree.nodes[i].index + branch] = {i, branch};
    }
  }

  /// For each leaf and each constrained condition above it, the worst.
  std::vector<Violation> find(const std::vector<double>& values, Executor& executor) {
    const std::vector<Node>& nodes = tree_.nodes;
    for (std::size_t i = nodes.size(); i-- > 0;) {
      const double* children = &lowest_[nodes[i].index];
      lowest_[i] = nodes[i].is_leaf()
                       ? values[nodes[i].index]
                       : *std::min_element(children, children + tree_.n_children(nodes[i]));
    }
    std::vector<Violation> violations;
    for (std::uint32_t i = 0; i < nodes.size(); ++i) {
      if (!nodes[i].is_leaf()) continue;
      if (nodes[i].index % 256 == 0) executor.check_cancelled(0);
      path_.clear();
      for (std::uint32_t at = i; at != 0; at = turn_to_[at].node) path_.push_back(turn_to_[at]);
      for (const Turn turn : path_) {
        const Node& node = nodes[turn.node];
        // An infinite threshold parts present values from missing ones, which have no order.
        if (node.type != NodeType::kThreshold || node.threshold == HUGE_VAL) continue;
        if (node.operand >= directions_.size() ||
            directions_[node.operand] != (turn.branch == 0 ? 1 : -1))
          continue;
        const std::uint32_t worst = lowest_reachable(node.index + 1 - turn.branch, node.operand, i);
        if (worst != i)
          violations.push_back({lowest_[i] - lowest_[worst], nodes[i].index, nodes[worst].index});
      }
    }
    return violations;
  }

 private:
  /// The lowest leaf under `top` that a row of the path can reach as `feature` varies, if it is
  /// lower than `best`.
  std::uint32_t lowest_reachable(std::uint32_t top, std::uint32_t feature, std::uint32_t best) {
    for (waiting_.assign(1, top); !waiting_.empty();) {
      const std::uint32_t at = waiting_.back();
      waiting_.pop_back();
      if (lowest_[at] >= lowest_[best] || !is_open(turn_to_[at], feature)) continue;
      const Node& node = tree_.nodes[at];
      if (node.is_leaf()) best = at;
      for (std::uint32_t i = 0; i < tree_.n_children(node); ++i) waiting_.push_back(node.index + i);
    }
    return best;
  }

  bool is_open(Turn turn, std::uint32_t feature) const {
    const Node& node = tree_.nodes[turn.node];
    return (node.type == NodeType::kThreshold && node.operand == feature) ||
           std::all_of(path_.begin(), path_.end(),
                       [&](Turn own) { return agree(tree_, own, turn); });
  }

  const Tree& tree_;
  const std::vector<std::int8_t>& directions_;
  std::vector<Turn> turn_to_;   // by node
  std::vector<double> lowest_;  // by node: of the leaves under it
  std::vector<Turn> path_;
  std::vector<std::uint32_t> waiting_;
};

}  // namespace

void enforce_monotone_constraints(const Tree& tree, const std::vector<std::int8_t>& directions,
                                  std::vector<double> weights, std::vector<double>& values,
                                  Executor& executor) {
  std::vector<std::uint32_t> heads(values.size());  // lead to the leaf that stands for a pool
  std::iota(heads.begin(), heads.end(), 0);
  const auto head_of = [&](std::uint32_t leaf) {
    while (heads[leaf] != leaf) leaf = heads[leaf] = heads[heads[leaf]];
    return leaf;
  };
  ViolationFinder finder(tree, directions);
  for (std::vector<Violation> found; !(found = finder.find(values, executor)).empty();) {
    std::stable_sort(found.begin(), found.end(), [](auto& a, auto& b) { return a.size > b.size; });
    for (const Violation& violation : found) {
      const std::uint32_t low = head_of(violation.low_leaf), high = head_of(violation.high_leaf);
      if (values[low] <= values[high]) continue;
      weights[low] += weights[high];
      values[low] += (values[high] - values[low]) * (weights[high] / weights[low]);
      heads[high] = low;
    }
    for (std::uint32_t leaf = 0; leaf < values.size(); ++leaf) values[leaf] = values[head_of(leaf)];
  }
}

}  // namespace hornbeam
