// Finds high-cardinality categorical splits and oblique splits for a level of a symmetric tree.
// Each node's mean gradient is subtracted from its rows, and the residuals of all nodes are pooled
// into one node. The best split of each feature on that node is a candidate, which is then scored
// by its total gain over the actual nodes.
#pragma once

#include <deque>

#include "tree/exact/node_splitter.hpp"
#include "tree/partition/row_partition.hpp"
#include "tree/split_gain.hpp"

namespace hornbeam {

class PooledLevelSearch {
 public:
  PooledLevelSearch(const BinnedTable& table, const SplitterParams& params,
                    const RowPartition& partition, std::size_t n_workers);

  /// Replaces `best` if a better split is found. `features` are indices into the splittable
  /// columns.
  void search_level(Split& best, const std::vector<NodeId>& nodes, const SplitTargets& targets,
                    const std::vector<std::uint32_t>& features, RandomKey key,
                    const FeatureSet* allowed_features, Executor& executor);

 private:
  struct alignas(64) Worker {
    Worker(const BinnedTable& table, const SplitterParams& params) : splitter(table, params) {}

    NodeSplitter splitter;
    bool is_loaded = false;  // True once `splitter` has the pooled node of the current level.
    RowRouter router;
  };

  void pool_residuals(const std::vector<NodeId>& nodes, const GradientView& view);
  double compute_level_gain(const std::uint8_t* branches, SplitRules rules) const;

  const BinnedTable& table_;
  const SplitterParams& params_;
  const RowPartition& partition_;
  std::deque<Worker> workers_;
  std::vector<std::uint32_t> sample_indices_;  // The rows of all nodes, concatenated.
  std::vector<std::size_t> node_ends_;         // Where each node ends in `sample_indices_`.
  std::vector<BinSums> weighted_rows_;         // Indexed like `sample_indices_`.
  std::vector<float> residuals_;               // Indexed by sample index.
};

}  // namespace hornbeam
