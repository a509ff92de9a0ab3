// Finds splits of zero gain that expose interactions. In a balanced design, such as XOR, every
// split of a node can have zero gain although splits of its children would have a large one. Such a
// node gets a random split of zero gain, which is kept only if a split with positive gain follows
// below it.
//
// A column is balanced in a node if the mean gradients of its bins differ far less than they would
// by chance. That almost never holds for two columns of observational data.
#pragma once

#include <vector>

#include "tree/driver/newton/newton_params.hpp"
#include "tree/partition/row_partition.hpp"

namespace hornbeam {

class ZeroGainSearch {
 public:
  ZeroGainSearch(const BinnedTable& table, const NewtonParams& params,
                 const RowPartition& partition);

  /// Call before each tree. `max_magnitudes` bounds the weighted statistics of the rows.
  void start_tree(const TreeTask& task, PerStatistic<double> max_magnitudes);
  /// Gives a zero-gain split to each balanced node in `nodes`, whose best splits must be set.
  void split_balanced_nodes(GrowingTree& tree, const std::vector<NodeId>& nodes,
                            Executor& executor);

 private:
  struct BinTotals;
  struct Candidate;

  bool is_eligible(const GrowingTree& tree, NodeId node) const;
  std::vector<Candidate> make_candidates(const GrowingTree& tree,
                                         const std::vector<NodeId>& nodes) const;
  void accumulate_bins(NodeId node, std::uint32_t column, BinTotals* totals) const;
  void test_column(Candidate& candidate, const BinTotals* totals) const;
  Split draw_split(const Candidate& candidate, const BinTotals* totals) const;

  const BinnedTable& table_;
  const NewtonParams& params_;
  const RowPartition& partition_;
  std::vector<std::uint32_t> columns_;  // The columns that a zero-gain split may use.
  bool is_discrete_table_;
  bool is_root_balanced_ = false;
  TreeTask task_;
  PerStatistic<double> max_magnitudes_;
};

/// Turns each zero-gain split with no split of positive gain below it into a leaf.
void prune_zero_gain_splits(GrowingTree& tree);

}  // namespace hornbeam
