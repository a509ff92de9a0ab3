// Conversion of the tuples that `TrainingData.to_core` builds in Python to the core's types.
#pragma once

#include <pybind11/stl.h>

#include "bindings.hpp"
#include "hornbeam/training.hpp"
#include "tables.hpp"

namespace hornbeam::python {

/// The features, the targets (one column each) and the sample weights.
using LabeledArrays = std::tuple<py::object, py::array, std::optional<py::array>>;
/// By column index, the transitions and offsets of a `TimeZone`.
using TransitionTables =
    std::map<std::uint32_t, std::pair<std::vector<double>, std::vector<double>>>;
/// The labeled arrays, the class labels of each target, the feature names, and the time zones.
using TrainingArrays =
    std::tuple<LabeledArrays, std::vector<ClassLabels>, std::vector<std::string>, TransitionTables>;

inline LabelledTable make_labeled_table(const LabeledArrays& arrays) {
  const auto& [X, y, weights] = arrays;
  LabelledTable table{make_table_view(X), make_matrix_view(y), {}};
  if (weights) table.weights = make_column_view(*weights, table.features.n_rows());
  if (py::isinstance<Table>(X)) table.shard = X.cast<const Table&>().shard;
  return table;
}

inline TrainingData make_training_data(const TrainingArrays& data) {
  const auto& [arrays, classes, names, time_zones] = data;
  TrainingData result{make_labeled_table(arrays), classes, names};
  for (const auto& [column, table] : time_zones)
    result.time_zones[column] = {table.first, table.second};
  return result;
}

}  // namespace hornbeam::python
