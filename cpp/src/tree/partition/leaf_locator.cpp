#include "tree/partition/leaf_locator.hpp"

#include <numeric>
#include <unordered_set>

#include "predict/leaf_finder.hpp"
#include "tree/partition/leaf_assignment.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kRowsPerTask = 8192;

/// Returns true if every split is binary and reads one of `columns`.
bool can_route_by_bins(const BinnedTree& binned_tree, const BinnedColumns& columns) {
  const Tree& tree = binned_tree.tree;
  if (!tree.projections.empty()) return false;
  for (std::size_t i = 0; i < tree.nodes.size(); ++i) {
    const std::size_t n_children = tree.n_children(tree.nodes[i]);
    if (n_children > 2 ||
        (n_children == 2 && !columns.has_column(binned_tree.conditions[i].column)))
      return false;
  }
  return true;
}

void assign_leaves_vectorized(const BinnedTree& binned_tree, const BinnedColumns& columns,
                              std::size_t n_rows, std::uint32_t* leaf_indices, Executor& executor) {
  const std::vector<Node>& nodes = binned_tree.tree.nodes;
  std::vector<std::uint8_t> leftmost_leaves(nodes.size());
  for (std::size_t i = nodes.size(); i-- > 0;) {
    leftmost_leaves[i] = nodes[i].is_leaf() ? static_cast<std::uint8_t>(nodes[i].index)
                                            : leftmost_leaves[nodes[i].index];
  }
  std::vector<LeafAssignmentStep> steps;
  std::unordered_set<std::uint32_t> seen_columns;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    if (node.is_leaf()) continue;
    const auto last_left_bin = static_cast<std::uint8_t>(binned_tree.conditions[i].last_left_bin);
    const BinThreshold<std::uint8_t> threshold(last_left_bin, node.missing_left);
    steps.push_back({columns[node.operand], threshold, leftmost_leaves[i],
                     leftmost_leaves[node.index + 1], seen_columns.insert(node.operand).second});
  }
  parallel_for_blocks(executor, n_rows, kRowsPerTask, [&](Range rows, std::size_t) {
    get_kernels<LeafAssignmentKernels>().assign_leaves(steps.data(), steps.size(),
                                                       leftmost_leaves[0], rows, leaf_indices);
  });
}

void assign_leaves_by_partitioning(const BinnedTree& binned_tree, const BinnedColumns& columns,
                                   Range rows, std::uint32_t* leaf_indices) {
  const Tree& tree = binned_tree.tree;
  const PartitionKernels& kernels = get_kernels<PartitionKernels>();
  Buffer<std::uint32_t> buffer(2 * rows.size());
  std::uint32_t* scratch = &buffer[rows.size()];
  std::iota(buffer.data(), scratch, static_cast<std::uint32_t>(rows.begin));
  RowRouter router;
  PrefetchRange no_prefetch;
  std::vector<RowSpan> spans(tree.nodes.size());
  spans[0] = {buffer.data(), rows.size()};
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const Node& node = tree.nodes[i];
    const RowSpan span = spans[i];
    if (span.size == 0) continue;
    if (node.is_leaf()) {
      for (const std::uint32_t sample_index : span) leaf_indices[sample_index] = node.index;
      continue;
    }
    BinCondition condition = binned_tree.conditions[i];
    condition.missing = node.missing_left ? MissingSide::kLeft : MissingSide::kRight;
    const std::uint8_t* bins = columns[condition.column];
    std::size_t n_left;
    if (node.type == NodeType::kThreshold) {
      n_left = kernels.partition_by_threshold(span, bins, condition, scratch, no_prefetch);
    } else {
      const std::uint8_t* branches = router.route_rows(
          {bins, 1, 0xff, kGroupBins}, tree.categorical_splits[node.operand], span.rows, span.size);
      n_left = kernels.partition_by_branch(span, branches, scratch);
    }
    spans[node.index] = {span.rows, n_left};
    spans[node.index + 1] = {span.rows + n_left, span.size - n_left};
  }
}

}  // namespace

void locate_leaves(const Tree& tree, const TableView& features, const RowSet& rows,
                   std::uint32_t* leaf_indices, Executor& executor) {
  const FeatureTable table(features);
  parallel_for_blocks(executor, rows.size(), kRowsPerTask / 4, [&](Range range, std::size_t) {
    for_each_leaf(tree, table, rows.indices(), range,
                  [&](std::size_t i, const Node& leaf) { leaf_indices[i] = leaf.operand; });
  });
}

void locate_leaves(const BinnedTree& binned_tree, const Examples& examples,
                   const BinnedColumns& columns, std::uint32_t* leaf_indices, Executor& executor) {
  const Tree& tree = binned_tree.tree;
  if (!can_route_by_bins(binned_tree, columns))
    return locate_leaves(tree, examples.table.features, examples.rows, leaf_indices, executor);
  if (tree.categorical_splits.empty() && binned_tree.leaves.size() <= kMaxVectorizedLeaves)
    return assign_leaves_vectorized(binned_tree, columns, examples.size(), leaf_indices, executor);
  parallel_for_blocks(executor, examples.size(), kRowsPerTask, [&](Range rows, std::size_t) {
    assign_leaves_by_partitioning(binned_tree, columns, rows, leaf_indices);
  });
}

}  // namespace hornbeam
