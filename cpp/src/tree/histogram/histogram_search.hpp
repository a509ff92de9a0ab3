// Gradient boosting's split search over the features in feature blocks, by histograms. For each
// batch of nodes, call `plan_batch`, then `search_nodes` or `search_level`, and then
// `cache_histograms`.
#pragma once

#include <vector>

#include "tree/categorical/shared_category_set.hpp"
#include "tree/driver/newton/newton_params.hpp"
#include "tree/histogram/histogram_builder.hpp"
#include "tree/histogram/threshold_splitter.hpp"

namespace hornbeam {

class HistogramSearch {
 public:
  HistogramSearch(const BinnedTable& table, const NewtonParams& params,
                  const RowPartition& partition, const QuantizedGradients& quantized,
                  std::size_t n_workers);

  /// Call this after `gradients` have been quantized. `rules` are in real units.
  void start_tree(const GradientView& gradients, SplitRules rules);

  /// Returns the children of `parents` that can be split, and takes over the cached histograms. An
  /// element of `parents` that has no children is itself searched.
  const std::vector<NodeId>& plan_batch(GrowingTree& tree, const std::vector<NodeId>& parents);
  /// Updates the split of each node. `masks` selects the features, by node and then by block.
  void search_nodes(GrowingTree& tree, const FeatureSlotMask* masks, Executor& executor);
  /// Returns the split with the highest total gain over all nodes. `masks` is indexed by block.
  Split search_level(const FeatureSlotMask* masks, RandomKey key, Executor& executor);
  /// Moves the histograms that are worth caching to the nodes that have a split.
  void cache_histograms(GrowingTree& tree);

 private:
  /// The results of the channels of one node and block that have been processed so far.
  struct ChannelTotals {
    GroupGains gains[kGroupsPerBlock];
    std::vector<NodeCategories> categories;  // Indexed by slot, and then by channel.
  };

  struct alignas(64) Worker {
    CategorySetSplitter set_splitter;
    OrderedScan scan;
    std::vector<ChannelTotals> channel_totals;  // Indexed by HistogramId::index_in_job.
  };

  double choose_gain_step(const GradientView& gradients) const;
  void create_jobs(GrowingTree& tree, const std::vector<NodeId>& parents);
  double unscale_gain(double gain) const;
  CandidateFilter make_filter(const FeatureBlock& block, FeatureSlotMask slots,
                              RandomKey key) const;
  Split make_threshold_split(const ThresholdCandidate& candidate) const;
  void update_best_with_set(std::uint32_t column, const CategorySet& set, Split& best) const;
  Split search_block(Histogram histogram, FeatureSlotMask slots, RandomKey key, Worker& worker);
  void add_channel(Histogram histogram, FeatureSlotMask slots, std::size_t channel,
                   ChannelTotals& totals) const;
  Split search_channel_totals(Histogram histogram, FeatureSlotMask slots, RandomKey key,
                              const ChannelTotals& totals) const;

  const BinnedTable& table_;
  const NewtonParams& params_;
  const QuantizedGradients& quantized_;
  const ThresholdKernels& kernels_ = get_kernels<ThresholdKernels>();
  HistogramBuilder builder_;
  ThresholdRules rules_;
  /// Scales the penalty of set splits. It is estimated for the whole tree, because a histogram has
  /// no sums of squared gradients.
  double gradient_variance_ = 0;
  std::vector<Worker> workers_;
  std::vector<HistogramJob> jobs_;
  std::vector<NodeId> batch_nodes_;
  std::vector<std::size_t> batch_indices_;  // Maps a NodeId to its index in `batch_nodes_`.
  Buffer<GroupGains> level_gains_;          // Indexed by job group, and then by feature group.
};

}  // namespace hornbeam
