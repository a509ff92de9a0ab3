// Converts an input table to the features that a model's splits read. It replaces the values of
// categorical columns by their category indices, and appends the derived and the encoded
// features. Numeric columns are read in place where possible. Training and explanation use it too.
#pragma once

#include <cmath>
#include <memory>
#include <variant>
#include <vector>

#include "data/feature_columns.hpp"
#include "hornbeam/model.hpp"
#include "predict/input/derived_feature_reader.hpp"
#include "predict/row_blocks.hpp"
#include "predict/tree_span.hpp"
#include "util/check.hpp"
#include "util/key_index.hpp"

namespace hornbeam {

class SpellingChecker;

/// Returns, for each feature, whether a split of `trees` reads it.
std::vector<bool> mark_split_features(TreeSpan trees, std::size_t n_features);

/// Returns, for each feature, whether a split reads it or a feature that is computed from it.
std::vector<bool> mark_features_in_use(const Model& model);

/// Throws InvalidInput if a column of `table` has values of another kind than in `schema`. `name`
/// is the parameter name for the message.
void check_column_kinds(const Schema& schema, const TableView& table, std::string_view name);

/// Whether `column` is read only through its text features, and so has no categories.
inline bool is_free_text_only(const Schema& schema, std::uint32_t column) {
  const auto has_column = [&](const TextEncoding& text) { return text.column == column; };
  return std::any_of(schema.derived.texts.begin(), schema.derived.texts.end(), has_column) &&
         schema.vocabularies.count(column) && schema.vocabularies.at(column).size() == 0;
}

class FeatureReader {
 public:
  /// The columns to read: those that `mark_features_in_use` marks, all, or the categorical ones.
  enum ColumnSelection : std::uint8_t { kInUse, kAll, kCategorical };

  /// The storage behind the result of `read_features`, which later calls reuse.
  struct Buffers {
    FeatureColumns features;
    SparseRows sparse_rows;
    std::vector<std::uint64_t> category_pairs;
    std::vector<std::uint32_t> pair_indices;
    std::vector<float*> derived_outputs;
    TextBuffers text;
  };

  /// `model` must outlive the reader. If `checks_spelling` is true, it warns once per column and
  /// table about an unknown category that differs from a known one only in spelling.
  explicit FeatureReader(const Model& model, ColumnSelection selection = kInUse,
                         bool checks_spelling = true);

  /// Throws InvalidInput if the number or types of the columns differ from those in training.
  /// `name` is the parameter name for error messages.
  void validate_table(const TableView& table, std::string_view name, Executor& executor) const;

  /// The value of an element that a sparse matrix does not store.
  double absent_value() const { return schema_.absent_is_missing ? NAN : 0; }

  /// Returns the features of some `rows` of a validated `table`. Row 0 of the result is
  /// `rows.begin`.
  TableView read_features(const TableView& table, Range rows, Buffers& buffers) const;

 private:
  struct CategoryLookup {
    std::uint32_t column;
    const Vocabulary* vocabulary;
    std::variant<KeyIndex<double>, KeyIndex<std::string_view>> index;
    std::shared_ptr<SpellingChecker> spelling_checker = {};  // null unless the column is text
    bool is_free_text = false;                               // if true, every value has category 0
  };

  template <class Key>
  void find_categories(const CategoryLookup& lookup, const KeyIndex<Key>& index, ColumnView column,
                       Range rows, std::uint32_t* out) const;
  template <class Key>
  void handle_unknown_values(const CategoryLookup& lookup, std::uint32_t unknown_category,
                             ColumnView column, Range rows, std::uint32_t* out) const;
  void append_derived_features(const TableView& table, Range rows, Buffers& buffers) const;
  void append_encoded_features(std::size_t n_rows, Buffers& buffers) const;

  const Schema& schema_;
  std::vector<std::uint32_t> numeric_columns_;
  DerivedFeatureReader derived_reader_;
  std::vector<bool> is_derived_selected_;  // by derived feature
  std::vector<CategoryLookup> category_lookups_;
  std::vector<KeyIndex<std::uint64_t>> pair_lookups_;  // by encoding
};

}  // namespace hornbeam
