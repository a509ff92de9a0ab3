#include "predict/engines/quantized/quantized_forest.hpp"

#include <algorithm>
#include <numeric>

#include "predict/engines/leaf_lookup_table.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kStateBits = 8;
constexpr std::size_t kMaxStates = 1 << kStateBits;

using NodeIndices = std::vector<std::uint32_t>;

RepeatedByte repeat_byte(std::size_t byte) { return static_cast<RepeatedByte>(byte) * 0x01010101u; }

/// The top consists of the first `n_nodes` nodes of a tree, which are its levels up to `depth`.
struct TopChoice {
  TopLayout layout;
  std::size_t depth;
  std::size_t n_nodes;
  std::size_t cost;  ///< Estimated operations per SIMD vector of rows, including the tail.
};

struct TreeShape {
  std::vector<Range> levels{{0, 1}};
  /// By level: the expected number of splits that a row passes from there on, estimated from
  /// covers.
  std::vector<double> remaining_depths;

  explicit TreeShape(const std::vector<Node>& nodes) {
    for (Range level = levels[0]; level.size() > 0; levels.push_back(level)) {
      std::size_t n_splits = 0;
      double cover = 0;
      for (std::size_t i = level.begin; i < level.end; ++i) {
        n_splits += !nodes[i].is_leaf();
        cover += !nodes[i].is_leaf() * nodes[i].cover;
      }
      remaining_depths.push_back(cover < nodes[0].cover ? cover / nodes[0].cover : n_splits > 0);
      level = {level.end, level.end + 2 * n_splits};
    }
    levels.pop_back();
    std::partial_sum(remaining_depths.rbegin(), remaining_depths.rend(), remaining_depths.rbegin());
  }
};

TopChoice choose_top(const TreeShape& shape, std::size_t n_bin_columns, bool can_use_levels) {
  constexpr std::size_t kSubtreeCost = 10, kTailLevelCost = 300, kTailFixedCost = 500;
  constexpr std::size_t kLevelFixedCost = 16, kNodeGroupCost = 5, kFourColumnsCost = 7;
  const std::vector<Range>& levels = shape.levels;
  TopChoice best{{}, 0, 0, SIZE_MAX};
  std::size_t subtrees_cost = 0, levels_cost = 0;
  for (std::size_t depth = 0; depth < levels.size() && levels[depth].end < 2 * kMaxStates;
       ++depth) {
    const auto update_best = [&](TopLayout layout, std::size_t cost) {
      if (depth + 1 < levels.size()) {
        cost += kTailFixedCost +
                static_cast<std::size_t>(shape.remaining_depths[depth] * kTailLevelCost);
      }
      if (cost < best.cost) best = {layout, depth, levels[depth].end, cost};
    };
    const std::size_t n_parents = levels[depth].size() / 2;
    if (depth % 2 == 1) subtrees_cost += n_parents * kSubtreeCost;
    update_best(TopLayout::kSubtrees, subtrees_cost);
    if (!can_use_levels || depth == 0 || depth > kStateBits) continue;
    levels_cost += kLevelFixedCost +
                   kNodeGroupCost * ceil_divide(std::size_t{1} << (depth - 1), 16) +
                   kFourColumnsCost * ceil_divide(std::min(n_parents, n_bin_columns), 4);
    update_best(TopLayout::kLevels, levels_cost);
  }
  return best;
}

class ForestCompiler {
 public:
  explicit ForestCompiler(const ThresholdIndex& index) : index_(index) {
    forest.bin_columns = index.make_bin_columns();
  }

  void append_tree(const Tree& tree, TopChoice top) {
    const TreePlan fallback_plan = append_traversal_plan(tree, top);
    forest.trees.push_back(
        {&tree, append_lookup_plan(tree).value_or(fallback_plan), fallback_plan, {}});
  }

  void build_tail_nodes(QuantizedTree& tree) const {
    if (tree.fallback_plan.tail != TailLayout::kNodes) return;
    tree.tail_nodes.reserve(tree.source->nodes.size());
    for (const Node& node : tree.source->nodes) {
      const BinSplit split = index_.quantize_split(node);
      tree.tail_nodes.push_back({make_condition(split).column_offset,
                                 node.is_leaf() ? kRemoveBit | node.operand << 8 | 128
                                                : (node.index << 8) + 255 - split.max_left_bin});
    }
  }

  QuantizedForest release_forest() && {
    leaf_values_.resize(leaf_values_.size() + kMaxRegisterValues);
    forest.leaf_values = Buffer<double>(leaf_values_.size());
    std::copy(leaf_values_.begin(), leaf_values_.end(), forest.leaf_values.data());
    return std::move(forest);
  }

  QuantizedForest forest;

 private:
  QuantizedCondition make_condition(BinSplit split) const {
    const std::size_t copy_offset = split.missing_left ? 0 : forest.second_copy_offset();
    return {static_cast<std::uint32_t>(copy_offset + split.bin_column * kBlockRows),
            repeat_byte(static_cast<std::uint8_t>(split.max_left_bin))};
  }

  QuantizedCondition make_condition(const Node& node) const {
    return make_condition(index_.quantize_split(node));
  }

