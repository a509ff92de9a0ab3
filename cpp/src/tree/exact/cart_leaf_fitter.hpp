#pragma once

#include <vector>

#include "tree/exact/scans/ordered_scan.hpp"
#include "tree/partition/row_partition.hpp"

namespace hornbeam {

/// A quantile needs about this many targets on each side of a leaf.
constexpr std::size_t kNeighborCount = 32;

/// The weighted mean of one target over some rows or, for absolute error, its weighted median.
double compute_leaf_value(const SplitTargets& objective, RowSpan rows, std::size_t target);

/// Gives a tree's leaves, in order, their covers and their values or class shares.
class CartLeafFitter {
 public:
  CartLeafFitter(const SplitTargets& objective, Tree& tree, bool keeps_samples);

  /// `neighborhood` contains `rows`. If it has more, the leaf takes its sample from it.
  void fit_leaf(Node& leaf, RowSpan rows, RowSpan neighborhood, LeafBounds bounds, RandomKey key);

 private:
  void fit_class_probabilities(Node& leaf, RowSpan rows, LeafBounds bounds);
  void add_samples(RowSpan rows, double weight, RandomKey key);
  void add_neighbor_sample(RowSpan rows, RowSpan neighborhood, RandomKey key);
  bool is_pure(RowSpan rows) const;
  double* append_value_row(Node& leaf);

  const SplitTargets& targets_;
  Tree& tree_;
  bool should_store_samples_;
  std::uint32_t n_value_rows_ = 0;
  std::vector<std::uint32_t> pure_value_rows_;  // by class: 1 + the row that its pure leaves share
};

}  // namespace hornbeam
