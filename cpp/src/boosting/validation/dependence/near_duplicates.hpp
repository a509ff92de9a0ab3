// Finds rows that are perturbed copies of one another, as after augmentation or oversampling with
// noise.
#pragma once

#include "boosting/validation/dependence/neighbor_search.hpp"
#include "boosting/validation/dependence/row_links.hpp"

namespace hornbeam {

/// Returns pairs of rows that are much closer in their numeric features than the local density
/// explains. The result is empty unless the targets of those pairs agree much better than the
/// targets of the next nearest rows.
std::vector<RowPair> find_near_duplicates(const Examples& examples, const FeatureSample& sample,
                                          const NeighborSearch& search,
                                          const TargetAgreement& agreement, Executor& executor);

}  // namespace hornbeam
