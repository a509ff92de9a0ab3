// Builds the histograms of a batch of nodes, and passes each feature block's histogram to a
// callback while it is still in the CPU cache. Of two siblings, only the smaller is accumulated
// from its rows if the parent's histogram was cached; the larger is derived by subtraction.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "tree/histogram/histogram_pool.hpp"
#include "tree/histogram/histogram_reducer.hpp"
#include "tree/histogram/packing/bin_packing.hpp"
#include "tree/partition/row_partition.hpp"

namespace hornbeam {

struct HistogramRequest {
  NodeId node = kRoot;
  std::size_t n_rows = 0;
  bool needs_search = true;  ///< False if the histogram is needed only for the subtraction.
  bool may_cache = false;    ///< True if the children of the node can be searched later.
  HistogramPool::PooledBuffer histogram;  ///< After `build`, set only if it is worth caching.
};

struct HistogramJob {
  /// Accumulated from its rows, unless its `histogram` is already set.
  HistogramRequest accumulated;
  /// The larger sibling. Its `histogram` must initially hold that of the parent.
  std::optional<HistogramRequest> derived;
};

/// Identifies a histogram that is passed to the callback.
struct HistogramId {
  NodeId node;
  std::size_t block;
  std::size_t job_group;
  std::size_t channel = 0;
  /// A thread finishes all histograms of one channel of a job before the next channel. This index
  /// distinguishes those: it is 2 * (node is derived) + (block is the remainder block).
  std::size_t index_in_job = 0;

  static constexpr std::size_t kMaxPerJob = 4;
};

class HistogramBuilder {
 public:
  using Callback = std::function<void(HistogramId, Histogram, std::size_t worker)>;

  HistogramBuilder(const BinnedTable& table, const RowPartition& partition,
                   const QuantizedGradients& gradients, std::size_t n_workers);

  /// Job i belongs to job group i % `n_job_groups`. For each block, one thread processes the jobs
  /// of a group in order, so `callback` can update state of that group and block without a lock.
  void build(std::vector<HistogramJob>& jobs, std::size_t n_job_groups, const Callback& callback,
             Executor& executor);

 private:
  using PooledBuffer = HistogramPool::PooledBuffer;

  /// The buffers of one thread. Each histogram has the size of one block.
  struct Scratch {
    Buffer<std::uint32_t> sample_indices;
    PooledBuffer chunk_histogram;  // Receives rows until it is flushed into a kFloat64 histogram.
    PooledBuffer packed_histogram;
    PooledBuffer float64_histogram;
  };

  struct JobState {
    bool is_accumulated = false;
    PooledBuffer packed_derived;  // Set if a packed histogram is derived from a kFloat64 parent.
  };

  /// One channel of some rows of a node. `positions` index the node's own list of rows.
  struct NodeSlice {
    NodeId node;
    Range positions;
    std::size_t channel;
  };

  BinFormat choose_format(std::size_t n_rows) const;
  bool should_cache(const HistogramRequest& request) const;
  Histogram get_block_view(const PooledBuffer& buffer, std::size_t block,
                           std::size_t channel) const;
  void add_chunk(Histogram target, NodeSlice slice, std::size_t worker);
  void accumulate_rows(Histogram target, NodeSlice slice, std::size_t worker, Executor& executor);
  std::vector<const HistogramRequest*> select_large_nodes(std::vector<HistogramJob>& jobs,
                                                          std::size_t n_workers);
  std::vector<Histogram> accumulate_in_parallel(
      const std::vector<const HistogramRequest*>& requests, Executor& executor);
  void process_job(HistogramJob& job, const JobState& state, HistogramId id,
                   const Callback& callback, std::size_t worker, Executor& executor);

  std::vector<Histogram> layouts_;  // One for each block but a remainder block, with null `data`.
  std::vector<std::optional<BinPacking>> packings_;  // Indexed like `layouts_`.
  std::size_t groups_per_channel_;
  const RowPartition& partition_;
  const QuantizedGradients& gradients_;
  const HistogramKernels& kernels_ = get_kernels<HistogramKernels>();
  HistogramPool node_pool_;   // Each buffer holds all blocks and channels of a node.
  HistogramPool block_pool_;  // Each buffer holds one block and one channel.
  std::vector<Scratch> scratch_;
  std::vector<JobState> job_states_;
  HistogramReducer reducer_{partition_.distribution()};
};

}  // namespace hornbeam
