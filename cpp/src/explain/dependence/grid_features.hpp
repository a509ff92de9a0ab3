// Expands a partial dependence Grid to its points, and computes the features that they determine.
#pragma once

#include "explain/perturbation_evaluator.hpp"
#include "hornbeam/partial_dependence.hpp"
#include "util/check.hpp"

namespace hornbeam {

/// Validates `grid`, and returns its number of points.
inline std::size_t count_grid_points(const Schema& schema, const Grid& grid) {
  require(!grid.empty(), "the grid has no columns; partial dependence needs at least one");
  std::size_t n_points = 1;
  for (const GridAxis& axis : grid) {
    validate_column_index(schema, axis.column);
    const std::string label = schema.label(axis.column);
    const auto has_same_column = [&](const GridAxis& other) { return other.column == axis.column; };
    require(std::count_if(grid.begin(), grid.end(), has_same_column) == 1, "column ", label,
            " is given twice; list each column once");
    require(axis.values.n_rows > 0, "the grid has no values for column ", label,
            "; pass at least one");
    require(axis.values.n_rows <= kMaxGridPoints / n_points, "the grid has over ", kMaxGridPoints,
            " points; pass fewer than ", axis.values.n_rows, " values for column ", label);
    n_points *= axis.values.n_rows;
  }
  return n_points;
}

/// How many of the columns that a split reads belong to the grid.
enum class GridOverlap : std::uint8_t { kNone, kPartial, kFull };

class GridFeatures {
 public:
  /// `reader` must outlive this object. `n_points` is the result of `count_grid_points`.
  GridFeatures(const Model& model, const FeatureReader& reader, const Grid& grid,
               std::size_t n_points, Executor& executor)
      : n_points_(n_points),
        views_(model.schema.n_columns, make_all_missing_view()),
        arrays_(model.schema.n_features()),
        depends_on_grid_(arrays_.size()),
        values_(reader, determined_features_) {
    std::size_t stride = n_points;
    for (const GridAxis& axis : grid) {
      stride /= axis.values.n_rows;
      const auto indices = std::make_shared<std::vector<std::int32_t>>(n_points);
      for (std::size_t i = 0; i < n_points; ++i)
        (*indices)[i] = static_cast<std::int32_t>(i / stride % axis.values.n_rows);
      columns_.push_back(make_dictionary_column(
          {ColumnView::of(indices->data()), n_points, indices}, axis.values));
      views_[axis.column] = columns_.back().view;
      depends_on_grid_[axis.column] = true;
    }
    reader.validate_table(table(), "grid", executor);
    const FeatureSources sources(model.schema);
    for (const std::uint32_t feature : list_used_features(model)) {
      const FeatureSource source = sources.get_source(feature);
      const bool has_first = depends_on_grid_[source.first_column];
      const bool has_last = depends_on_grid_[source.second_column];
      depends_on_grid_[feature] = has_first || has_last;
      if (has_first && has_last) determined_features_.push_back(feature);
    }
    values_.read_rows(table(), {nullptr, 0, n_points});
    for (std::size_t i = 0; i < determined_features_.size(); ++i)
      arrays_[determined_features_[i]] = values_[i];
  }

  std::size_t n_points() const { return n_points_; }
  /// A table with one row per point, in which the columns outside the grid are missing.
  TableView table() const { return {n_points_, views_}; }
  /// The returned row can evaluate only splits with GridOverlap::kFull.
  ArrayRow get_point(std::size_t index) const { return {arrays_.data(), index}; }

  GridOverlap compute_overlap(const Tree& tree, const Node& node) const {
    bool is_dependent = false, is_determined = true;
    for_each_split_feature(tree, node, [&](std::uint32_t feature) {
      is_dependent |= depends_on_grid_[feature];
      is_determined &= arrays_[feature] != nullptr;
    });
    if (!is_dependent) return GridOverlap::kNone;
    return is_determined ? GridOverlap::kFull : GridOverlap::kPartial;
  }

  /// Returns for each point whether every split of `tree` is known to select the same branch as at
  /// the previous point.
  std::vector<bool> find_unchanged_points(const Tree& tree,
                                          const CancellationCheck& check_cancelled) const {
    std::vector<std::uint8_t> is_unchanged(n_points_, true);
    is_unchanged[0] = false;
    for (const Node& node : tree.nodes) {
      const GridOverlap overlap = compute_overlap(tree, node);
      if (overlap == GridOverlap::kPartial) return std::vector<bool>(n_points_);
      if (overlap == GridOverlap::kNone) continue;
      check_cancelled();
      const Node* previous_child = nullptr;
      for (std::size_t point = 0; point < n_points_; ++point) {
        const Node* child = &find_child(tree, node, get_point(point));
        is_unchanged[point] &= child == std::exchange(previous_child, child);
      }
    }
    return {is_unchanged.begin(), is_unchanged.end()};
  }

 private:
  std::size_t n_points_;
  std::vector<Column> columns_;  ///< The storage of `views_`.
  std::vector<ColumnView> views_;
  std::vector<const double*> arrays_;  ///< For each feature; null unless the grid determines it.
  std::vector<bool> depends_on_grid_;  ///< For each feature.
  std::vector<std::uint32_t> determined_features_;
  FeatureArrays values_;
};

}  // namespace hornbeam
