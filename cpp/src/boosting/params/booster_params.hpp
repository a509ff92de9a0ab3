// Converts resolved `BoostingParams` to the form that the booster uses: features instead of
// columns, and regularization in the units of each output's derivatives.
#pragma once

#include "boosting/core/boosting_task.hpp"
#include "boosting/leaves/leaf_fitter.hpp"
#include "tree/driver/newton/newton_params.hpp"

namespace hornbeam {

struct BoosterParams {
  NewtonParams tree;
  LeafParams leaves;
  std::vector<double> min_gains;  ///< By output.
  RandomKey key;
};

BoosterParams make_booster_params(const BoostingTask& task);

}  // namespace hornbeam
