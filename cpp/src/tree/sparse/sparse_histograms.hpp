// Sums the rows of each node in the buckets of a SparseBinIndex. A split on a sparse column usually
// separates a few rows from many, so the largest child inherits its parent's row label and
// histogram, and the rows of its sibling are subtracted. Only a node with many entries stores a
// histogram. The sums of any other node are built in a scratch buffer, visited and cleared.
#pragma once

#include <functional>

#include "tree/partition/row_partition.hpp"
#include "tree/sparse/sparse_bin_index.hpp"
#include "tree/split_gain.hpp"

namespace hornbeam {

class SparseHistograms {
 public:
  struct NodeState {
    NodeId label = kRoot;  ///< The result of `get_label` for the rows of this node.
    BinSums total;
    std::size_t n_entries = 0;
    std::vector<BinSums> histogram;  ///< Indexed by bucket, or empty if none is stored.

    bool has_histogram() const { return !histogram.empty(); }
  };

  /// Receives the ascending nonempty buckets of a node, and sums that are indexed by bucket.
  using Visitor = std::function<void(NodeId, const std::vector<std::uint32_t>& nonempty_buckets,
                                     const BinSums* sums)>;

  /// The label of the rows that are not in the subsample.
  static constexpr NodeId kExcluded = UINT32_MAX;

  SparseHistograms(const BinnedTable& table, const SparseBinIndex& index,
                   const RowPartition& partition, std::size_t n_workers);

  /// Call this after the partition has been reset.
  void start_tree(const GradientView& view, QuantizationScale scale, Executor& executor);
  /// Derives the states of the children of `parents`, after their rows have been partitioned.
  void apply_splits(const GrowingTree& tree, const std::vector<NodeId>& parents);
  /// Updates the stored histograms of `nodes`, and calls `visit` for each node that has none. The
  /// calls can be concurrent unless `visits_serially` is true.
  void build(const std::vector<NodeId>& nodes, const Visitor& visit, bool visits_serially,
             Executor& executor);

  const NodeState& operator[](NodeId node) const { return states_[node]; }
  NodeId get_label(std::size_t sample_index) const { return labels_[sample_index]; }
  BinSums get_row(std::size_t sample_index) const {
    return {rows_[sample_index].gradient, rows_[sample_index].hessian, 1};
  }

  /// The number of tasks into which a pass over all buckets should be divided.
  std::size_t n_bucket_ranges() const { return n_bucket_ranges_; }

 private:
  /// Both values are integers, so their sums are exact.
  struct QuantizedRow {
    double gradient, hessian;
  };

  struct Job {
    NodeId node;
    std::optional<NodeId> derived_sibling;  // Its histogram still includes the rows of `node`.
    bool needs_search = false;
  };

  struct alignas(64) Worker {
    std::vector<BinSums> sums;                 // Indexed by bucket, and all zero between jobs.
    std::vector<std::uint64_t> nonempty_bits;  // One bit for each bucket, also zero between jobs.
    std::vector<std::uint32_t> nonempty_buckets;
    std::vector<std::uint32_t> sample_indices;
  };

  void initialize_state(NodeId node);
  void release_histogram(NodeState& state);
  void sum_by_columns(const Job& job, Range buckets);
  template <class MarkBucket>
  void add_rows(NodeId node, BinSums* sums, Worker& worker, const MarkBucket& mark_bucket) const;
  void sum_by_rows(const Job& job, Worker& worker, const Visitor& visit);

  const SparseColumns& sparse_;
  const SparseBinIndex& index_;
  const RowPartition& partition_;
  std::size_t n_bucket_ranges_;
  Buffer<QuantizedRow> rows_;  // Indexed by sample index.
  Buffer<NodeId> labels_;      // Indexed by sample index.
  std::vector<NodeState> states_;
  std::vector<Job> pending_subtractions_;
  std::vector<std::vector<BinSums>> free_histograms_;
  std::vector<Worker> workers_;
};

}  // namespace hornbeam
