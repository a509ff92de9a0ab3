// Finds the best cut of one column for absolute error, whose cost is not a function of sums.
#pragma once

#include <vector>

#include "tree/exact/scans/ordered_scan.hpp"

namespace hornbeam {

class MedianScan {
 public:
  void load_node(NodeStatistics& node);

  /// The node's weighted absolute error about its median.
  double impurity() const { return whole_cost_ * per_unit_; }

  /// The bounds are on the first target's medians.
  SplitCandidate find_best_split(const BinView& view, const std::uint32_t* rows,
                                 MonotoneConstraint monotony);

 private:
  /// A row, in the order of its target. The list has an empty one at each end.
  struct Link {
    double value, weight, amount;
    std::uint32_t lower, higher;
  };

  struct Side {
    double cost, median, weight;
  };

  void drain(const std::uint32_t* order, std::ptrdiff_t step, std::vector<Side>& sides);

  const RowContributions<double>* units_ = nullptr;
  double origin_ = 0;
  double per_unit_ = 0;
  double whole_cost_ = 0;
  std::vector<Link> sorted_, links_;   // the first by target
  std::vector<std::uint32_t> places_;  // of each row in the list, by target
  std::vector<std::uint32_t> order_;
  std::vector<Side> lefts_, rights_;
  Buffer<std::uint64_t> items_;
};

}  // namespace hornbeam
