// Finds the leaves of rows that a tree was not grown on, such as validation rows and rows outside
// the subsample. Both functions write one element of `leaf_indices` for each sample index.
#pragma once

#include "data/examples.hpp"
#include "tree/partition/binned_tree.hpp"

namespace hornbeam {

/// Reads the raw values in `features`. The index of a leaf is its row in the tree's leaf values.
void locate_leaves(const Tree& tree, const TableView& features, const RowSet& rows,
                   std::uint32_t* leaf_indices, Executor& executor);

/// Reads the bins in `columns`, which is faster, unless a split needs the raw values of `examples`.
void locate_leaves(const BinnedTree& binned_tree, const Examples& examples,
                   const BinnedColumns& columns, std::uint32_t* leaf_indices, Executor& executor);

}  // namespace hornbeam
