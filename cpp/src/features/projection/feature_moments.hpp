// Computes the feature moments that SHAP uses to divide the attribution of an oblique split among
// the columns of its projection.
#pragma once

#include "data/examples.hpp"
#include "hornbeam/model.hpp"

namespace hornbeam {

/// Sets `model.schema.column_moments` for each column that a projection of `model` reads, from a
/// sample of the column's clipped values.
void compute_feature_moments(const Examples& examples, Model& model);

}  // namespace hornbeam
