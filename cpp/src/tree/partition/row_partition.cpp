#include "tree/partition/row_partition.hpp"

#include <numeric>
#include <utility>

namespace hornbeam {
namespace {

// The marks form a column of bins in which the non-default rows are missing values, so that a
// sparse split can use `partition_by_threshold`.
constexpr std::uint8_t kNonDefaultMark = kMissingBin;
constexpr std::uint8_t kDefaultMark = 1;

// These constants affect only speed, not the trained model.
constexpr std::size_t kMinRowsPerBlock = 2048;
constexpr std::size_t kTargetRowsPerBlock = 1 << 15;
constexpr std::size_t kMaxBlocksPerWorker = 16;
/// A table of up to this size is already in the CPU cache, so it is not prefetched.
constexpr std::size_t kCachedTableBytes = 4 << 20;
/// More bins of one column than this would be evicted before they are read.
constexpr std::size_t kMaxPrefetchedRows = 1 << 19;
constexpr std::size_t kMaxPrefetchedPerReadRow = 128;

std::size_t count_row_blocks(std::size_t n_rows, std::size_t n_workers) {
  if (n_rows == 0) return 1;
  const std::size_t blocks_per_worker = ceil_divide(n_rows, n_workers * kTargetRowsPerBlock);
  return std::min(n_workers * std::min(blocks_per_worker, kMaxBlocksPerWorker),
                  ceil_divide(n_rows, kMinRowsPerBlock));
}

struct CompareSplitColumns {
  const GrowingTree& tree;

