// Splits the training rows into a training set and a validation set: at random, by group, by time
// block, or by taking the last rows.
#pragma once

#include "boosting/auto_config/internal_params.hpp"
#include "data/examples.hpp"
#include "hornbeam/boosting.hpp"
#include "hornbeam/error.hpp"
#include "util/random.hpp"

namespace hornbeam {

/// Returns whether a fit holds out some of its training rows for validation.
bool uses_validation_split(const BoostingParams& params, bool has_validation_set);

/// Turns off early stopping, and clears the parameters that need validation rows.
void disable_validation(BoostingParams& params);

struct ValidationSplitParams {
  double fraction;
  ValidationSplit split;
  GroupSource group_source;
  /// Must be less than `1 / fraction`. The folds are disjoint unless the user passed the groups.
  std::size_t fold_index;
  RandomKey key;
};

/// Removes about `params.fraction` of the rows from `examples` and returns them. No group is split.
/// Random rows and detected groups are stratified by class, and leave every class a training row.
Examples split_off_validation_set(Examples& examples, std::size_t n_classes,
                                  const ValidationSplitParams& params);

/// An error that the same fit might not raise without a validation split.
struct ValidationSplitError : InvalidInput {
  using InvalidInput::InvalidInput;
};

/// Returns `function()`. If `has_split` is true, converts `InvalidInput` to `ValidationSplitError`.
template <class Function>
auto rethrow_as_validation_split_error(bool has_split, const Function& function) {
  try {
    return function();
  } catch (const InvalidInput& error) {
    if (has_split) throw ValidationSplitError(error.what());
    throw;
  }
}

}  // namespace hornbeam
