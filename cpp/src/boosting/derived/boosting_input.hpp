// Chooses and fits the derived features of a boosting fit, and adapts the fit's arguments to the
// widened table. Without derived features, the arguments are unchanged.
#pragma once

#include "boosting/validation/validation_setup.hpp"
#include "features/derived/derived_table.hpp"

namespace hornbeam {

class BoostingInput {
 public:
  /// Widens the table of `setup`, which must outlive this object. The choices of a configuration in
  /// `user_control` replace the automatic selection.
  BoostingInput(ValidationSetup& setup, const BoostingParams& user_params,
                const std::optional<LabelledTable>& user_validation,
                const BoostingControl& user_control, Executor& executor);
  BoostingInput(const BoostingInput&) = delete;

  /// Converts a model of the widened table to a model of the user's table.
  void attach_features(Model& model) const {
    if (table_) table_->attach_features(model);
  }
  /// Adds the member for the training period to `result`, if the table is a time series.
  void add_period_member(BoostingResult& result, Executor& executor);
  /// What a refit needs to derive the same features without a search.
  const DerivedFeatureChoices& choices() const { return choices_; }

  BoostingParams params;
  std::optional<LabelledTable> validation;
  BoostingControl control;

 private:
  std::optional<std::uint32_t> get_id_column() const;
  /// `params`, with any entity id declared as categorical.
  BoostingParams get_member_params() const;
  DerivedFeaturePlan list_candidates(const Examples& examples) const;
  DerivedFeaturePlan choose_features(const Examples& examples, Executor& executor);
  DerivedFeaturePlan restore_features(const Examples& examples, Executor& executor);
  void widen_arguments();

  ValidationSetup& setup_;
  DerivedFeatureChoices choices_;
  std::optional<DerivedTable> table_;
  std::optional<Model> initial_model_;
  std::optional<BoostingConfiguration> configuration_;
};

}  // namespace hornbeam
