#pragma once

#include <vector>

#include "tree/driver/growth_loop.hpp"
#include "tree/exact/row_search.hpp"

namespace hornbeam {

struct CartGrowerParams {
  std::size_t max_depth = 0;
  std::size_t max_leaves = 0;
  std::size_t min_samples_split = 2;
  std::size_t min_samples_leaf = 1;  ///< In a leaf.
  /// These are shares of the tree's weight: the least in a leaf, the least gain, and a leaf's cost.
  double min_weight_fraction_leaf = 0, min_impurity_decrease = 0, ccp_alpha = 0;
  bool should_store_samples = false;  ///< For quantiles.
  /// Whether a small leaf takes its sample from the rows around it.
  bool should_sample_neighbors = false;
  SplitterParams splitter;
};

/// Grows CART trees, one after another on one table, in the same memory.
class CartGrower final : private SplitSearch {
 public:
  /// The executors that it is given later must have `n_workers` workers.
  CartGrower(const BinnedTable& table, const CartGrowerParams& shape, std::size_t n_workers);

  /// From the rows whose records have a weight above 0. The objective's rules are ignored.
  Tree grow_tree(const SplitTargets& objective, RandomKey key, Executor& executor);

  /// Of the last tree's root, times its weight.
  double compute_root_impurity() const;

 private:
  std::vector<NodeId> find_splits(GrowingTree& tree, const std::vector<NodeId>& nodes,
                                  Executor& executor) override;
  const std::uint32_t* pack_records(double weight);
  std::vector<NodeId> find_neighborhoods() const;
  void set_child_bounds(const GrowingNode& parent, LeafBounds bounds);

  const BinnedTable& table_;
  const CartGrowerParams& params_;
  RowPartition partition_;
  RowSearch row_search_;
  GrowingTree nodes_;
  std::vector<LeafBounds> bounds_;  // by node, if there are monotone constraints
  SplitTargets targets_;
  Buffer<std::uint32_t> packed_records_;
  double min_gain_ = 0;
};

}  // namespace hornbeam
