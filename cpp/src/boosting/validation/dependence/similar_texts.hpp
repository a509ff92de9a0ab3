// Finds rows whose free texts are near duplicates and whose targets are equal. Their text features
// are nearly equal too, so trees could memorize the target from one copy.
#pragma once

#include "boosting/validation/dependence/feature_sample.hpp"
#include "boosting/validation/dependence/row_links.hpp"
#include "hornbeam/boosting.hpp"

namespace hornbeam {

/// Tests only the columns from which `params` may derive text features.
std::vector<RowPair> find_similar_text_rows(const FeatureSample& sample,
                                            const BoostingParams& params,
                                            const TargetAgreement& agreement, Executor& executor);

}  // namespace hornbeam