  void append_leaf_values(const Tree& tree, const NodeIndices& leaves, TreePlan& plan) {
    const std::size_t stride = pad_output_count(tree.n_outputs);
    plan.first_value = leaf_values_.size();
    plan.n_leaves = leaves.size();
    leaf_values_.resize(leaf_values_.size() + ceil_divide(leaves.size() * stride, 8) * 8, -0.0);
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      std::copy_n(tree.get_leaf_values(tree.nodes[leaves[i]]), tree.n_outputs,
                  &leaf_values_[plan.first_value + i * stride]);
    }
  }

  /// Compiles the first `n_nodes` nodes. Returns the node that each final state represents.
  NodeIndices append_subtrees(const std::vector<Node>& nodes, std::size_t n_nodes) {
    const auto is_top_leaf = [&](std::size_t i) {
      return nodes[i].is_leaf() || nodes[i].index >= n_nodes;
    };
    std::vector<std::size_t> leaf_counts(n_nodes, 1), states(n_nodes, 0);
    for (std::size_t i = n_nodes; i-- > 0;) {
      if (!is_top_leaf(i))
        leaf_counts[i] = leaf_counts[nodes[i].index] + leaf_counts[nodes[i].index + 1];
    }
    const auto get_increment = [&](std::size_t i) {
      return repeat_byte(is_top_leaf(i) ? 0 : leaf_counts[nodes[i].index]);
    };
    NodeIndices top_leaves(leaf_counts[0]);
    std::vector<bool> is_second_level(n_nodes, false);
    for (std::uint32_t i = 0; i < n_nodes; ++i) {
      if (is_top_leaf(i)) {
        top_leaves[states[i]] = i;
        continue;
      }
      const std::size_t left = nodes[i].index, right = left + 1;
      states[left] = states[i];
      states[right] = states[i] + leaf_counts[left];
      if (is_second_level[i]) continue;
      is_second_level[left] = is_second_level[right] = true;
      forest.subtrees.push_back({make_condition(nodes[i]), make_condition(nodes[left]),
                                 make_condition(nodes[right]), repeat_byte(states[i]),
                                 get_increment(left), get_increment(i), get_increment(right)});
    }
    return top_leaves;
  }

  void append_level(const std::vector<Node>& nodes, const NodeIndices& level) {
    std::vector<std::uint32_t> offsets;
    std::vector<LevelNodeGroup> groups(ceil_divide(level.size(), 16));
    for (std::size_t i = 0; i < level.size(); ++i) {
      if (nodes[level[i]].is_leaf()) continue;  // any split works, as both children are this leaf
      const BinSplit split = index_.quantize_split(nodes[level[i]]);
      const auto offset = static_cast<std::uint32_t>(split.bin_column * kBlockRows);
      const auto column = std::find(offsets.begin(), offsets.end(), offset) - offsets.begin();
      if (static_cast<std::size_t>(column) == offsets.size()) offsets.push_back(offset);
      groups[i / 16].columns[i % 16] = static_cast<std::int8_t>(column - !split.missing_left * 128);
      groups[i / 16].max_left_bins[i % 16] = split.max_left_bin;
    }
    for (std::size_t i = level.size(); i-- > 16;) {
      groups[i / 16].columns[i % 16] ^= groups[i / 16 - 1].columns[i % 16];
      groups[i / 16].max_left_bins[i % 16] ^= groups[i / 16 - 1].max_left_bins[i % 16];
    }
    offsets.resize(4 * ceil_divide(offsets.size(), 4));
    const auto get_size = [](const auto& list) { return static_cast<std::uint32_t>(list.size()); };
    std::vector<std::uint32_t>& all_offsets = forest.level_column_offsets;
    forest.levels.push_back({get_size(forest.level_groups), get_size(groups), get_size(all_offsets),
                             get_size(offsets)});
    forest.level_groups.insert(forest.level_groups.end(), groups.begin(), groups.end());
    all_offsets.insert(all_offsets.end(), offsets.begin(), offsets.end());
  }

  /// Compiles the first `depth` levels. Returns the node that each final state represents.
  NodeIndices append_levels(const std::vector<Node>& nodes, std::size_t depth) {
    NodeIndices level{0};
    while (depth-- > 0) {
      append_level(nodes, level);
      NodeIndices next_level;
      for (const std::uint32_t i : level) {
        for (std::uint32_t side = 0; side < 2; ++side)
          next_level.push_back(nodes[i].is_leaf() ? i : nodes[i].index + side);
      }
      level = std::move(next_level);
    }
    return level;
  }

  TreePlan append_traversal_plan(const Tree& tree, TopChoice top) {
    const bool uses_levels = top.layout == TopLayout::kLevels;
    const auto count_steps = [&] {
      return uses_levels ? forest.levels.size() : forest.subtrees.size();
    };
    TreePlan plan{top.layout, TailLayout::kNone, {count_steps(), 0}};
    const NodeIndices top_leaves = uses_levels ? append_levels(tree.nodes, top.depth)
                                               : append_subtrees(tree.nodes, top.n_nodes);
    plan.top_steps.end = count_steps();
    if (top.n_nodes == tree.nodes.size()) {
      append_leaf_values(tree, top_leaves, plan);
    } else {
      plan.tail = TailLayout::kNodes;
      plan.first_tail_root = forest.tail_roots.size();
      for (const std::uint32_t i : top_leaves) forest.tail_roots.push_back(i << 8);
    }
    return plan;
  }

  std::optional<TreePlan> append_lookup_plan(const Tree& tree) {
    const std::optional<LeafLookupTable> table = build_leaf_lookup_table(tree);
    if (!table) return {};
    for (const std::uint32_t i : table->missing_direction_conflicts)
      forest.bin_columns[index_.quantize_split(tree.nodes[i]).bin_column].has_missing_conflict =
          true;
    std::vector<QuantizedCondition>& conditions = forest.table_conditions;
    const std::size_t n_top_conditions = std::min(table->condition_nodes.size(), kStateBits);
    const std::size_t n_tail_conditions = table->condition_nodes.size() - n_top_conditions;
    TreePlan plan{TopLayout::kLookupTable,
                  n_tail_conditions ? TailLayout::kLookupTable : TailLayout::kNone,
                  {conditions.size(), conditions.size() + n_top_conditions},
                  n_tail_conditions};
    for (const std::uint32_t i : table->condition_nodes)
      conditions.push_back(make_condition(tree.nodes[i]));
    append_leaf_values(tree, table->leaves, plan);
    return plan;
  }

  const ThresholdIndex& index_;
  std::vector<double> leaf_values_;
};

