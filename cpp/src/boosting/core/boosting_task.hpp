// A boosting task is everything that a fit needs before its first tree: the resolved parameters,
// the training and validation examples, the objective, the base scores and the binned features.
#pragma once

#include "boosting/auto_config/internal_params.hpp"
#include "boosting/core/prepared_data.hpp"
#include "hornbeam/boosting.hpp"

namespace hornbeam {

struct BoostingTask {
  BoostingTask(const TrainingData& data, const BoostingParams& user_params, InternalParams internal,
               const std::optional<LabelledTable>& validation_set, const BoostingControl& control,
               Executor& executor);
  BoostingTask(const BoostingTask&) = delete;

  const BinnedTable& table() const { return *prepared->table; }
  /// Returns whether the validation rows were split off the training table.
  bool has_validation_split() const { return params.validation_fraction.has_value(); }
  /// Returns the automatic L2 term, in the units of the derivatives of `output`.
  double compute_automatic_l2(const LossOutput& output) const {
    return internal_params.l2_factor * regularization_unit * output.typical_hessian;
  }

  Model model;  ///< Has no trees.
  BoostingParams params;
  InternalParams internal_params;
  /// The features of `training` and `validation` are the prepared ones, not the columns of X.
  Examples training;
  std::optional<Examples> validation;
  bool has_user_validation_set;
  /// The typical sample weight, capped at 1. Automatic regularization is scaled by it, so that it
  /// does not dominate small weights, while integer weights stay equivalent to repeated rows.
  double regularization_unit;
  Objective objective;
  std::shared_ptr<const PreparedData> prepared;
  BinnedColumns validation_columns;

 private:
  void split_validation_rows(std::size_t n_classes);
  void prepare_features(const Examples& all_examples,
                        const std::optional<LabelledTable>& validation_set,
                        const BoostingControl& control, Executor& executor);
  void bin_validation_rows(Executor& executor);

  FeatureReader::Buffers validation_buffers_;  // Owns the features of X_val.
};

}  // namespace hornbeam
