// Rejects columns of numbers or times that are stored as text. As categories they would lose their
// order, and a value that no training row had would carry no information.
#pragma once

#include "features/schema/category_ranges.hpp"

namespace hornbeam {

/// Throws InvalidInput for the first of these `columns` that is not declared as categorical.
/// `is_unique` is the result of find_unique_ids. Reads the rows only if the format of a column is
/// ambiguous.
void check_text_columns(const std::vector<CategoryCounts>& columns,
                        const std::vector<std::vector<bool>>& is_unique, const Examples& examples,
                        const Schema& schema, const ForEachBatch& for_each_batch,
                        Executor& executor);

}  // namespace hornbeam
