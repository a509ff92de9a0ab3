// Builds the vocabularies of categorical columns from the counts of their distinct values. A
// *vocabulary* maps a value to its category index, and category 0 is for missing values.
#pragma once

#include "data/examples.hpp"
#include "data/feature_columns.hpp"
#include "features/schema/category_ranges.hpp"
#include "util/key_index.hpp"

namespace hornbeam {

/// Counts distinct keys. They get key indices from 1 in order of first occurrence, and missing
/// values get key index 0.
template <class Key>
struct KeyCounts {
  KeyIndex<Key> index;
  std::vector<std::uint32_t> counts;  ///< By key index.

  void add_keys(const Key* keys, std::size_t key_count, std::uint32_t* key_indices) {
    index.insert(keys, key_count, key_indices);
    counts.resize(index.keys().size() + 1);
    for (std::size_t i = 0; i < key_count; ++i) ++counts[key_indices[i]];
  }
};

/// Fills `schema.vocabularies`, and returns for each of `columns` the category of each key index.
/// `schema.kinds` must be set. A vocabulary that `schema` already has, from a checkpoint or a warm
/// start, is kept if the new one differs only in treating more values as rare.
std::vector<std::vector<std::uint32_t>> build_vocabularies(
    const std::vector<CategoryCounts>& columns, const Examples& examples,
    const ForEachBatch& for_each_batch, UnknownCategoryPolicy handle_unknown, Schema& schema,
    Executor& executor);

}  // namespace hornbeam
