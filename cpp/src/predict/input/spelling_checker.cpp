#include "predict/input/spelling_checker.hpp"

#include <algorithm>

#include "util/warnings.hpp"

namespace hornbeam {
namespace {

/// In an ID or free-text column most values are unknown, and a few match known ones by coincidence.
/// For such a column only this many unknown values are compared, and a majority of them must match.
constexpr std::size_t kIdSampleSize = 16;

}  // namespace

SpellingChecker::SpellingChecker(const Schema& schema, std::uint32_t column)
    : schema_(schema),
      column_(column),
      known_values_(std::get<std::vector<std::string>>(schema.vocabularies.at(column).values)) {}

void SpellingChecker::start_table() {
  // An unconditional store would make threads that predict single rows contend for the cache line.
  if (has_warned_) has_warned_ = false;
}

void SpellingChecker::build_index() {
  const std::lock_guard lock(index_mutex_);
  if (has_index_) return;
  spellings_.resize(known_values_.size());
  std::transform(known_values_.begin(), known_values_.end(), spellings_.begin(),
                 normalize_spelling);
  const std::vector<std::string_view> keys(spellings_.begin(), spellings_.end());
  std::vector<std::uint32_t> key_indices(keys.size());
  index_ = {};
  index_.insert(keys.data(), keys.size(), key_indices.data());
  known_value_by_key_.assign(1 + keys.size(), nullptr);
  for (std::size_t i = 0; i < keys.size(); ++i)
    known_value_by_key_[key_indices[i]] = &known_values_[i];
  has_index_ = true;
}

const std::string* SpellingChecker::find_known_spelling(std::string_view text) {
  if (!has_index_) build_index();
  const std::string spelling = normalize_spelling(text);
  const std::string_view key = spelling;
  std::uint32_t key_index = 0;
  index_.find(&key, 1, &key_index);
  return known_value_by_key_[key_index];
}

void SpellingChecker::check_rows(const ColumnView& column, Range rows,
                                 const std::uint32_t* categories) {
  if (known_values_.empty() || has_warned_) return;
  const auto unknown = static_cast<std::uint32_t>(known_values_.size() + 1);
  const auto unknown_count =
      static_cast<std::size_t>(std::count(categories, categories + rows.size(), unknown));
  const bool may_be_ids =
      schema_.vocabularies.at(column_).unknown_policy == UnknownCategoryPolicy::kRare &&
      known_values_.size() > kIdSampleSize && 4 * unknown_count > rows.size();
  const std::size_t sample_size = std::min(unknown_count, may_be_ids ? kIdSampleSize : SIZE_MAX);
  std::size_t remaining_matches = may_be_ids ? sample_size / 2 + 1 : 1;
  for (std::size_t i = 0, compared_count = 0; compared_count < sample_size; ++i) {
    if (categories[i] != unknown) continue;
    ++compared_count;
    std::string_view text;
    read_text(column, {nullptr, rows.begin + i, 1}, &text);
    const std::string* known = find_known_spelling(text);
    if (!known || --remaining_matches > 0) continue;
    if (has_warned_.exchange(true)) return;
    return emit_warning(
        "column " + schema_.label(column_) + " has '" + std::string(text) +
        "', which differs from the training category '" + *known +
        "' only by case, whitespace or Unicode form. It is treated as an unknown category; "
        "normalize the text in the same way as the training data");
  }
}

}  // namespace hornbeam