  bool operator()(NodeId a, NodeId b) const {
    return tree[a].split.condition.column < tree[b].split.condition.column;
  }
};

/// A stable counting sort of `parent` by `branches`.
void partition_multiway(RowSpan parent, const std::uint8_t* branches, std::size_t n_branches,
                        RowSpan* children, std::uint32_t* scratch) {
  std::fill_n(children, n_branches, RowSpan());
  for (std::size_t i = 0; i < parent.size; ++i) ++children[branches[i]].size;
  std::copy(parent.begin(), parent.end(), scratch);
  for (std::size_t branch = 0, offset = 0; branch < n_branches; ++branch) {
    children[branch].rows = parent.rows + offset;
    offset += std::exchange(children[branch].size, 0);
  }
  for (std::size_t i = 0; i < parent.size; ++i) {
    RowSpan& child = children[branches[i]];
    child.rows[child.size++] = scratch[i];
  }
}

}  // namespace

RowPartition::RowPartition(const BinnedTable& table, std::size_t n_workers, BlockMode block_mode)
    : table_(table),
      sample_indices_(table.n_rows()),
      sparse_marks_(table.sparse().size() ? table.n_rows() : 0, kDefaultMark),
      row_blocks_(block_mode == kSingleBlock ? 1 : count_row_blocks(table.n_rows(), n_workers)),
      workers_(n_workers),
      should_prefetch_(block_mode == kMultipleBlocks &&
                       table.n_rows() * table.n_feature_slots() > kCachedTableBytes &&
                       table.n_rows() <= n_row_blocks() * kMaxPrefetchedRows) {}

void RowPartition::reset(const std::uint8_t* sample_mask, Executor& executor) {
  parallel_for_contiguous(executor, n_row_blocks(), [&](std::size_t row_block, std::size_t worker) {
    const Range range = get_subrange(sample_indices_.size(), n_row_blocks(), row_block);
    RowSpan root{&sample_indices_[range.begin], range.size()};
    std::iota(root.begin(), root.end(), static_cast<std::uint32_t>(range.begin));
    if (sample_mask) {
      std::uint32_t* scratch = ensure_size(workers_[worker].scratch, root.size);
      const std::size_t n_excluded =
          kernels_.partition_by_branch(root, sample_mask + range.begin, scratch);
      root = {root.rows + n_excluded, root.size - n_excluded};
    }
    row_blocks_[row_block].spans.assign(1, root);
  });
}

void RowPartition::split_span(RowSpan parent, const Split& split, RowSpan* children,
                              Worker& worker) {
  std::uint32_t* scratch = ensure_size(worker.scratch, parent.size);
  const auto compute_branches = [&] {
    return worker.router.route_rows(table_, split, parent.rows, parent.size);
  };
  if (split.n_branches() != 2)
    return partition_multiway(parent, compute_branches(), split.n_branches(), children, scratch);

  const BinView bins =
      split.payload ? BinView() : table_.get_bin_views(parent.size)[split.condition.column];
  std::size_t n_left;
  if (const NonDefaultRows* non_default = split.non_default_rows()) {
    const BinCondition condition = non_default->go_left
                                       ? BinCondition{0, kNonDefaultMark, MissingSide::kLeft}
                                       : BinCondition{0, kDefaultMark, MissingSide::kRight};
    n_left = kernels_.partition_by_threshold(parent, sparse_marks_.data(), condition, scratch,
                                             worker.upcoming_bins);
  } else if (!split.payload && bins.stride == 1) {
    n_left = kernels_.partition_by_threshold(parent, bins.data, split.condition, scratch,
                                             worker.upcoming_bins);
  } else {
    n_left = kernels_.partition_by_branch(parent, compute_branches(), scratch);
  }
  children[0] = {parent.rows, n_left};
  children[1] = {parent.rows + n_left, parent.size - n_left};
}

void RowPartition::mark_non_default_rows(const GrowingTree& tree, const std::vector<NodeId>& nodes,
                                         std::uint8_t mark) {
  if (sparse_marks_.empty()) return;
  const NonDefaultRows* previous = nullptr;  // All nodes of a symmetric level have the same list.
  for (const NodeId node : nodes) {
    const NonDefaultRows* non_default = tree[node].split.non_default_rows();
    if (!non_default || non_default == std::exchange(previous, non_default)) continue;
    for (const std::uint32_t sample_index : non_default->sample_indices)
      sparse_marks_[sample_index] = mark;
  }
}

/// Returns the bins in `row_block` of the column on which all the given nodes are split, or an
/// empty range if the nodes would read only a small fraction of them.
PrefetchRange RowPartition::get_bins_to_prefetch(const GrowingTree& tree, const NodeId* begin,
                                                 const NodeId* end, std::size_t row_block) const {
  const Split& split = tree[*begin].split;
  if (split.payload || !table_.columns().has_column(split.condition.column)) return {};
  std::size_t n_rows = 0;
  for (const NodeId* node = begin; node != end; ++node) n_rows += get_rows(*node, row_block).size;
  const Range range = get_subrange(sample_indices_.size(), n_row_blocks(), row_block);
  if (n_rows * kMaxPrefetchedPerReadRow < range.size()) return {};
  const std::uint8_t* bins = table_.columns()[split.condition.column];
  return {bins + range.begin, bins + range.end};
}

/// Splits the given nodes in one row block. The next column's bins are prefetched while the nodes
/// of the current column are split.
void RowPartition::split_nodes(const GrowingTree& tree, const NodeId* begin, const NodeId* end,
                               std::size_t row_block, Worker& worker) {
  RowSpan* spans = row_blocks_[row_block].spans.data();
  const auto find_column_end = [&](const NodeId* node) {
    return std::upper_bound(node, end, *node, CompareSplitColumns{tree});
  };
  const auto select_upcoming_bins = [&](const NodeId* node) {
    worker.upcoming_bins = get_bins_to_prefetch(tree, node, find_column_end(node), row_block);
  };
  for (const NodeId *node = begin, *next_column = begin; node != end; ++node) {
    if (should_prefetch_ && node == next_column) {
      if (node == begin) select_upcoming_bins(node);
      worker.upcoming_bins.prefetch(SIZE_MAX);
      next_column = find_column_end(node);
      if (next_column != end) select_upcoming_bins(next_column);
    }
    if (should_prefetch_ && node + 1 != end) {
      const RowSpan next_span = spans[node[1]];
      PrefetchRange{reinterpret_cast<const std::uint8_t*>(next_span.begin()),
                    reinterpret_cast<const std::uint8_t*>(next_span.end())}
          .prefetch(16);
    }
    split_span(spans[*node], tree[*node].split, spans + tree[*node].first_child, worker);
  }
}

void RowPartition::apply_splits(const GrowingTree& tree, const std::vector<NodeId>& nodes,
                                Executor& executor) {
  for (RowBlock& block : row_blocks_) block.spans.resize(tree.size());
  pending_nodes_ = nodes;
  if (should_prefetch_)
    std::sort(pending_nodes_.begin(), pending_nodes_.end(), CompareSplitColumns{tree});
  // If there are fewer row blocks than threads, the nodes are divided among the threads too.
  const std::size_t tasks_per_block =
      std::min(nodes.size(), ceil_divide(executor.n_workers(), n_row_blocks()));
  const auto run_task = [&](std::size_t task, std::size_t worker) {
    const Range range = get_subrange(nodes.size(), tasks_per_block, task / n_row_blocks());
    split_nodes(tree, pending_nodes_.data() + range.begin, pending_nodes_.data() + range.end,
                task % n_row_blocks(), workers_[worker]);
  };
  mark_non_default_rows(tree, nodes, kNonDefaultMark);
  parallel_for_contiguous(executor, n_row_blocks() * tasks_per_block, run_task);
  mark_non_default_rows(tree, nodes, kDefaultMark);
}

void RowPartition::update_row_counts(GrowingTree& tree, Range nodes) const {
  for (std::size_t i = nodes.begin; i < nodes.end; ++i)
    tree[i].n_rows = static_cast<std::uint32_t>(count_local_rows(static_cast<NodeId>(i)));
  if (!distribution().is_distributed() || nodes.size() == 0) return;
  std::vector<std::uint32_t> counts;
  for (std::size_t i = nodes.begin; i < nodes.end; ++i) counts.push_back(tree[i].n_rows);
  distribution().all_reduce(counts);
  for (std::size_t i = nodes.begin; i < nodes.end; ++i) tree[i].n_rows = counts[i - nodes.begin];
}

std::size_t RowPartition::count_local_rows(NodeId node) const {
  std::size_t n_rows = 0;
  for (const RowBlock& block : row_blocks_) n_rows += block.spans[node].size;
  return n_rows;
}

void RowPartition::copy_rows(NodeId node, Range positions, std::uint32_t* output) const {
  for (auto block = row_blocks_.begin(); positions.size() > 0; ++block) {
    const RowSpan span = block->spans[node];
    const Range overlap{std::min(positions.begin, span.size), std::min(positions.end, span.size)};
    output = std::copy_n(span.rows + overlap.begin, overlap.size(), output);
    positions = {positions.begin - overlap.begin, positions.end - overlap.end};
  }
}

const std::uint32_t* RowPartition::get_contiguous_rows(NodeId node,
                                                       std::vector<std::uint32_t>& buffer) const {
  if (n_row_blocks() == 1) return get_rows(node, 0).rows;
  buffer.resize(count_local_rows(node));
  copy_rows(node, {0, buffer.size()}, buffer.data());
  return buffer.data();
}

}  // namespace hornbeam
