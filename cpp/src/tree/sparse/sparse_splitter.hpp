// Finds the best threshold on the sparse columns for a node of a CART tree. The node's entries are
// collected either from its rows or from the sampled columns, whichever is estimated to be faster.
// Both methods give the same split.
#pragma once

#include "tree/exact/threshold_finder.hpp"
#include "tree/sparse/sparse_split.hpp"

namespace hornbeam {

/// The columns in `sparse_indices` whose sampling value is in [`lower_bound`, `upper_bound`).
struct SparseFeatureSample {
  Range sparse_indices;
  RandomKey key;
  double lower_bound, upper_bound;

  /// Tests only the sampling value, not `sparse_indices`.
  bool contains(std::size_t sparse_index) const {
    if (lower_bound == 0 && upper_bound >= 1) return true;
    const double value = draw_sampling_value(key, sparse_index);
    return value >= lower_bound && value < upper_bound;
  }
};

class SparseSplitter {
 public:
  struct Options {
    RandomKey key;  ///< Draws the random thresholds.
    TieOrder tie_order;
    const std::int8_t* monotone_signs;  ///< Indexed by column, or null.
    LeafBounds bounds;
  };

  explicit SparseSplitter(const BinnedTable& table) : table_(table), sparse_(table.sparse()) {}

  /// Call this whenever the finder loads another node.
  void invalidate_node() { is_node_indexed_ = false; }
  Split find_best_split(ThresholdFinder& finder, const SparseFeatureSample& sample,
                        const Options& options);

 private:
  struct NodeEntry {
    std::uint32_t entry;     // The index in SparseColumns.
    std::uint32_t position;  // The index of the row in the node.
    std::uint32_t sparse_index;
  };

  void index_node(const NodeStatistics& node);
  // The next two call `visit(entries, n_entries)` for each sampled column that has entries in
  // `node`.
  template <class Visit>
  void visit_by_rows(const NodeStatistics& node, const SparseFeatureSample& sample,
                     const Visit& visit);
  template <class Visit>
  void visit_by_columns(const NodeStatistics& node, const SparseFeatureSample& sample,
                        const Visit& visit);
  void build_local_column(const NodeEntry* entries, std::size_t n_entries);
  void reduce_to_random_threshold(const NodeEntry* entries, std::size_t n_rows, RandomKey key);

  const BinnedTable& table_;
  const SparseColumns& sparse_;
  bool is_node_indexed_ = false;
  std::size_t n_node_entries_ = 0;
  std::vector<std::uint32_t> positions_;  // By sample index. Stale for rows outside the node.
  std::vector<NodeEntry> node_entries_;
  std::vector<NodeEntry> scratch_;
  std::vector<std::uint32_t> best_entries_;
  SparseBinColumn local_column_;
  std::vector<std::uint32_t> table_bins_;  // The last bin of the table in each local bin.
};

}  // namespace hornbeam
