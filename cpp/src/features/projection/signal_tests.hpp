// Significance tests that find the columns that are related to the targets: by their binned
// effects, their linear effects, and their pairwise interactions.
#pragma once

#include "features/projection/standardized_sample.hpp"

namespace hornbeam {

/// Returns, for each of `columns`, whether it is significantly related to the standardized
/// `targets`: by itself, given the other columns, or in an interaction with one of them.
std::vector<bool> find_informative_columns(const std::vector<StandardizedColumn>& columns,
                                           std::vector<SampleValues> targets, Executor& executor);

}  // namespace hornbeam
