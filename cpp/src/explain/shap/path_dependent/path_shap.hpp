// Path-dependent TreeSHAP (Lundberg et al., 2020), in which a split on an absent player averages
// its children by their covers. The values are computed by Gauss-Legendre quadrature, as in
// Quadrature-TreeSHAP (Wettenstein, Mitchell and Yu, 2026); path_shap.simd.cpp gives the formulas.
// If a tree has few distinct conditions and the table has many rows, the contributions are computed
// once for each pattern of outcomes and then looked up.
#pragma once

#include "explain/shap/shap_kernels.hpp"

namespace hornbeam {

class PathShap {
 public:
  /// Prepares to explain `n_rows` rows. `model` must outlive this object.
  PathShap(const ShapModel& model, bool has_interactions, std::size_t n_rows, Executor& executor);

  /// The largest number of contributions that a tree writes for one row.
  std::size_t max_values_per_row() const { return max_values_per_row_; }
  /// Adds every tree to `accumulator`. `block` has at most kRowsPerMask rows.
  void add_contributions(const ShapBlock& block, ShapScratch& scratch,
                         AttributionAccumulator& accumulator,
                         const CancellationCheck& check_cancelled) const;

 private:
  void fill_table(std::size_t tree_index, ShapScratch& scratch);
  void reserve_scratch(std::size_t tree_index, std::size_t stride, ShapScratch& scratch) const;
  std::size_t count_values_per_row(std::size_t tree_index) const {
    return tree_pairs_[tree_index].pairs.size() * model_.trees[tree_index].source->n_outputs;
  }

  const PathKernels& kernels_ = get_kernels<PathKernels>();
  const ShapModel& model_;
  std::vector<TreePlayerPairs> tree_pairs_;
  std::vector<ContributionTable> tables_;  ///< One per tree. Unused ones have no contributions.
  std::size_t max_values_per_row_ = 0;
};

}  // namespace hornbeam
