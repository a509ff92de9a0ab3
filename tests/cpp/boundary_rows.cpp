#include "boundary_rows.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "util/random.hpp"

namespace hornbeam {
namespace {

/// Returns the candidate values of each column.
std::vector<std::vector<double>> collect_boundary_values(const Model& model) {
  std::vector<std::vector<double>> numbers(model.schema.n_columns,
                                           {NAN, 0, 1, -0.3, DBL_MAX, -HUGE_VAL, HUGE_VAL});
  for (const Tree& tree : model.trees) {
    for (const Node& node : tree.nodes) {
      if (node.type != NodeType::kThreshold || node.operand >= numbers.size()) continue;
      numbers[node.operand].push_back(node.threshold);
      numbers[node.operand].push_back(std::nextafter(node.threshold, HUGE_VAL));
    }
  }
  for (const auto& [column, vocabulary] : model.schema.vocabularies) {
    if (vocabulary.unknown_policy == UnknownCategoryPolicy::kError) numbers[column] = {NAN};
    if (const auto* known_values = std::get_if<std::vector<double>>(&vocabulary.values))
      numbers[column].insert(numbers[column].end(), known_values->begin(), known_values->end());
  }
  return numbers;
}

std::string_view draw_text(const Vocabulary& vocabulary, RandomKey key) {
  const auto& known_values = std::get<std::vector<std::string>>(vocabulary.values);
  const std::size_t index = key.draw_below(known_values.size() + 2);
  if (index < known_values.size()) return known_values[index];
  const bool is_unknown =
      index == known_values.size() && vocabulary.unknown_policy != UnknownCategoryPolicy::kError;
  return is_unknown ? "unknown" : std::string_view();
}

bool accepts_any_numbers(const Schema& schema) {
  const auto rejects_unknown = [](const auto& entry) {
    return entry.second.unknown_policy == UnknownCategoryPolicy::kError;
  };
  const auto is_number = [](ColumnKind kind) { return kind == ColumnKind::kNumber; };
  return std::all_of(schema.kinds.begin(), schema.kinds.end(), is_number) &&
         std::none_of(schema.vocabularies.begin(), schema.vocabularies.end(), rejects_unknown);
}

}  // namespace

BoundaryRows::BoundaryRows(const Model& model, std::size_t n_rows)
    : accepts_matrices_(accepts_any_numbers(model.schema)) {
  const Schema& schema = model.schema;
  const std::vector<std::vector<double>> numbers = collect_boundary_values(model);
  for (std::size_t row = 0; row < n_rows; ++row) {
    for (std::uint32_t column = 0; column < schema.n_columns; ++column) {
      const RandomKey key = RandomKey(row)[column];
      const double number = numbers[column][key.draw_below(numbers[column].size())];
      doubles_.push_back(number);
      floats_.push_back(static_cast<float>(number));
      texts_.push_back(schema.kind(column) == ColumnKind::kText
                           ? draw_text(schema.vocabularies.at(column), key)
                           : std::string_view());
      if (key[0].draw_below(24) == 0) {
        sparse_values_.push_back(number);
        column_indices_.push_back(column);
      }
    }
    row_offsets_.push_back(static_cast<std::int32_t>(sparse_values_.size()));
  }
  for (std::uint32_t column = 0; column < schema.n_columns; ++column) {
    const ColumnKind kind = schema.kind(column);
    ColumnView view = kind == ColumnKind::kText ? ColumnView::of(&texts_[column])
                                                : ColumnView::of(&doubles_[column]);
    view.stride *= schema.n_columns;
    view.kind = kind == ColumnKind::kEmpty ? ColumnKind::kNumber : kind;
    views_.push_back(view);
  }
  sparse_ = {ColumnView::of(row_offsets_.data()), ColumnView::of(column_indices_.data()),
             ColumnView::of(sparse_values_.data()), sparse_values_.size()};
}

std::vector<TableView> BoundaryRows::get_all_layouts(std::size_t n_rows) const {
  if (!accepts_matrices_) return {get_column_table(n_rows)};
  return {get_column_table(n_rows),
          TableView::row_major(floats_.data(), n_rows, views_.size()),
          TableView::row_major(doubles_.data(), n_rows, views_.size()),
          {n_rows, views_.size(), &sparse_}};
}

}  // namespace hornbeam
