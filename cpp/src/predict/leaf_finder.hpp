// Finds the leaves that rows reach, on the model's own nodes and for every split type. Training
// uses it too. A traversal is the path of one row through one tree. Many traversals advance
// together, one level at a time, so that their memory loads overlap.
#pragma once

#include "predict/input/feature_table.hpp"
#include "predict/row_blocks.hpp"
#include "predict/tree_span.hpp"

namespace hornbeam {

/// Writes one leaf for each of at most kBlockRows `samples`. A sample is an index into
/// `row_indices` or, if that is null, a row of `table`.
void find_leaves(const Tree& tree, const FeatureTable& table, const std::uint32_t* row_indices,
                 Range samples, const Node** leaves);
/// Writes one leaf for each of at most kBlockRows `trees`.
void find_leaves(TreeSpan trees, const FeatureTable& table, std::size_t row, const Node** leaves);

/// Calls `visit(sample_index, leaf)` for any number of `samples`.
template <class Visit>
void for_each_leaf(const Tree& tree, const FeatureTable& table, const std::uint32_t* row_indices,
                   Range samples, const Visit& visit) {
  const Node* leaves[kBlockRows];
  for (std::size_t first = samples.begin; first < samples.end; first += kBlockRows) {
    const Range block{first, std::min(samples.end, first + kBlockRows)};
    find_leaves(tree, table, row_indices, block, leaves);
    for (std::size_t i = 0; i < block.size(); ++i) visit(first + i, *leaves[i]);
  }
}

/// Calls `visit(row, tree, leaf)` for all rows and trees. Each row visits its trees in order.
template <class Visit>
void for_each_leaf(TreeSpan trees, const FeatureTable& table,
                   const CancellationCheck& check_cancelled, const Visit& visit) {
  // With fewer rows, the traversals of different trees are interleaved instead.
  constexpr std::size_t kMinInterleavedRows = 32;
  if (table.n_rows() >= kMinInterleavedRows) {
    for (const Tree& tree : trees) {
      check_cancelled();
      for_each_leaf(tree, table, nullptr, {0, table.n_rows()},
                    [&](std::size_t row, const Node& leaf) { visit(row, tree, leaf); });
    }
    return;
  }
  const Node* leaves[kBlockRows];
  for (TreeSpan batch{trees.first, trees.first}; batch.last != trees.last;) {
    batch = {batch.last, batch.last + std::min<std::size_t>(kBlockRows, trees.last - batch.last)};
    for (std::size_t row = 0; row < table.n_rows(); ++row) {
      find_leaves(batch, table, row, leaves);
      for (const Tree& tree : batch) visit(row, tree, *leaves[&tree - batch.first]);
    }
  }
}

}  // namespace hornbeam
