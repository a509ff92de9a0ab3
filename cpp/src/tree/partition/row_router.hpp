// Computes the branch that each row takes at a threshold, categorical or oblique split. Splits on
// sparse columns list their non-default rows instead, and RowPartition applies those directly.
#pragma once

#include <vector>

#include "data/binning/binned_table.hpp"
#include "tree/split.hpp"

namespace hornbeam {

class RowRouter {
 public:
  /// Both return one branch index for each of `sample_indices`, valid until the next call.
  const std::uint8_t* route_rows(const BinnedTable& table, const Split& split,
                                 const std::uint32_t* sample_indices, std::size_t n_rows);
  const std::uint8_t* route_rows(BinView categories, const CategoricalSplit& split,
                                 const std::uint32_t* sample_indices, std::size_t n_rows);

 private:
  template <class GetBranch>
  const std::uint8_t* route_by_bin(BinView bins, const std::uint32_t* sample_indices,
                                   std::size_t n_rows, const GetBranch& get_branch);

  Buffer<std::uint8_t> branches_;
  Buffer<double> projected_values_;
  std::vector<std::uint8_t> branch_by_category_;
};

}  // namespace hornbeam
