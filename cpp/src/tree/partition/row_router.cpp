#include "tree/partition/row_router.hpp"

#include "model/conditions.hpp"
#include "tree/missing_routing.hpp"
#include "tree/oblique/oblique_splitter.hpp"

namespace hornbeam {

template <class GetBranch>
const std::uint8_t* RowRouter::route_by_bin(BinView bins, const std::uint32_t* sample_indices,
                                            std::size_t n_rows, const GetBranch& get_branch) {
  std::uint8_t* __restrict branches = ensure_size(branches_, n_rows);
  for (std::size_t i = 0; i < n_rows; ++i)
    branches[i] = static_cast<std::uint8_t>(get_branch(bins[sample_indices[i]]));
  return branches;
}

const std::uint8_t* RowRouter::route_rows(BinView categories, const CategoricalSplit& split,
                                          const std::uint32_t* sample_indices, std::size_t n_rows) {
  // For few rows, searching the split's categories is faster than filling a lookup table.
  if (categories.n_bins > 32 * n_rows) {
    return route_by_bin(categories, sample_indices, n_rows,
                        [&](std::uint32_t bin) { return find_branch(split, bin); });
  }
  branch_by_category_.assign(categories.n_bins, split.default_branch);
  for (std::size_t i = 0; i < split.categories.size(); ++i)
    branch_by_category_[split.categories[i]] = split.branches[i];
  return route_by_bin(
      categories, sample_indices, n_rows,
      [lookup = branch_by_category_.data()](std::uint32_t bin) { return lookup[bin]; });
}

const std::uint8_t* RowRouter::route_rows(const BinnedTable& table, const Split& split,
                                          const std::uint32_t* sample_indices, std::size_t n_rows) {
  const bool missing_left = split.condition.missing == MissingSide::kLeft;
  if (const Projection* projection = split.projection()) {
    std::uint8_t* __restrict branches = ensure_size(branches_, n_rows);
    double* values = ensure_size(projected_values_, n_rows);
    compute_projections(*projection, table, sample_indices, n_rows, values);
    for (std::size_t i = 0; i < n_rows; ++i)
      branches[i] = goes_right(values[i], split.threshold, missing_left);
    return branches;
  }
  const BinView bins = table.get_bin_views(n_rows)[split.condition.column];
  if (split.categorical_split())
    return route_rows(bins, *split.categorical_split(), sample_indices, n_rows);
  const BinThreshold<std::uint32_t> threshold(split.condition.last_left_bin, missing_left);
  return route_by_bin(bins, sample_indices, n_rows,
                      [=](std::uint32_t bin) { return !threshold.goes_left(bin); });
}

}  // namespace hornbeam
