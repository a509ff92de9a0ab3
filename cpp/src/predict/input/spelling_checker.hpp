// Warns about an unknown category of a text column that differs from a known category only by case,
// whitespace or Unicode form. That usually means that the text was cleaned differently in training.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "data/columns/read_column.hpp"
#include "hornbeam/model.hpp"
#include "util/key_index.hpp"

namespace hornbeam {

/// It checks one column, and is thread-safe. Its index is built when the first value is unknown.
class SpellingChecker {
 public:
  /// `schema` must outlive the checker.
  SpellingChecker(const Schema& schema, std::uint32_t column);

  /// Allows one more warning. It is called once for each table.
  void start_table();

  /// `categories` has an entry for each of `rows`, which for an unknown value is 1 + the number of
  /// known values.
  void check_rows(const ColumnView& column, Range rows, const std::uint32_t* categories);

  /// Returns the known value that has the same normalized spelling as `text`, or null.
  const std::string* find_known_spelling(std::string_view text);

 private:
  void build_index();

  const Schema& schema_;
  const std::uint32_t column_;
  const std::vector<std::string>& known_values_;
  std::atomic<bool> has_warned_{false}, has_index_{false};
  std::mutex index_mutex_;
  std::vector<std::string> spellings_;  // normalized, by known value
  KeyIndex<std::string_view> index_;    // its keys are views of `spellings_`
  std::vector<const std::string*> known_value_by_key_;
};

}  // namespace hornbeam
