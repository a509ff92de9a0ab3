#include "predict/engines/sparse/sparse_engine.hpp"

#include <numeric>

namespace hornbeam {
namespace {

/// Trees are applied in batches of about this many nodes, which fit in cache.
constexpr std::size_t kBatchNodes = 1 << 15;
/// The start node of a row that follows the root's zero path to its leaf.
constexpr std::uint32_t kNoExit = UINT32_MAX;

}  // namespace

SparseEngine::SparseEngine(TreeSpan trees, std::size_t n_columns, Executor& executor)
    : trees_(trees),
      n_columns_(static_cast<std::uint32_t>(n_columns)),
      paths_(trees.size()),
      column_offsets_(n_columns + 1) {
  parallel_for(executor, trees.size(), [&](std::size_t tree_index, std::size_t) {
    paths_[tree_index] = build_zero_paths(static_cast<std::uint32_t>(tree_index));
  });
  // A counting sort groups the splits of the roots' zero paths by column.
  for (const ZeroPaths& paths : paths_) {
    std::uint32_t i = 0;
    for (; paths.columns[i] != n_columns; ++i) ++column_offsets_[paths.columns[i]];
    zero_value_indices_.push_back(paths.nodes[i].target);
  }
  std::partial_sum(column_offsets_.begin(), column_offsets_.end(), column_offsets_.begin());
  root_path_splits_.resize(column_offsets_.back());
  for (const ZeroPaths& paths : paths_) {
    for (std::size_t i = 0; paths.columns[i] != n_columns; ++i)
      root_path_splits_[--column_offsets_[paths.columns[i]]] = paths.nodes[i];
  }
}

SparseEngine::ZeroPaths SparseEngine::build_zero_paths(std::uint32_t tree_index) const {
  const std::vector<Node>& nodes = trees_[tree_index].nodes;
  ZeroPaths paths;
  paths.columns.reserve(nodes.size());
  paths.nodes.reserve(nodes.size());
  const auto append_path = [&](const Node* node) {
    while (!node->is_leaf()) {
      const bool zero_goes_right = 0 > node->threshold;
      paths.columns.push_back(node->operand);
      paths.nodes.push_back({node->threshold, node->index + !zero_goes_right, zero_goes_right,
                             node->missing_left, tree_index});
      node = &nodes[node->index + zero_goes_right];
    }
    paths.columns.push_back(n_columns_);
    paths.nodes.push_back({0, node->operand, false, false, tree_index});
  };
  append_path(&nodes[0]);
  // Each `target` is an index into `nodes` until the path that starts there is appended.
  for (std::size_t i = 0; i < paths.columns.size(); ++i) {
    if (paths.columns[i] == n_columns_) continue;
    const Node* exit_child = &nodes[paths.nodes[i].target];
    paths.nodes[i].target = static_cast<std::uint32_t>(paths.columns.size());
    append_path(exit_child);
  }
  return paths;
}

void SparseEngine::find_start_nodes(const SparseRows& matrix, std::size_t row,
                                    std::uint32_t* start_nodes) const {
  std::fill_n(start_nodes, trees_.size(), kNoExit);
  for_each_nonzero(matrix, row, n_columns_, [&](std::size_t column, double value, std::size_t) {
    for (std::size_t i = column_offsets_[column]; i < column_offsets_[column + 1]; ++i) {
      const PathNode split = root_path_splits_[i];
      // Paths are stored in the order of their parents, so the first exit has the lowest target.
      // The mask turns any split that is not an exit into kNoExit without a branch.
      std::uint32_t& start_node = start_nodes[split.tree_index];
      start_node = std::min<std::uint32_t>(start_node, split.target | (split.is_exit(value) - 1u));
    }
  });
}

std::uint32_t SparseEngine::find_value_index(const ZeroPaths& paths, std::uint32_t node_index,
                                             const std::uint8_t* is_nonzero,
                                             const double* values) const {
  for (const std::uint32_t* columns = paths.columns.data();;) {
    while (!is_nonzero[columns[node_index]]) ++node_index;
    const PathNode& node = paths.nodes[node_index];
    if (columns[node_index] == n_columns_) return node.target;
    node_index = node.is_exit(values[columns[node_index]]) ? node.target : node_index + 1;
  }
}

void SparseEngine::add_scores(const TableView& features, ScoreMatrix scores,
                              PredictionContext& context,
                              const CancellationCheck& check_cancelled) const {
  const SparseRows& matrix = *features.sparse();
  const std::size_t n_rows = features.n_rows(), n_trees = trees_.size();
  auto* start_nodes = context.get_engine_scratch<std::uint32_t>(n_rows * n_trees);
  for (std::size_t row = 0; row < n_rows; ++row)
    find_start_nodes(matrix, row, start_nodes + row * n_trees);

  for (std::size_t first_tree = 0, end_tree = 0; first_tree < n_trees; first_tree = end_tree) {
    for (std::size_t n_nodes = 0; end_tree < n_trees && n_nodes < kBatchNodes; ++end_tree)
      n_nodes += trees_[end_tree].nodes.size();
    if (first_tree > 0) check_cancelled();
    for (std::size_t row = 0; row < n_rows; ++row) {
      context.scattered_row.load_row(matrix, row, n_columns_);
      const std::uint8_t* is_nonzero = context.scattered_row.is_nonzero();
      const double* values = context.scattered_row.values();
      for (std::size_t tree_index = first_tree; tree_index < end_tree; ++tree_index) {
        const Tree& tree = trees_[tree_index];
        const std::uint32_t start_node = start_nodes[row * n_trees + tree_index];
        const std::size_t value_index =
            start_node == kNoExit
                ? zero_value_indices_[tree_index]
                : find_value_index(paths_[tree_index], start_node, is_nonzero, values);
        double* row_scores = &scores.at(row, tree.first_output);
        row_scores[0] += tree.leaf_values[value_index * tree.n_outputs];
        for (std::size_t i = 1; i < tree.n_outputs; ++i)
          row_scores[i] += tree.leaf_values[value_index * tree.n_outputs + i];
      }
    }
  }
}

}  // namespace hornbeam
