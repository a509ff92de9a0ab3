// Gradient boosting's split search over the sparse columns, in two stages. Histograms of coarse
// buckets select the segments with the highest gains (see sparse_bin_index.hpp), and then every
// threshold of those segments is evaluated.
#pragma once

#include "tree/exact/node_splitter.hpp"
#include "tree/sparse/sparse_histograms.hpp"
#include "tree/sparse/sparse_split.hpp"
#include "tree/sparse/top_segments.hpp"

namespace hornbeam {

class SparseSearch {
 public:
  SparseSearch(const BinnedTable& table, const SparseBinIndex& index, const RowPartition& partition,
               const SplitterParams& params, std::size_t n_workers);

  /// Call this after the partition has been reset. `rules` are in real units.
  void start_tree(const GradientView& gradients, QuantizationScale scale, SplitRules rules,
                  Executor& executor);
  /// Call this before each search, with the nodes that were split since the previous search.
  void apply_splits(const GrowingTree& tree, const std::vector<NodeId>& parents);

  /// Replaces the split of each of `nodes` if a better one is found.
  void search_nodes(GrowingTree& tree, const std::vector<NodeId>& nodes, Executor& executor);
  /// Returns the split with the highest total gain over `nodes`.
  Split search_level(const std::vector<NodeId>& nodes, RandomKey key,
                     const FeatureSet* allowed_features, Executor& executor);

 private:
  /// The nodes that must have the same split: the elements of `batch` at `indices`.
  struct NodeGroup {
    const std::vector<NodeId>& batch;
    Range indices;
  };

  void index_batch(const std::vector<NodeId>& nodes);
  std::size_t get_index_in_group(std::size_t entry, NodeGroup group) const;
  void insert_if_allowed(TopSegments& top_segments, std::size_t bucket, double gain, RandomKey key,
                         const FeatureSet* allowed_features) const;
  template <class GetBucket, class Visit>
  void scan_prefix_gains(NodeId node, const BinSums* sums, std::size_t n_buckets,
                         const GetBucket& get_bucket, const Visit& visit) const;
  SparseCandidate search_segment(std::size_t segment_index, NodeGroup group) const;
  Split search_top_segments(const TopSegments* partial_results, NodeGroup group) const;

  const BinnedTable& table_;
  const SparseBinIndex& index_;
  std::vector<std::int8_t> monotone_signs_;  // By segment, as SplitGain takes them.
  SparseHistograms histograms_;
  double sampling_probability_;
  SplitRules rules_;
  double gain_unit_ = 1;
  double gain_step_ = 0;                    // See gain_rounding.hpp. Used only for symmetric trees.
  std::vector<std::size_t> batch_indices_;  // Maps a row label to its node's index in the batch.
  /// For each bucket, the level's gain after it minus that after the preceding bucket of its
  /// segment. Storing differences lets a node skip its empty buckets. All are zero between
  /// searches.
  std::vector<double> gain_increments_;
};

}  // namespace hornbeam
