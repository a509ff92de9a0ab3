// Finds the categories that are repeated only because a row was duplicated, as by oversampling.
// Such a category is a unique id. If it were kept in the vocabulary, "the id is known" would
// predict the oversampled class in training and never afterwards.
#pragma once

#include "features/schema/category_ranges.hpp"

namespace hornbeam {

/// Returns, for each of `columns` and by key index, whether the value identifies a single row or
/// exact or near duplicates of one. `schema` must have the columns' types, and an entry in
/// `vocabularies` for each categorical column. Reads the rows at most twice.
std::vector<std::vector<bool>> find_unique_ids(const std::vector<CategoryCounts>& columns,
                                               const Examples& examples, const Schema& schema,
                                               const ForEachBatch& for_each_batch,
                                               Executor& executor);

/// A column with at most this many distinct values is never an id column.
constexpr std::size_t kMaxLowCardinality = 16;

}  // namespace hornbeam
