// Exact interventional Shapley values of trees that split on features of column pairs: target
// encodings and time differences. It extends the recursion of interventional TreeSHAP (Lundberg et
// al., 2020) to such splits.
//
// The traversal follows one explained row and up to 64 background rows, as a bit mask. Where the
// branch depends on which of the two rows supplies a column, both cases are followed. A leaf is
// then reached exactly if certain columns are present and others absent, a game with a closed form.
#pragma once

#include "explain/shap/shap_model.hpp"

namespace hornbeam {

/// The traversal is recursive, so the number of levels is limited.
constexpr std::size_t kMaxPairTreeLevels = 128;

/// Returns whether a split of `tree` reads several columns.
bool has_multi_column_split(const ShapModel& model, const BinarizedTree& tree);

/// Adds the values of the trees with multi-column splits to `out`, which is rows x columns x
/// outputs. The model must have no projections, and both tables must have been validated.
void add_pair_shap(const ShapModel& model, const TableView& table, const TableView& background,
                   double* out, Executor& executor);

}  // namespace hornbeam
