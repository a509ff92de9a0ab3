#include "boosting/derived/boosting_input.hpp"

#include "boosting/auto_config/entity_effects.hpp"
#include "boosting/core/boosting_state.hpp"
#include "boosting/core/boosting_task.hpp"
#include "boosting/derived/calendar_selection.hpp"
#include "boosting/derived/period_effects.hpp"
#include "boosting/params/resolve_params.hpp"
#include "ensemble/training_setup.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

/// Returns the negative gradients of `sample` at the base scores, by output and then by row.
std::vector<double> compute_sample_residuals(TrainingData data, const LabelledTable& sample,
                                             const LossParams& loss_params, Executor& executor) {
  data.training = sample;
  data.training.features = {sample.features.n_rows(), make_all_missing_view()};
  data.column_names.clear();
  BoostingParams params;
  static_cast<LossParams&>(params) = loss_params;
  params.n_estimators = 1;
  const BoostingTask task(data, params, {}, {}, {}, executor);
  BoostingState state(task.training, task.objective, task.model.base_scores);
  state.compute_derivatives(task.objective.make_gradient_function(task.training), executor);
  std::vector<double> residuals(task.training.size() * task.model.n_outputs());
  std::transform(state.derivatives.gradients(), state.derivatives.gradients() + residuals.size(),
                 residuals.begin(), std::negate());
  return residuals;
}

/// Returns `column` if a member can be restricted to its training period.
std::optional<std::uint32_t> filter_period_column(std::optional<std::uint32_t> column,
                                                  const LabelledTable& table,
                                                  const BoostingParams& params) {
  if (!column || table.shard || !can_add_period_effects(params, *column)) return {};
  const ColumnView view = table.features.column(*column);
  return is_timestamp(view.kind) && !view.is_categorical ? column : std::nullopt;
}

ColumnChoice list_calendar_columns(const DerivedFeatureChoices& choices) {
  ColumnChoice choice;
  for (const CalendarFeature& feature : choices.calendar)
    choice.columns.insert(choice.columns.end(), feature.columns.begin(), feature.columns.end());
  if (choices.period_column) choice.columns.push_back(*choices.period_column);
  return choice;
}

}  // namespace

BoostingInput::BoostingInput(ValidationSetup& setup, const BoostingParams& user_params,
                             const std::optional<LabelledTable>& user_validation,
                             const BoostingControl& user_control, Executor& executor)
    : params(user_params), validation(user_validation), control(user_control), setup_(setup) {
  for (std::optional<ColumnChoice>* choice : {&params.calendar_features, &params.text_features}) {
    if (*choice && !(*choice)->is_automatic) continue;
    *choice = ColumnChoice{!params.n_estimators, {}};
  }
  if (control.configuration) {
    choices_ = control.configuration->derived;
    params.calendar_features = list_calendar_columns(choices_);
    params.text_features =
        ColumnChoice{false, {choices_.text_columns.begin(), choices_.text_columns.end()}};
  }
  const TrainingData& data = setup.data();
  const Model* initial_model = control.initial_model;
  const bool has_initial_features = initial_model && !initial_model->schema.derived.empty();
  if (!has_initial_features && !may_derive_features(data.training, params)) return;

  const Examples examples = make_examples(data.training, make_empty_model(data).class_counts(), "",
                                          is_survival(params.loss));
  const BoostingParams member_params = get_member_params();
  DerivationJob job{data, examples, member_params,
                    control.configuration ? restore_features(examples, executor)
                                          : choose_features(examples, executor),
                    initial_model};
  if (choices_.hides_period_column) setup.set_ignored_column(choices_.period_column);
  // Censored times and targets with offsets cannot be regressed on directly.
  if (is_survival(params.loss) || data.training.offsets) {
    job.compute_residuals = [&](const LabelledTable& sample) {
      return compute_sample_residuals(data, sample, params, executor);
    };
  }
  const DerivedFeatures& features = table_.emplace(job, executor).features();
  choices_.calendar = features.calendar;
  choices_.text_columns.clear();
  for (const TextEncoding& text : features.texts) choices_.text_columns.push_back(text.column);
  if (!features.empty()) widen_arguments();
  if (!control.configuration) return;
  // There may be fewer derived features than in the fit that chose the configuration.
  control.configuration = &configuration_.emplace(*control.configuration);
  const auto column_count = static_cast<std::int64_t>(data.training.features.n_columns());
  for (MemberConfiguration& member : configuration_->members) {
    if (member.params.max_features > column_count) member.params.max_features = column_count;
  }
}

DerivedFeaturePlan BoostingInput::list_candidates(const Examples& examples) const {
  const bool allows_differences = !params.interaction_cst && !grows_stumps(params);
  return plan_derived_features(setup_.data(), examples, params,
                               {params.monotonic_cst, allows_differences, get_id_column()});
}

std::optional<std::uint32_t> BoostingInput::get_id_column() const {
  return control.configuration ? control.configuration->entity_id_column
                               : setup_.dependence().entity_id_column;
}

BoostingParams BoostingInput::get_member_params() const {
  return declare_entity_id_categorical(params, get_id_column());
}

DerivedFeaturePlan BoostingInput::choose_features(const Examples& examples, Executor& executor) {
  DerivedFeaturePlan plan = list_candidates(examples);
  if (!params.calendar_features->is_automatic) return plan;
  choices_.period_column =
      filter_period_column(setup_.dependence().time_column, examples.table, get_member_params());
  CalendarSelection selection =
      select_calendar_features(setup_, params, plan, choices_.period_column, executor);
  plan.calendar = std::move(selection.features);
  choices_.hides_period_column = selection.should_hide_time;
  return plan;
}

// A feature is omitted if it is no candidate for the new rows, for example because it is constant.
DerivedFeaturePlan BoostingInput::restore_features(const Examples& examples, Executor& executor) {
  DerivedFeaturePlan plan = list_candidates(examples);
  erase_matching(plan.calendar, [&](const CalendarFeature& candidate) {
    return !contains_value(choices_.calendar, candidate);
  });
  const std::optional<std::uint32_t> column = choices_.period_column;
  require(filter_period_column(column, examples.table, get_member_params()) == column,
          "configuration: period_column needs a timestamp column on one machine, and parameters "
          "that constrain neither it nor the shape of the trees; set it to None");
  const bool assumes_no_shift =
      choices_.hides_period_column || contains_if(plan.calendar, is_annual);
  if (column && assumes_no_shift && has_recent_shift(setup_, params, plan, *column, executor)) {
    choices_.hides_period_column = false;
    erase_matching(plan.calendar, is_annual);
  }
  return plan;
}

void BoostingInput::widen_arguments() {
  setup_.replace_features(table_->data());
  params = table_->widen_params(params);
  table_->widen_column_count("max_features_per_tree", params.max_features_per_tree);
  if (params.interaction_cst) table_->widen_column_sets("interaction_cst", *params.interaction_cst);
  if (validation) validation = table_->widen_validation_table(*validation);
  // The entries of the caller's cache would outlive the widened table.
  control.cache = nullptr;
  if (control.initial_model)
    control.initial_model =
        &initial_model_.emplace(detach_derived_features(*control.initial_model));
}

void BoostingInput::add_period_member(BoostingResult& result, Executor& executor) {
  if (!choices_.period_column) return;
  choices_.period_round_count =
      add_period_effects(setup_, get_member_params(), *choices_.period_column,
                         choices_.period_round_count, result, executor);
}

}  // namespace hornbeam
