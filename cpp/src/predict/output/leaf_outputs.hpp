// The outputs that depend on the individual leaves of a row, not only on the sum of their values.
// They implement Predictor::predict_leaves and Predictor::predict_quantiles.
#pragma once

#include "predict/input/feature_reader.hpp"
#include "predict/tree_span.hpp"

namespace hornbeam {

/// Some trees of a model, with the reader of its features.
struct ModelSlice {
  const Model& model;
  TreeSpan trees;
  const FeatureReader& reader;
};

void write_leaf_indices(ModelSlice slice, const TableView& table, std::int32_t* out,
                        Executor& executor);
void write_quantiles(ModelSlice slice, const TableView& table, const std::vector<double>& levels,
                     double* out, Executor& executor);

}  // namespace hornbeam
