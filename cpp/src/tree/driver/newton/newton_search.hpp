// Gradient boosting's split search. It finds the best split of each node or, in a symmetric tree,
// the one split with the highest total gain over a level. Features in feature blocks are searched
// by histograms, sparse features by their nonzero entries, and all others from the rows of the
// nodes.
#pragma once

#include <optional>
#include <vector>

#include "tree/driver/growth_loop.hpp"
#include "tree/driver/newton/pooled_level_search.hpp"
#include "tree/driver/zero_gain_search.hpp"
#include "tree/exact/row_search.hpp"
#include "tree/histogram/histogram_search.hpp"
#include "tree/sparse/sparse_search.hpp"

namespace hornbeam {

class NewtonSearch final : public SplitSearch {
 public:
  NewtonSearch(const BinnedTable& table, const SparseBinIndex& sparse_index,
               const NewtonParams& params, const RowPartition& partition,
               const QuantizedGradients& quantized, std::size_t n_workers);

  /// Call this after the gradients have been quantized and the partition has been reset.
  void start_tree(const TreeTask& task, Executor& executor);

  std::vector<NodeId> find_splits(GrowingTree& tree, const std::vector<NodeId>& parents,
                                  Executor& executor) override;

 private:
  void extend_paths(const GrowingTree& tree, const std::vector<NodeId>& parents);
  std::vector<std::uint32_t> sample_features(RandomKey key, const FeatureSet* allowed_features,
                                             FeatureSlotMask* masks);
  void search_nodes(GrowingTree& tree, const std::vector<NodeId>& nodes, Executor& executor);
  void search_level(GrowingTree& tree, const std::vector<NodeId>& nodes, Executor& executor);

  const BinnedTable& table_;
  const NewtonParams& params_;
  const QuantizedGradients& quantized_;
  ColumnSampler column_sampler_;
  SplitTargets targets_;
  double min_gain_ = 0;
  std::optional<FeatureFilter> feature_filter_;
  /// The features of each node's ancestors, by NodeId. A symmetric tree uses element 0 for all
  /// nodes.
  std::vector<FeatureList> paths_;
  HistogramSearch histogram_search_;
  ZeroGainSearch zero_gain_search_;
  std::optional<RowSearch> row_search_;
  std::optional<SparseSearch> sparse_search_;
  std::optional<PooledLevelSearch> pooled_search_;
};

}  // namespace hornbeam
