// Grows the trees of gradient boosting. One grower serves any number of consecutive trees on the
// same table, and reuses its buffers.
#pragma once

#include <memory>

#include "tree/driver/newton/newton_search.hpp"
#include "tree/partition/binned_tree.hpp"

namespace hornbeam {

class NewtonGrower {
 public:
  /// Every executor that is passed to this grower must have `n_workers` workers.
  NewtonGrower(const BinnedTable& table, const SparseBinIndex& sparse_index,
               const NewtonParams& params, std::size_t n_workers);

  /// Returns a tree without leaf values. If `task` has a `sample_mask`, the leaves have the covers
  /// of the subsample.
  BinnedTree grow(const TreeTask& task, Executor& executor);

  /// Writes `leaf_indices[sample_index]` for each row that was used to grow `tree`, which must be
  /// the latest result of `grow`.
  void write_leaf_indices(const BinnedTree& tree, std::uint32_t* leaf_indices,
                          Executor& executor) const;
  /// The scale of the gradients of the latest tree.
  const QuantizationScale& precise_scale() const { return quantized_.precise_scale(); }

 private:
  template <class GetValue>
  std::int64_t sum_fixed_point(NodeId node, double scale, const GetValue& get_value) const;
  std::vector<std::uint8_t> find_nodes_below_min_hessian(Range nodes, const TreeTask& task,
                                                         Executor& executor) const;
  void set_leaf_covers(BinnedTree& tree, const double* weights) const;

  const NewtonParams& params_;
  std::size_t n_rows_;
  QuantizedGradients quantized_;
  RowPartition partition_;
  NewtonSearch search_;
  std::unique_ptr<GrowthPolicy> policy_;
  GrowingTree nodes_;  // Must be destroyed before `search_`, which owns the histogram pool.
};

}  // namespace hornbeam
