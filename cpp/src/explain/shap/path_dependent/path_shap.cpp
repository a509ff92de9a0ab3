#include "explain/shap/path_dependent/path_shap.hpp"

#include <cstring>

#include "model/conditions.hpp"
#include "util/key_index.hpp"

namespace hornbeam {
namespace {

/// The maximum number of doubles in all contribution tables together.
constexpr std::size_t kMaxTableValues = 32 << 20;

/// Adds every pair of distinct players that occur on a common path, and each node's partners.
void add_interaction_pairs(const BinarizedTree& tree, TreePlayerPairs& result) {
  std::vector<std::uint64_t> keys;  // One per partner: the two players, packed.
  std::vector<std::uint32_t> path(tree.n_levels), path_players, last_depths(tree.players.size());
  const auto enter_node = [&](std::uint32_t index) {
    const BinaryNode& node = tree.nodes[index];
    result.partner_offsets.push_back(result.partners.size());
    for (const std::uint32_t other : path_players) {
      if (other == node.player) continue;
      result.partners.push_back({last_depths[other], 0});
      keys.push_back(
          pack_category_pair(std::max(other, node.player), std::min(other, node.player)));
    }
    if (node.previous_edge == BinaryNode::kNone) path_players.push_back(node.player);
    last_depths[node.player] = node.depth;
  };
  traverse_depth_first(tree, path.data(), enter_node, [&](std::uint32_t index) {
    const BinaryNode& node = tree.nodes[index];
    if (node.previous_edge == BinaryNode::kNone) return path_players.pop_back();
    last_depths[node.player] = tree.nodes[node.previous_edge / 2].depth;
  });
  result.partner_offsets.push_back(result.partners.size());

  KeyIndex<std::uint64_t> distinct_keys;
  std::vector<std::uint32_t> key_ids(keys.size());  // They start at 1.
  distinct_keys.insert(keys.data(), keys.size(), key_ids.data());
  for (std::size_t i = 0; i < keys.size(); ++i)
    result.partners[i].pair_index =
        static_cast<std::uint32_t>(tree.players.size() + key_ids[i] - 1);
  for (const std::uint64_t key : distinct_keys.keys())
    result.pairs.push_back({tree.players[key >> 32], tree.players[key & UINT32_MAX]});
}

/// Returns whether two nodes send every non-missing value to the same side.
bool have_same_condition(const BinarizedTree& tree, const BinaryNode& a, const BinaryNode& b) {
  if (a.type != b.type || a.player != b.player) return false;
  // The bytes of `threshold` are also those of `right_categories`.
  if (a.type != BinarySplitType::kCategorySet)
    return a.operand == b.operand && std::memcmp(&a.threshold, &b.threshold, sizeof(double)) == 0;
  const CategoricalSplit& a_split = tree.source->categorical_splits[a.operand];
  const CategoricalSplit& b_split = tree.source->categorical_splits[b.operand];
  return a.first_right_branch == b.first_right_branch &&
         a_split.default_branch == b_split.default_branch &&
         a_split.categories == b_split.categories && a_split.branches == b_split.branches;
}

/// Returns a table that lists the conditions of `tree` but has no contributions yet. The table is
/// empty if there are too many patterns for `n_rows` rows to amortize it.
ContributionTable list_distinct_conditions(const BinarizedTree& tree, std::size_t n_rows) {
  ContributionTable table;
  std::uint32_t conflict_mask = 0;  // One bit per condition.
  for (std::uint32_t index = 0; index < tree.nodes.size(); ++index) {
    const BinaryNode& node = tree.nodes[index];
    std::uint8_t condition = 0;
    while (condition < table.first_nodes.size() &&
           !have_same_condition(tree, node, tree.nodes[table.first_nodes[condition]]))
      ++condition;
    const std::size_t min_patterns = std::max(kRowsPerMask, std::size_t{2} << condition);
    if (condition == ContributionTable::kMaxConditions || 2 * min_patterns > n_rows) return {};
    if (condition == table.first_nodes.size()) table.first_nodes.push_back(index);
    table.condition_indices.push_back(condition);
    if (node.missing_left != tree.nodes[table.first_nodes[condition]].missing_left &&
        !(conflict_mask >> condition & 1)) {
      table.missing_direction_conflicts.push_back(index);
      conflict_mask |= 1u << condition;
    }
  }
  return table;
}

}  // namespace

PathShap::PathShap(const ShapModel& model, bool has_interactions, std::size_t n_rows,
                   Executor& executor)
    : model_(model), tree_pairs_(model.trees.size()), tables_(model.trees.size()) {
  parallel_for(executor, model.trees.size(), [&](std::size_t i, std::size_t) {
    tree_pairs_[i].pairs = list_diagonal_pairs(model.trees[i]);
    if (has_interactions) add_interaction_pairs(model.trees[i], tree_pairs_[i]);
    tables_[i] = list_distinct_conditions(model.trees[i], n_rows);
  });
  std::vector<std::size_t> tabulated_trees;
  for (std::size_t i = 0, n_table_values = 0; i < model.trees.size(); ++i) {
    max_values_per_row_ = std::max(max_values_per_row_, count_values_per_row(i));
    if (tables_[i].first_nodes.empty()) continue;
    n_table_values += count_values_per_row(i) << tables_[i].first_nodes.size();
    if (n_table_values <= kMaxTableValues) tabulated_trees.push_back(i);
  }
  std::vector<ShapScratch> scratches(executor.n_workers());
  parallel_for(executor, tabulated_trees.size(), [&](std::size_t i, std::size_t worker) {
    fill_table(tabulated_trees[i], scratches[worker]);
  });
}

void PathShap::reserve_scratch(std::size_t tree_index, std::size_t stride,
                               ShapScratch& scratch) const {
  ensure_size(scratch.edge_masks, 2 * model_.trees[tree_index].nodes.size());
  ensure_size(scratch.contributions, count_values_per_row(tree_index) * stride);
}

// Runs the quadrature kernel on synthetic rows, one for each pattern.
void PathShap::fill_table(std::size_t tree_index, ShapScratch& scratch) {
  ContributionTable& table = tables_[tree_index];
  const std::size_t n_values = count_values_per_row(tree_index);
  const std::size_t n_patterns = std::size_t{1} << table.first_nodes.size();
  const std::size_t n_rows = std::min(n_patterns, kRowsPerMask);
  const std::size_t stride = std::max(n_rows, FeatureArrays::kPadding);
  reserve_scratch(tree_index, stride, scratch);
  table.contributions.resize(n_values * n_patterns);
  for (std::size_t first_pattern = 0; first_pattern < n_patterns; first_pattern += n_rows) {
    std::uint64_t right_masks[ContributionTable::kMaxConditions] = {};
    for (std::size_t condition = 0; condition < table.first_nodes.size(); ++condition) {
      for (std::uint64_t row = 0; row < n_rows; ++row)
        right_masks[condition] |= ((first_pattern + row) >> condition & 1) << row;
    }
    for (std::size_t i = 0; i < table.condition_indices.size(); ++i)
      scratch.edge_masks[2 * i + 1] = right_masks[table.condition_indices[i]];
    kernels_.integrate_paths(model_.trees[tree_index], tree_pairs_[tree_index], stride, scratch);
    for (std::size_t i = 0; i < n_values; ++i) {
      std::copy_n(&scratch.contributions[i * stride], n_rows,
                  &table.contributions[i * n_patterns + first_pattern]);
    }
  }
}

void PathShap::add_contributions(const ShapBlock& block, ShapScratch& scratch,
                                 AttributionAccumulator& accumulator,
                                 const CancellationCheck& check_cancelled) const {
  for (std::size_t i = 0; i < tree_pairs_.size(); ++i) {
    const BinarizedTree& tree = model_.trees[i];
    if (tree.nodes.empty()) continue;
    if (tree.nodes.size() > 1000 || i % 64 == 63) check_cancelled();
    reserve_scratch(i, block.stride(), scratch);
    if (tables_[i].contributions.empty() ||
        !kernels_.look_up_contributions(tree, tables_[i], block, scratch.contributions.data())) {
      kernels_.evaluate_splits(tree, block, scratch.edge_masks.data());
      kernels_.integrate_paths(tree, tree_pairs_[i], block.stride(), scratch);
    }
    accumulator.add_tree(*tree.source, tree_pairs_[i].pairs, scratch.contributions.data());
  }
}

}  // namespace hornbeam
