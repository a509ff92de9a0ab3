// Finds rows that are exact copies of one another, as after oversampling, bootstrapping or a join.
#pragma once

#include "boosting/validation/dependence/feature_sample.hpp"
#include "boosting/validation/dependence/row_links.hpp"

namespace hornbeam {

/// Returns pairs of rows that are equal in all features. The result is empty if chance explains the
/// repeats, or if rows with equal features have independent targets.
std::vector<RowPair> find_duplicate_rows(const Examples& examples, const FeatureSample& sample,
                                         const TargetAgreement& agreement, Executor& executor);

}  // namespace hornbeam
