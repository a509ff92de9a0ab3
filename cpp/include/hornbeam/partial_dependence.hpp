// Partial dependence (Friedman, 2001) is the mean prediction when some columns are set to each
// point of a grid. Every function requires a valid model.
#pragma once

#include <optional>
#include <vector>

#include "hornbeam/columns.hpp"
#include "hornbeam/predictor.hpp"

namespace hornbeam {

constexpr std::size_t kMaxGridPoints = 1'000'000;

struct GridAxis {
  std::uint32_t column;
  Column values;
};

/// The points of a grid are the Cartesian product of its axes, with the last axis varying fastest.
using Grid = std::vector<GridAxis>;

struct DependenceJob {
  TableView table;
  Grid grid;
  Output output = Output::kResponse;       ///< kResponse or kRaw.
  std::optional<ColumnView> weights = {};  ///< The weights of the rows in the mean.
  std::optional<TableView> offsets = {};   ///< If the model requires them.
};

/// Returns the mean prediction over the rows, as points x values. If `curves` is not null, it
/// receives the individual conditional expectation curves, as rows x points x values.
std::vector<double> compute_partial_dependence(const Model& model, const DependenceJob& job,
                                               double* curves, Executor& executor);

/// Returns points x raw scores without reading a table, like scikit-learn's "recursion" method: at
/// a split on a column outside the grid, the children are averaged by their covers.
std::vector<double> compute_recursive_partial_dependence(const Model& model, const Grid& grid,
                                                         Executor& executor);

}  // namespace hornbeam
