#include "features/encoding/category_limits.hpp"

#include <algorithm>
#include <numeric>

#include "model/conditions.hpp"

namespace hornbeam {

void CategoryLimits::limit_to_most_frequent(std::uint32_t column, const std::uint32_t* categories,
                                            const Vocabulary& vocabulary, const Examples& examples,
                                            std::size_t max_count) {
  Limit& limit = limits_by_column_[column];
  if (max_count == 0) return;
  std::vector<std::uint32_t> counts(1 + vocabulary.size());
  for (std::size_t i = 0; i < examples.size(); ++i) ++counts[categories[examples.rows[i]]];
  examples.distribution.all_reduce(counts);
  while (counts.size() > 1 && counts.back() == 0) counts.pop_back();

  std::vector<std::uint32_t>& ids = limit.frequent_ids;
  ids.resize(counts.size() - 1);
  std::iota(ids.begin(), ids.end(), 1);
  std::stable_sort(ids.begin(), ids.end(), [&](auto a, auto b) { return counts[a] > counts[b]; });
  const bool needs_other_id =
      counts[0] > 0 && vocabulary.unknown_policy != UnknownCategoryPolicy::kMissing;
  ids.resize(std::min(max_count - needs_other_id, ids.size()));
  std::sort(ids.begin(), ids.end());
  if (needs_other_id) limit.other_id = static_cast<std::uint32_t>(ids.size() + 1);
}

void CategoryLimits::remap_categories(FeatureColumns& features) const {
  for (const auto& [column, limit] : limits_by_column_) {
    const std::vector<std::uint32_t>& frequent_ids = limit.frequent_ids;
    if (frequent_ids.empty()) continue;
    // The entry at `last_id` also applies to all larger vocabulary ids.
    const std::uint32_t last_id = frequent_ids.back() + 1;
    std::vector<std::uint32_t> training_ids(last_id + 1, limit.other_id);
    training_ids[0] = 0;
    for (std::uint32_t i = 0; i < frequent_ids.size(); ++i) training_ids[frequent_ids[i]] = 1 + i;
    const std::size_t n_rows = features.view().n_rows();
    const std::uint32_t* categories = features.categories(column);
    std::uint32_t* remapped = features.allocate_column<std::uint32_t>(column);
    for (std::size_t row = 0; row < n_rows; ++row)
      remapped[row] = training_ids[std::min(categories[row], last_id)];
  }
}

void CategoryLimits::update_category_counts(BinningParams& params) const {
  for (const auto& [column, limit] : limits_by_column_)
    params.n_categories[column] = limit.frequent_ids.size() + (limit.other_id > 0);
}

void CategoryLimits::restore_category_ids(Model& model) const {
  for (Tree& tree : model.trees) {
    for (CategoricalSplit& split : tree.categorical_splits) {
      const auto entry = limits_by_column_.find(split.column);
      if (entry == limits_by_column_.end()) continue;
      const auto& [frequent_ids, other_id] = entry->second;
      CategoricalSplit restored{split.column, split.n_branches, 0, {}, {}};
      restored.default_branch = static_cast<std::uint8_t>(find_branch(split, other_id));
      for (std::uint32_t training_id = 0; training_id <= frequent_ids.size(); ++training_id) {
        const auto branch = static_cast<std::uint8_t>(find_branch(split, training_id));
        if (branch == restored.default_branch) continue;
        restored.categories.push_back(training_id == 0 ? 0 : frequent_ids[training_id - 1]);
        restored.branches.push_back(branch);
      }
      split = std::move(restored);
    }
  }
}

}  // namespace hornbeam
