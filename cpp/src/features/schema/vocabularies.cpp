#include "features/schema/vocabularies.hpp"

#include <algorithm>
#include <utility>

#include "features/schema/duplicate_ids.hpp"
#include "features/schema/text_columns.hpp"
#include "util/check.hpp"
#include "util/utf8.hpp"

namespace hornbeam {
namespace {

template <class Key>
using StoredKey = std::conditional_t<std::is_same_v<Key, double>, double, std::string>;

void check_keys(const std::vector<double>& keys, const std::string& label) {
  require(std::all_of(keys.begin(), keys.end(), [](double key) { return std::abs(key) < 0x1p53; }),
          "the categorical column ", label,
          " has infinity or codes of 2**53 or more, which float64 cannot represent exactly; "
          "convert them to text");
}

void check_keys(const std::vector<std::string_view>& keys, const std::string& label) {
  require(std::all_of(keys.begin(), keys.end(), is_utf8), "the categorical column ", label,
          " has bytes that are not UTF-8; decode it");
}

bool is_id_column(const CategoryCounts& categories, const std::vector<bool>& is_unique) {
  std::size_t unique_row_count = 0;
  for (std::size_t i = 1; i < categories.counts.size(); ++i)
    unique_row_count += is_unique[i] ? categories.counts[i] : 0;
  return categories.count_keys() > kMaxLowCardinality &&
         2 * unique_row_count > categories.count_rows();
}

UnknownCategoryPolicy choose_unknown_policy(const CategoryCounts& categories, bool is_id,
                                            UnknownCategoryPolicy handle_unknown) {
  if (is_id) return UnknownCategoryPolicy::kRare;
  // Without missing values in training, category 0 already acts as a rare category.
  const bool has_missing = categories.counts[0] > 0;
  return handle_unknown == UnknownCategoryPolicy::kRare && !has_missing
             ? UnknownCategoryPolicy::kMissing
             : handle_unknown;
}

/// Fills `vocabulary.values`, and returns the category of each key index. Unique ids could only be
/// memorized, so in an id column they share the category after the last value.
template <class Key>
std::vector<std::uint32_t> select_values(const std::vector<Key>& keys, bool is_id,
                                         const std::vector<bool>& is_unique,
                                         Vocabulary& vocabulary) {
  std::vector<std::pair<Key, std::uint32_t>> selected;
  for (std::uint32_t key_index = 1; key_index <= keys.size(); ++key_index) {
    if (!is_id || !is_unique[key_index]) selected.emplace_back(keys[key_index - 1], key_index);
  }
  std::sort(selected.begin(), selected.end());
  std::vector<StoredKey<Key>> values;
  std::vector<std::uint32_t> categories(1 + keys.size(),
                                        static_cast<std::uint32_t>(selected.size() + 1));
  categories[0] = 0;
  for (const auto& [key, key_index] : selected) {
    values.emplace_back(key);
    if constexpr (std::is_same_v<Key, double>) values.back() += 0.0;  // turns -0 into 0
    categories[key_index] = static_cast<std::uint32_t>(values.size());
  }
  vocabulary.values = std::move(values);
  return categories;
}

/// Returns the category of each key index in an existing vocabulary.
template <class Key>
std::vector<std::uint32_t> look_up_values(const std::vector<Key>& keys,
                                          const Vocabulary& vocabulary) {
  const auto& values = std::get<std::vector<StoredKey<Key>>>(vocabulary.values);
  const std::size_t unknown =
      vocabulary.unknown_policy == UnknownCategoryPolicy::kRare ? values.size() + 1 : 0;
  std::vector<std::uint32_t> categories{0};
  for (const Key& key : keys) {
    const auto match = std::lower_bound(values.begin(), values.end(), key);
    const auto category = static_cast<std::size_t>(match - values.begin()) + 1;
    categories.push_back(
        static_cast<std::uint32_t>(match != values.end() && *match == key ? category : unknown));
  }
  return categories;
}

/// Whether `learned` differs from `saved` only in treating more values as rare. That is the case
/// for the same table if version 1, which detected fewer ids, trained the saved model.
bool can_reuse_vocabulary(const Vocabulary& learned, const Vocabulary& saved,
                          UnknownCategoryPolicy handle_unknown) {
  if (learned.unknown_policy != UnknownCategoryPolicy::kRare) return false;
  if (saved.unknown_policy == UnknownCategoryPolicy::kError &&
      handle_unknown != UnknownCategoryPolicy::kError)
    return false;
  const auto is_subset = [&](const auto& values) {
    const auto* superset = std::get_if<std::decay_t<decltype(values)>>(&saved.values);
    return superset &&
           std::includes(superset->begin(), superset->end(), values.begin(), values.end());
  };
  return std::visit(is_subset, learned.values);
}

}  // namespace

std::vector<std::vector<std::uint32_t>> build_vocabularies(
    const std::vector<CategoryCounts>& columns, const Examples& examples,
    const ForEachBatch& for_each_batch, UnknownCategoryPolicy handle_unknown, Schema& schema,
    Executor& executor) {
  require(handle_unknown != UnknownCategoryPolicy::kError || !columns.empty(),
          "handle_unknown='error' has no effect, because X has no categorical column; set "
          "categorical_features or leave handle_unknown unset");
  const std::map<std::uint32_t, Vocabulary> saved = std::exchange(schema.vocabularies, {});
  for (const CategoryCounts& counts : columns) schema.vocabularies[counts.column] = {};
  parallel_for(executor, columns.size(), [&](std::size_t i, std::size_t) {
    std::visit([&](const auto& keys) { check_keys(keys, schema.label(columns[i].column)); },
               columns[i].keys);
  });
  const std::vector<std::vector<bool>> is_unique =
      find_unique_ids(columns, examples, schema, for_each_batch, executor);
  if (saved.empty())
    check_text_columns(columns, is_unique, examples, schema, for_each_batch, executor);

  std::vector<std::vector<std::uint32_t>> categories(columns.size());
  parallel_for(executor, columns.size(), [&](std::size_t i, std::size_t) {
    const bool is_id = is_id_column(columns[i], is_unique[i]);
    Vocabulary& vocabulary = schema.vocabularies.at(columns[i].column);
    vocabulary.unknown_policy = choose_unknown_policy(columns[i], is_id, handle_unknown);
    categories[i] = std::visit(
        [&](const auto& keys) { return select_values(keys, is_id, is_unique[i], vocabulary); },
        columns[i].keys);
    const auto match = saved.find(columns[i].column);
    if (match == saved.end() || !can_reuse_vocabulary(vocabulary, match->second, handle_unknown))
      return;
    vocabulary = match->second;
    categories[i] = std::visit([&](const auto& keys) { return look_up_values(keys, vocabulary); },
                               columns[i].keys);
  });
  return categories;
}

}  // namespace hornbeam
