// Interventional Shapley values from predictions, for models with projections. A projection of k
// columns is a weighted voting game, whose Shapley values take time exponential in k in general.
//
// A hybrid row takes some columns from the explained row and the others from one background row.
// If the two rows differ in few columns, all their hybrids are predicted and the result is exact.
// Otherwise random permutations of the columns are sampled until the estimated error is small
// (Castro et al., 2009), each together with its reverse (antithetic sampling).
#pragma once

#include "explain/shap/shap_model.hpp"

namespace hornbeam {

/// Writes `out` as rows x columns x outputs. Both tables must have been validated.
void compute_hybrid_shap(const ShapModel& model, const TableView& table,
                         const TableView& background, double* out, Executor& executor);

}  // namespace hornbeam