/// Compares the estimated costs of one row, in units of one step of the implicit engine.
bool exceeds_implicit_cost(const QuantizedForest& forest, const std::vector<TopChoice>& tops,
                           std::size_t binning_cost, std::size_t n_features,
                           std::size_t vector_size) {
  constexpr double kBinColumnCost = 1.5, kOperationCost = 0.2, kOrderKeyCost = 0.7;
  constexpr std::size_t kCachedDepth = 8, kUncachedStepCost = 4;
  std::size_t n_operations = 0, n_steps = 0;
  for (std::size_t i = 0; i < tops.size(); ++i) {
    const QuantizedTree& tree = forest.trees[i];
    if (tree.fastest_plan.top != TopLayout::kLookupTable) n_operations += tops[i].cost;
    const std::size_t depth = tree.source->depth();
    n_steps += depth + kUncachedStepCost * (std::max(depth, kCachedDepth) - kCachedDepth);
  }
  return kBinColumnCost * binning_cost + kOperationCost * n_operations / vector_size >
         n_steps + kOrderKeyCost * n_features;
}

}  // namespace

std::optional<QuantizedForest> QuantizedForest::compile(TreeSpan trees, std::size_t n_features,
                                                        ByteVectorInfo vector_info,
                                                        Executor& executor) {
  // These limits ensure that the fields of a TailNode do not overflow.
  constexpr std::size_t kMaxNodes = 1 << 22, kMaxBinColumns = 1 << 22;
  // The binning cost counts bin columns, and one more for every kThresholdsPerColumn thresholds. It
  // is amortized up to a fixed allowance, plus an allowance for each split that a row passes.
  constexpr double kFixedAllowance = 32, kAllowancePerSplit = 2.5;
  constexpr std::size_t kThresholdsPerColumn = 80;
  const auto is_too_large = [](const Tree& tree) { return tree.nodes.size() > kMaxNodes; };
  if (std::any_of(trees.begin(), trees.end(), is_too_large)) return {};

  const ThresholdIndex index(trees, executor);
  const std::vector<const Tree*> sorted_trees = sort_trees_by_output(trees);
  std::vector<TopChoice> tops(trees.size());
  std::vector<double> mean_depths(trees.size());
  parallel_for(executor, trees.size(), [&](std::size_t i, std::size_t) {
    const TreeShape shape(sorted_trees[i]->nodes);
    tops[i] = choose_top(shape, index.n_bin_columns(), vector_info.has_shuffle);
    mean_depths[i] = shape.remaining_depths[0];
  });
  const double total_depth = std::accumulate(mean_depths.begin(), mean_depths.end(), 0.0);
  const std::size_t binning_cost =
      index.n_bin_columns() + index.n_thresholds() / kThresholdsPerColumn;
  if (index.n_bin_columns() > kMaxBinColumns ||
      static_cast<double>(binning_cost) > kFixedAllowance + kAllowancePerSplit * total_depth)
    return {};

  ForestCompiler compiler(index);
  for (std::size_t i = 0; i < trees.size(); ++i) {
    executor.check_cancelled(0);
    compiler.append_tree(*sorted_trees[i], tops[i]);
  }
  parallel_for(executor, trees.size(), [&](std::size_t i, std::size_t) {
    compiler.build_tail_nodes(compiler.forest.trees[i]);
  });
  compiler.forest.is_slower_than_implicit =
      exceeds_implicit_cost(compiler.forest, tops, binning_cost, n_features, vector_info.size);
  return std::move(compiler).release_forest();
}

}  // namespace hornbeam
