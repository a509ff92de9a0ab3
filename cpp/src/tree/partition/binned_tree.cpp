#include "tree/partition/binned_tree.hpp"

#include <algorithm>

namespace hornbeam {
namespace {

/// The categories that take the default branch need not be stored.
void remove_default_branch_categories(CategoricalSplit& split) {
  std::size_t n_retained = 0;
  for (std::size_t i = 0; i < split.categories.size(); ++i) {
    split.categories[n_retained] = split.categories[i];
    split.branches[n_retained] = split.branches[i];
    n_retained += split.branches[i] != split.default_branch;
  }
  split.categories.resize(n_retained);
  split.categories.shrink_to_fit();
  split.branches.resize(n_retained);
  split.branches.shrink_to_fit();
}

}  // namespace

BinnedTree::BinnedTree(const GrowingTree& nodes) {
  std::vector<NodeId> queue{kRoot};
  queue.reserve(nodes.size());
  conditions.reserve(nodes.size());
  tree.nodes.reserve(nodes.size());
  for (std::size_t i = 0; i < queue.size(); ++i) {
    __builtin_prefetch(&nodes[queue[std::min(i + 8, queue.size() - 1)]].split);
    const GrowingNode& source = nodes[queue[i]];
    const Split& split = source.split;
    conditions.push_back(split.condition);
    Node& node = tree.nodes.emplace_back();
    node.index = static_cast<std::uint32_t>(source.is_internal ? queue.size() : leaves.size());
    if (!source.is_internal) {
      node.operand = node.index;
      leaves.push_back(queue[i]);
      continue;
    }
    node.threshold = split.threshold;
    node.gain = split.gain;
    if (split.categorical_split()) {
      node.type = NodeType::kCategorical;
      node.operand = static_cast<std::uint32_t>(tree.categorical_splits.size());
      tree.categorical_splits.push_back(*split.categorical_split());
    } else if (split.projection()) {
      node.type = NodeType::kOblique;
      node.operand = static_cast<std::uint32_t>(tree.projections.size());
      tree.projections.push_back(*split.projection());
    } else {
      node.type = NodeType::kThreshold;
      node.operand = split.condition.column;
    }
    for (NodeId branch = 0; branch < split.n_branches(); ++branch)
      queue.push_back(source.first_child + branch);
  }
  tree.nodes.shrink_to_fit();
}

void BinnedTree::propagate_covers() {
  for (std::size_t i = tree.nodes.size(); i-- > 0;) {
    Node& node = tree.nodes[i];
    if (node.is_leaf()) continue;
    const Node* children = &tree.nodes[node.index];
    std::uint8_t largest_branch = 0;
    node.cover = 0;
    for (std::uint8_t branch = 0; branch < tree.n_children(node); ++branch) {
      node.cover += children[branch].cover;
      largest_branch =
          children[branch].cover > children[largest_branch].cover ? branch : largest_branch;
    }
    const MissingSide missing = conditions[i].missing;
    if (node.type == NodeType::kCategorical) {
      CategoricalSplit& split = tree.categorical_splits[node.operand];
      if (missing == MissingSide::kUnseen) split.default_branch = largest_branch;
      remove_default_branch_categories(split);
    } else {
      node.missing_left =
          missing == MissingSide::kUnseen ? largest_branch == 0 : missing == MissingSide::kLeft;
    }
  }
}

void BinnedTree::set_default_missing_directions(const BinnedTable& table) {
  propagate_covers();
  for (std::size_t i = 0; i < tree.nodes.size(); ++i) {
    const Node& node = tree.nodes[i];
    const bool is_never_missing = node.type == NodeType::kThreshold &&
                                  table.columns().has_column(node.operand) &&
                                  !table.has_missing(node.operand);
    if (!is_never_missing)
      conditions[i].missing = node.missing_left ? MissingSide::kLeft : MissingSide::kRight;
  }
}

}  // namespace hornbeam
