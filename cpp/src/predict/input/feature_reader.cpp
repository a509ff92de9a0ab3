#include "predict/input/feature_reader.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "data/columns/dictionary_reader.hpp"
#include "data/sparse/sparse_rows.hpp"
#include "model/conditions.hpp"
#include "predict/input/spelling_checker.hpp"

namespace hornbeam {
namespace {

const char* describe_column_kind(ColumnKind kind) {
  constexpr const char* kDescriptions[] = {
      "numbers",           "text",      "dates or times without a zone",
      "times with a zone", "durations", "times of day"};
  return kDescriptions[static_cast<std::size_t>(kind)];
}

const char* suggest_conversion(ColumnKind expected, ColumnKind actual) {
  if (expected == ColumnKind::kText) return "convert it to text, formatted as in training";
  if (expected == ColumnKind::kInstant && actual == ColumnKind::kLocalTime)
    return "set its time zone";
  if (expected == ColumnKind::kLocalTime && actual == ColumnKind::kInstant)
    return "convert it to the training data's local time, and drop the zone";
  return actual == ColumnKind::kText ? "parse it first" : "convert it to that type";
}

/// Repeats the lookup, after rounding, for the `values` whose element of `categories` is 0.
void find_rounded_codes(const KeyIndex<double>& index, CodeRounding rounding, const double* values,
                        std::size_t count, std::uint32_t* categories) {
  if (rounding == CodeRounding::kNone) return;
  for (std::size_t i = 0; i < count; ++i) {
    if (categories[i] != 0 || !(std::abs(values[i]) <= UINT32_MAX)) continue;
    const double code = rounding == CodeRounding::kTruncate
                            ? std::trunc(values[i])
                            : std::floor(static_cast<float>(values[i]));
    index.find(&code, 1, categories + i);
  }
}

/// Returns the end of an error message, which is empty unless the column has a text value.
std::string quote_first_text(const ColumnView& column, std::size_t row_count) {
  for (std::size_t row = 0; column.kind == ColumnKind::kText && row < row_count; ++row) {
    std::string_view text;
    read_text(column, {nullptr, row, 1}, &text);
    if (text.data()) return " (its first value is '" + std::string(text.substr(0, 60)) + "')";
  }
  return "";
}

}  // namespace

std::vector<bool> mark_split_features(TreeSpan trees, std::size_t n_features) {
  std::vector<bool> is_used(n_features);
  for (const Tree& tree : trees) {
    for (const Node& node : tree.nodes)
      for_each_split_feature(tree, node, [&](std::uint32_t feature) { is_used[feature] = true; });
  }
  return is_used;
}

std::vector<bool> mark_features_in_use(const Model& model) {
  std::vector<bool> is_used = mark_split_features(get_all_trees(model), model.schema.n_features());
  for (const CategoricalEncoding& encoding : model.schema.encodings) {
    for (const std::uint32_t column : encoding.columns) is_used[column] = true;
  }
  std::size_t feature = model.schema.n_columns;
  for (const auto& columns : model.schema.derived.list_source_columns()) {
    if (is_used[feature++]) is_used[columns.front()] = is_used[columns.back()] = true;
  }
  return is_used;
}

void check_column_kinds(const Schema& schema, const TableView& table, std::string_view name) {
  for (std::size_t i = 0; i < schema.n_columns; ++i) {
    const ColumnKind expected = schema.kind(i), actual = table.column(i).kind;
    if (actual != expected && expected != ColumnKind::kEmpty &&
        has_values(table.column(i), {nullptr, 0, table.n_rows()})) {
      throw_invalid_input(
          "column ", schema.label(i), " of ", name, " contains ", describe_column_kind(actual),
          ", but the model was fitted on ", describe_column_kind(expected), "; ",
          suggest_conversion(expected, actual), quote_first_text(table.column(i), table.n_rows()));
    }
  }
}

FeatureReader::FeatureReader(const Model& model, ColumnSelection selection, bool checks_spelling)
    : schema_(model.schema), derived_reader_(schema_.derived) {
  const std::vector<bool> is_used = mark_features_in_use(model);
  for (std::size_t i = schema_.n_columns; i < schema_.n_unencoded_features(); ++i)
    is_derived_selected_.push_back(is_used[i] || selection != kInUse);
  for (std::uint32_t column = 0; column < schema_.n_columns; ++column) {
    const bool is_selected =
        is_used[column] || (selection != kInUse && schema_.kind(column) != ColumnKind::kEmpty);
    const auto entry = schema_.vocabularies.find(column);
    if (entry == schema_.vocabularies.end()) {
      if (is_selected && selection != kCategorical) numeric_columns_.push_back(column);
      continue;
    }
    // An unknown category must raise an error even in a column that no split reads.
    const Vocabulary& vocabulary = entry->second;
    if (!is_selected && vocabulary.unknown_policy != UnknownCategoryPolicy::kError) continue;
    CategoryLookup& lookup =
        category_lookups_.emplace_back(CategoryLookup{column, &vocabulary, {}});
    lookup.is_free_text = is_free_text_only(schema_, column);
    if (const auto* strings = std::get_if<std::vector<std::string>>(&vocabulary.values)) {
      const std::vector<std::string_view> keys(strings->begin(), strings->end());
      lookup.index.emplace<1>().insert(keys.data(), keys.size(), nullptr);
      if (checks_spelling)
        lookup.spelling_checker = std::make_shared<SpellingChecker>(schema_, column);
    } else {
      const std::vector<double>& numbers = std::get<0>(vocabulary.values);
      std::get<0>(lookup.index).insert(numbers.data(), numbers.size(), nullptr);
    }
  }
  for (const CategoricalEncoding& encoding : schema_.encodings)
    pair_lookups_.emplace_back().insert(encoding.pairs.data(), encoding.pairs.size(), nullptr);
}

void FeatureReader::validate_table(const TableView& table, std::string_view name,
                                   Executor& executor) const {
  // scikit-learn's estimator checks search for this exact message.
  require(table.n_columns() == schema_.n_columns, name, " has ", table.n_columns(),
          " features, but the model is expecting ", schema_.n_columns, " features as input");
  if (table.sparse()) validate_sparse_matrix(table, name, executor);
  if (table.is_numeric_matrix() && schema_.kinds.empty()) return;
  for (const CategoryLookup& lookup : category_lookups_) {
    if (lookup.spelling_checker) lookup.spelling_checker->start_table();
  }
  check_column_kinds(schema_, table, name);
}

template <class Key>
void FeatureReader::find_categories(const CategoryLookup& lookup, const KeyIndex<Key>& index,
                                    ColumnView column, Range rows, std::uint32_t* out) const {
  const auto unknown_category = static_cast<std::uint32_t>(index.keys().size() + 1);
  bool has_unknown = false;
  const auto look_up_rows = [&](ColumnView values, Range value_rows, std::uint32_t* categories) {
    const auto look_up_block = [&](const Key* keys, std::size_t offset, std::size_t n_keys) {
      std::uint32_t* block = categories + offset;
      index.find(keys, n_keys, block);
      if constexpr (std::is_same_v<Key, double>)
        find_rounded_codes(index, lookup.vocabulary->rounding, keys, n_keys, block);
      std::uint32_t unknown_count = 0;
      for (std::size_t i = 0; i < n_keys; ++i) {
        const bool is_unknown = (block[i] == 0) & !keys::Slot<Key>::is_missing(keys[i]);
        block[i] += is_unknown * unknown_category;
        unknown_count += is_unknown;
      }
      has_unknown |= unknown_count > 0;
    };
    for_each_value_block<Key>(values, {nullptr, value_rows.begin, value_rows.size()},
                              look_up_block);
  };
  constexpr std::size_t kMaxRows = ColumnReader::kMaxBlockRows;
  const DictionaryReader* dictionary = DictionaryReader::from_column(column);
  if (dictionary && dictionary->values.n_rows < std::min(rows.size(), kMaxRows)) {
    // The dictionary has fewer entries than there are rows, so look up each entry only once.
    std::uint32_t entry_categories[kMaxRows];
    entry_categories[0] = 0;
    look_up_rows(dictionary->values.view, {0, dictionary->values.n_rows}, entry_categories + 1);
    for (std::size_t offset = 0; offset < rows.size(); offset += kMaxRows) {
      const std::size_t n_rows = std::min(kMaxRows, rows.size() - offset);
      dictionary->read_entries({nullptr, rows.begin + offset, n_rows}, out + offset);
      for (std::size_t i = offset; i < offset + n_rows; ++i) out[i] = entry_categories[out[i]];
    }
  } else {
    look_up_rows(column, rows, out);
  }
  if (has_unknown) handle_unknown_values<Key>(lookup, unknown_category, column, rows, out);
}

template <class Key>
void FeatureReader::handle_unknown_values(const CategoryLookup& lookup,
                                          std::uint32_t unknown_category, ColumnView column,
                                          Range rows, std::uint32_t* out) const {
  const UnknownCategoryPolicy policy = lookup.vocabulary->unknown_policy;
  if (policy != UnknownCategoryPolicy::kError) {
    if (lookup.spelling_checker) lookup.spelling_checker->check_rows(column, rows, out);
    if (policy == UnknownCategoryPolicy::kMissing)
      std::replace(out, out + rows.size(), unknown_category, 0u);
    return;
  }
  // The unknown value may be an entry of a dictionary that no row refers to.
  const std::size_t row = std::find(out, out + rows.size(), unknown_category) - out;
  if (row == rows.size()) return;
  const auto throw_error = [&](const Key* key, std::size_t, std::size_t) {
    const std::string* spelling = nullptr;
    if constexpr (std::is_same_v<Key, std::string_view>) {
      if (lookup.spelling_checker) spelling = lookup.spelling_checker->find_known_spelling(*key);
    }
    throw_invalid_input(
        "column ", schema_.label(lookup.column), " has '", std::setprecision(15), *key,
        "', which is not a category of the training data; ",
        spelling ? "it differs from '" + *spelling + "' only by case, whitespace or Unicode form"
                 : "replace it with a missing value, or fit with handle_unknown='rare'");
  };
  for_each_value_block<Key>(column, {nullptr, rows.begin + row, 1}, throw_error);
}

void FeatureReader::append_derived_features(const TableView& table, Range rows,
                                            Buffers& buffers) const {
  if (is_derived_selected_.empty()) return;
  buffers.derived_outputs.assign(is_derived_selected_.size(), nullptr);
  for (std::size_t i = 0; i < is_derived_selected_.size(); ++i) {
    if (is_derived_selected_[i]) {
      buffers.derived_outputs[i] = buffers.features.allocate_column<float>(schema_.n_columns + i);
    } else {
      buffers.features.set_column(schema_.n_columns + i, make_all_missing_view());
    }
  }
  derived_reader_.compute_features(table, rows, buffers.derived_outputs.data(), buffers.text);
}

void FeatureReader::append_encoded_features(std::size_t n_rows, Buffers& buffers) const {
  std::size_t feature = schema_.n_columns + is_derived_selected_.size();
  for (std::size_t encoding_index = 0; encoding_index < pair_lookups_.size(); ++encoding_index) {
    const CategoricalEncoding& encoding = schema_.encodings[encoding_index];
    const std::uint32_t* entries = buffers.features.categories(encoding.columns[0]);
    if (encoding.columns.size() == 2) {
      const std::uint32_t* second_categories = buffers.features.categories(encoding.columns[1]);
      buffers.category_pairs.resize(n_rows);
      buffers.pair_indices.resize(n_rows);
      for (std::size_t i = 0; i < n_rows; ++i)
        buffers.category_pairs[i] = pack_category_pair(entries[i], second_categories[i]);
      pair_lookups_[encoding_index].find(buffers.category_pairs.data(), n_rows,
                                         buffers.pair_indices.data());
      entries = buffers.pair_indices.data();
    }
    for (const EncodedFeature& encoded : encoding.encoded_features) {
      float* __restrict out = buffers.features.allocate_column<float>(feature++);
      for (std::size_t i = 0; i < n_rows; ++i) out[i] = encoded.values[entries[i]];
    }
  }
}

TableView FeatureReader::read_features(const TableView& table, Range rows, Buffers& buffers) const {
  FeatureColumns& features = buffers.features;
  SparseRows& sparse_rows = buffers.sparse_rows;
  const std::size_t n_rows = rows.size(), n_columns = table.n_columns();
  // If a column's kind differs from the schema's, `validate_table` found only missing values in it.
  if (table.sparse()) {
    sparse_rows = *table.sparse();
    sparse_rows.absent_value = absent_value();
    sparse_rows.row_offsets = offset_column(sparse_rows.row_offsets, rows.begin);
    features.reset({n_rows, n_columns, &sparse_rows});
  } else if (table.column_stride() != 0 && table.is_numeric_matrix() && category_lookups_.empty()) {
    features.reset(
        {n_rows, n_columns, offset_column(table.column(0), rows.begin), table.column_stride()});
  } else {
    features.reset({n_rows, n_columns, make_all_missing_view(), 0});
    for (const std::uint32_t index : numeric_columns_) {
      const ColumnView column = table.column(index);
      if (column.kind != schema_.kind(index)) continue;
      if (is_numeric_array(column.type)) {
        features.set_column(index, offset_column(column, rows.begin));
      } else {
        read_column(column, nullptr, rows, features.allocate_column<double>(index));
      }
    }
  }
  const Range source_rows = table.sparse() ? Range{0, n_rows} : rows;
  for (const CategoryLookup& lookup : category_lookups_) {
    const ColumnView column =
        (table.sparse() ? TableView(n_rows, n_columns, &sparse_rows) : table).column(lookup.column);
    std::uint32_t* out = features.allocate_column<std::uint32_t>(lookup.column);
    if (column.kind != schema_.kind(lookup.column) || lookup.is_free_text) {
      std::fill_n(out, n_rows, 0);
      continue;
    }
    std::visit([&](const auto& index) { find_categories(lookup, index, column, source_rows, out); },
               lookup.index);
  }
  append_derived_features(table, rows, buffers);
  append_encoded_features(n_rows, buffers);
  return features.view();
}

}  // namespace hornbeam
