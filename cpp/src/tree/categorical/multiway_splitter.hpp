// Multiway conditions. The best set divides a node's categories in two, and each group is divided
// again for as long as that gains more than chance would.
#pragma once

#include "tree/categorical/category_set_splitter.hpp"

namespace hornbeam {

class MultiwaySplitter {
 public:
  /// At least 2.
  explicit MultiwaySplitter(std::size_t max_branches) : max_branches_(max_branches) {}

  Split find_best_split(const SplitTargets& objective, const std::uint32_t* ranks, std::size_t n,
                        const BinView& categories, std::uint32_t column, RandomKey key);

 private:
  struct Group {
    Range rows;  // among ranks_
    CategoryGroup branch;
    CategorySet set;  // its best, if that is worth taking
  };

  std::size_t max_branches_;
  ThresholdFinder finder_{{}};
  CategorySetSplitter sets_;
  std::vector<std::uint32_t> sample_indices_;
  std::vector<bool> goes_left_;  // by category
};

}  // namespace hornbeam
