// Prepares a boosting fit for validation, once and before any features are binned. It checks the
// inputs, tests whether the training rows are dependent, and assigns dependent rows to groups that
// the validation split and target encoding keep together.
#pragma once

#include "boosting/validation/row_dependence.hpp"

namespace hornbeam {

class ValidationSetup {
 public:
  /// `user_data` and `params` must outlive this object.
  ValidationSetup(const TrainingData& user_data, const BoostingParams& params,
                  bool has_validation_set, Executor& executor);
  ValidationSetup(const ValidationSetup&) = delete;

  /// The user's data, with any detected groups in `training.groups`.
  const TrainingData& data() const { return data_; }
  /// The training rows of `data()`. They are available only if `n_estimators` is automatic.
  const Examples& examples() const { return *examples_; }
  const RowDependence& dependence() const { return dependence_; }
  bool has_user_groups() const { return data_.training.groups && dependence_.groups.empty(); }

  /// Describes how the validation rows are chosen, for `validation_split_` and
  /// `validation_reason_`.
  ValidationRecord make_record() const;
  /// Replaces the features and column names by those of `widened`, which has the same rows.
  void replace_features(const TrainingData& widened);
  /// The time column that the ensemble members must not split on, because it only memorizes.
  std::optional<std::uint32_t> ignored_column() const { return ignored_column_; }
  void set_ignored_column(std::optional<std::uint32_t> column) { ignored_column_ = column; }
  /// Removes the detected groups, which must exist, so that the rows are treated as independent.
  void discard_dependence();

 private:
  const BoostingParams& params_;
  bool has_validation_set_;
  TrainingData data_;
  std::optional<Examples> examples_;
  RowDependence dependence_;
  std::optional<std::uint32_t> ignored_column_;
};

}  // namespace hornbeam
