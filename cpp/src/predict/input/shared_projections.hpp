// An optimization for models in which many oblique splits test the same few projections. Each
// distinct projection is computed once per row, as an additional feature, and the oblique splits
// become threshold splits on those features.
#pragma once

#include <optional>
#include <vector>

#include "data/feature_columns.hpp"
#include "predict/row_blocks.hpp"
#include "predict/tree_span.hpp"

namespace hornbeam {

/// Appends one feature for each of `projections`, starting at index `first_feature`. The values are
/// bitwise identical to those that an oblique split computes.
void append_projection_features(const std::vector<Projection>& projections,
                                std::size_t first_feature, FeatureColumns& features);

struct SharedProjections {
  std::vector<Projection> projections;  ///< Element `i` is feature `n_features + i`.
  std::vector<Tree> trees;              ///< Copies of the trees, without oblique splits.

  /// Returns nothing if the projections are too many, or are reused too rarely.
  static std::optional<SharedProjections> compile(TreeSpan trees, std::size_t n_features);
};

}  // namespace hornbeam
