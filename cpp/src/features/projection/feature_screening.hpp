// Decides which features projections may read with `oblique=True`, and the range to which each
// is clipped. A feature without signal only adds noise to a
// projection, and would then influence every split on it.
#pragma once

#include "data/binning/binned_table.hpp"
#include "data/examples.hpp"
#include "features/projection/standardized_sample.hpp"

namespace hornbeam {

/// Returns the finite training range of each feature of `table`, for `oblique=True`, or nothing for
/// a feature that projections must not read. `class_counts` is empty for regression.
std::vector<std::optional<ClipBounds>> find_projection_bounds(
    const BinnedTable& table, const Examples& examples,
    const std::vector<std::size_t>& class_counts, Executor& executor);

}  // namespace hornbeam
