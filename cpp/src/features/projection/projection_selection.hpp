// Selects projections, which are linear combinations of numeric columns, to be binned as additional
// features. Axis-aligned splits can only approximate an oblique boundary. Splits on a few
// projections give most of the accuracy of oblique splits at the speed of histograms.
#pragma once

#include "data/examples.hpp"
#include "features/projection/projection_mode.hpp"
#include "features/projection/standardized_sample.hpp"

namespace hornbeam {

constexpr std::size_t kProjectionSampleRows = kMaxSampleRows;

struct ProjectionSelectionTask {
  const TableView& features;
  const RowSet& rows;
  const std::vector<std::uint32_t>& columns;  ///< The numeric columns that projections may read.
  const TableView& residuals;                 ///< One column for each output.
  ProjectionMode mode;
};

/// Returns the linear fit of each output. In mode kLinearAndPairs, these are followed by the sums
/// and differences of two columns that best explain the residuals of an additive model. Columns
/// that are unrelated to `task.residuals` are excluded.
std::vector<Projection> select_projections(const ProjectionSelectionTask& task, Executor& executor);

/// Replaces each threshold split on feature `first_feature + i` by an oblique split on
/// `projections[i]`.
void convert_to_oblique_splits(const std::vector<Projection>& projections,
                               std::size_t first_feature, Tree& tree);

}  // namespace hornbeam
