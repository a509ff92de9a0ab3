// Finds classes that were oversampled by interpolating between their rows, as SMOTE does.
#pragma once

#include "boosting/validation/dependence/neighbor_search.hpp"
#include "boosting/validation/dependence/row_links.hpp"

namespace hornbeam {

/// Detects such a class by finding three of its rows on a straight line. The interpolation segments
/// connect nearly all rows of the class, so no exact groups exist. The returned pairs instead link
/// the rows into a few dozen spatial clusters, whose boundaries few segments cross.
std::vector<RowPair> find_interpolated_rows(const Examples& examples, std::size_t class_count,
                                            const FeatureSample& sample,
                                            const NeighborSearch& search, Executor& executor);

}  // namespace hornbeam
