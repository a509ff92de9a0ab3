// Tracks which rows are in which node of a growing tree. The rows are divided into fixed row blocks
// that are partitioned independently, so threads share no data, and the bins that a block reads
// stay in the CPU cache from one node to the next. Within a block, the sample indices of a node are
// contiguous, and a split reorders them in place.
#pragma once

#include <cstdint>
#include <vector>

#include "tree/driver/growing_tree.hpp"
#include "tree/partition/row_router.hpp"
#include "util/random.hpp"

namespace hornbeam {

/// The sample indices of one node in one row block.
struct RowSpan {
  std::uint32_t* rows = nullptr;
  std::size_t size = 0;

  std::uint32_t* begin() const { return rows; }
  std::uint32_t* end() const { return rows + size; }
};

/// Memory that will soon be read at scattered addresses. Prefetching it sequentially is faster, and
/// overlaps with partitioning other rows.
struct PrefetchRange {
  const std::uint8_t* next = nullptr;
  const std::uint8_t* end = nullptr;

  void prefetch(std::size_t n_cache_lines) {
    for (; n_cache_lines > 0 && next < end; --n_cache_lines, next += 64)
      __builtin_prefetch(next, 0, 2);
  }
};

/// Both kernels stably move the rows that go left to the front of the span, and return their count.
/// `scratch` must be as long as the span.
struct PartitionKernels {
  /// `bins` is indexed by sample index.
  std::size_t (*partition_by_threshold)(RowSpan, const std::uint8_t* bins, BinCondition,
                                        std::uint32_t* scratch, PrefetchRange&);
  /// `branches` is indexed like the span, and is 0 for the rows that go left.
  std::size_t (*partition_by_branch)(RowSpan, const std::uint8_t* branches, std::uint32_t* scratch);

  template <SimdLevel>
  static PartitionKernels create();
};

class RowPartition {
 public:
  enum BlockMode : std::uint8_t { kSingleBlock, kMultipleBlocks };

  RowPartition(const BinnedTable& table, std::size_t n_workers, BlockMode block_mode);

  /// Assigns to the root the rows whose `sample_mask` is 1, or all rows if `sample_mask` is null.
  void reset(const std::uint8_t* sample_mask, Executor& executor);
  /// Assigns to the root the rows for which `is_included(sample_index)` is true. That is called
  /// once for each row, in ascending order. Requires kSingleBlock.
  template <class Predicate>
  void reset_if(const Predicate& is_included) {
    std::size_t n_included = 0;
    for (std::uint32_t i = 0; i < sample_indices_.size(); ++i) {
      sample_indices_[n_included] = i;
      n_included += is_included(i);
    }
    row_blocks_[0].spans.assign(1, {sample_indices_.data(), n_included});
  }
  /// Moves the rows of each of `nodes` to its children.
  void apply_splits(const GrowingTree& tree, const std::vector<NodeId>& nodes, Executor& executor);

  std::size_t n_row_blocks() const { return row_blocks_.size(); }
  RowSpan get_rows(NodeId node, std::size_t row_block) const {
    return row_blocks_[row_block].spans[node];
  }
  /// Calls `visit(sample_index)` for each local row of `node`.
  template <class Visit>
  void for_each_row(NodeId node, const Visit& visit) const {
    for (const RowBlock& block : row_blocks_) {
      for (const std::uint32_t sample_index : block.spans[node]) visit(sample_index);
    }
  }

  const RowDistribution& distribution() const { return table_.distribution(); }
  /// Sets `n_rows` of each of `nodes` to its row count over all distributed workers.
  void update_row_counts(GrowingTree& tree, Range nodes) const;
  std::size_t count_local_rows(NodeId node) const;
  bool has_all_rows() const { return count_local_rows(kRoot) == sample_indices_.size(); }
  /// Copies the sample indices at `positions` in the concatenation of the spans of `node`.
  void copy_rows(NodeId node, Range positions, std::uint32_t* output) const;
  /// Returns all sample indices of `node`. They are copied to `buffer` if there are several blocks.
  const std::uint32_t* get_contiguous_rows(NodeId node, std::vector<std::uint32_t>& buffer) const;

 private:
  struct alignas(64) RowBlock {
    std::vector<RowSpan> spans;  // Indexed by NodeId.
  };

  struct alignas(64) Worker {
    Buffer<std::uint32_t> scratch;
    RowRouter router;
    PrefetchRange upcoming_bins;
  };

  void mark_non_default_rows(const GrowingTree& tree, const std::vector<NodeId>& nodes,
                             std::uint8_t mark);
  PrefetchRange get_bins_to_prefetch(const GrowingTree& tree, const NodeId* begin,
                                     const NodeId* end, std::size_t row_block) const;
  void split_span(RowSpan parent, const Split& split, RowSpan* children, Worker& worker);
  void split_nodes(const GrowingTree& tree, const NodeId* begin, const NodeId* end,
                   std::size_t row_block, Worker& worker);

  const BinnedTable& table_;
  const PartitionKernels& kernels_ = get_kernels<PartitionKernels>();
  Buffer<std::uint32_t> sample_indices_;
  std::vector<std::uint8_t> sparse_marks_;  // By sample index. Empty if no column is sparse.
  std::vector<RowBlock> row_blocks_;
  std::vector<Worker> workers_;
  bool should_prefetch_;
  std::vector<NodeId> pending_nodes_;  // Sorted by split column if `should_prefetch_`.
};

}  // namespace hornbeam
