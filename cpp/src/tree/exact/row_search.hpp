// Searches a batch of nodes from their rows, with attribute sampling at each.
#pragma once

#include <deque>

#include "tree/exact/node_splitter.hpp"
#include "tree/partition/row_partition.hpp"

namespace hornbeam {

class RowSearch {
 public:
  /// It leaves out any columns that the table has in panels.
  RowSearch(const BinnedTable& table, const SplitterParams& params, const RowPartition& partition,
            std::size_t n_workers);

  /// Improves on the split that each node has. `bounds` are by node, or null. A CART
  /// node whose drawn columns cannot split it draws more, until one can.
  void find_splits(GrowingTree& tree, const std::vector<NodeId>& nodes,
                   const SplitTargets& objective, const LeafBounds* bounds, Executor& executor);

 private:
  struct alignas(64) Worker {
    Worker(const BinnedTable& table, const SplitterParams& params)
        : splitter(table, params), draw(table.splittable_columns().size()) {}

    NodeSplitter splitter;
    ColumnSampler draw;
    NodeId node = kRoot;
    std::size_t n_draws = 0;
    std::uint64_t batch = 0;  // in which it took the node
    std::vector<std::uint32_t> places, rows;
  };

  /// Some of a large node's draws, some of its sparse columns, or its oblique splits.
  struct Slice {
    NodeId node;
    enum { kDense, kSparse, kOblique } kind;
    Range draws;
    Split best;
    TieOrder ties;
    std::vector<ScreenedSplit> screened_splits = {};
  };

  std::size_t count_draws(const GrowingNode& node, std::size_t max_features) const;
  Split draw_until_split(Worker& worker, const GrowingNode& node) const;
  Split best_of_draws(Worker& worker, Range draws,
                      std::vector<ScreenedSplit>* screened_splits = nullptr) const;

  const BinnedTable& table_;
  const SplitterParams& params_;
  const RowPartition& partition_;
  double sparse_chance_;
  std::size_t slice_width_;
  std::deque<Worker> workers_;
  std::uint64_t n_batches_ = 0;
  std::vector<Slice> slices_;
  std::vector<NodeId> whole_;
};

}  // namespace hornbeam
