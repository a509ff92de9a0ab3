// The entry point of gradient boosting. It validates the options, and then either runs the
// hyperparameter search or trains a single model, with any warm start or checkpoint.
#include "boosting/auto_config/portfolio_search.hpp"
#include "boosting/checkpoint/checkpoint.hpp"
#include "boosting/core/training_run.hpp"
#include "boosting/derived/boosting_input.hpp"
#include "boosting/refit/configuration.hpp"
#include "boosting/refit/refit.hpp"
#include "ensemble/training_setup.hpp"
#include "features/schema/quantized_shard.hpp"

namespace hornbeam {
namespace {

constexpr double kDefaultCheckpointSeconds = 60;

void check_control(const BoostingControl& control) {
  const double time_limit = control.time_limit.value_or(1);
  require(time_limit > 0, "time_limit must be above 0 seconds; got ", time_limit);
  const double interval = control.checkpoint_interval.value_or(0);
  require(interval >= 0, "checkpoint_interval must be at least 0 seconds; got ", interval);
  require(control.checkpoint || !control.checkpoint_interval,
          "checkpoint_interval needs a checkpoint; pass a path as checkpoint");
  require(!control.checkpoint || !control.initial_model,
          "checkpoint cannot be combined with warm_start; use the checkpoint alone, which resumes "
          "with any n_estimators");
}

void grow_rounds(TrainingRun& run, const BoostingTask& task, const BoostingInput& input,
                 const Checkpoint* checkpoint, const Stopwatch& stopwatch, Executor& executor) {
  const BoostingControl& control = input.control;
  // The first round is always saved, so that an invalid path fails early.
  double next_save_time = 0;
  for (bool should_stop = run.is_done(); !should_stop;) {
    run.grow_round(executor);
    const double seconds = stopwatch.elapsed_seconds();
    should_stop = (control.on_round && control.on_round(run.make_progress(seconds, executor))) ||
                  run.is_done() || is_time_limit_reached(control, seconds, task);
    if (!checkpoint || !(should_stop || seconds >= next_save_time)) continue;
    Model model = run.build_model(run.n_rounds());
    input.attach_features(model);
    checkpoint->save(model);
    next_save_time = stopwatch.elapsed_seconds() +
                     control.checkpoint_interval.value_or(kDefaultCheckpointSeconds);
  }
}

BoostingResult train_single_model(const ValidationSetup& setup, const BoostingInput& input,
                                  const Stopwatch& stopwatch, Executor& executor) {
  const BoostingParams& params = input.params;
  const std::optional<LabelledTable>& validation = input.validation;
  const BoostingControl& control = input.control;
  const TrainingData& data = setup.data();
  InternalParams internal_params;
  internal_params.group_source = setup.dependence().source;
  // A single model has no entity-effects stage, so its target encoding must use rows of the same
  // entity.
  internal_params.encodes_by_group = !setup.dependence().entity_id_column;
  const BoostingTask task(data, params, internal_params, validation, control, executor);
  std::optional<Checkpoint> checkpoint;
  if (control.checkpoint) checkpoint.emplace(*control.checkpoint, task, params);
  std::optional<Model> saved_model = checkpoint ? checkpoint->load() : std::nullopt;
  if (saved_model) saved_model = detach_derived_features(std::move(*saved_model));
  const Model* initial_model = saved_model ? &*saved_model : control.initial_model;
  std::optional<WarmStartModel> warm_start;
  if (initial_model) warm_start.emplace(*initial_model, task, data.training, validation, executor);

  TrainingRun run(task, warm_start ? &*warm_start : nullptr);
  while (warm_start && run.n_rounds() < initial_model->n_rounds() && !run.is_done())
    run.replay_round(/*must_keep=*/!saved_model, executor);
  try {
    grow_rounds(run, task, input, checkpoint ? &*checkpoint : nullptr, stopwatch, executor);
  } catch (...) {
    if (control.on_failure && !data.training.shard && run.n_rounds() > 0)
      control.on_failure(run.finish());
    throw;
  }
  return run.finish();
}

}  // namespace

BoostingResult train_gradient_boosting(const TrainingData& user_data, const BoostingParams& params,
                                       Executor& executor,
                                       const std::optional<LabelledTable>& user_validation,
                                       const BoostingControl& control) {
  const Stopwatch stopwatch;
  check_control(control);
  require(!user_validation || !user_validation->shard == !user_data.training.shard,
          "X and X_val must both be distributed, or both be local");
  if (user_data.training.shard) {
    check_distributable(params);
    require(!control.initial_model, "warm_start cannot be distributed; use a checkpoint");
  }
  require(params.n_estimators || (!control.initial_model && !control.checkpoint),
          "warm_start and checkpoint need n_estimators; set it to the total number of rounds");
  require(
      !control.configuration || !(user_validation || control.initial_model || control.checkpoint),
      "a configuration cannot be combined with X_val, warm_start or checkpoint; omit them");

  // All tasks of this fit share the quantized shards.
  ShardState training_shard_state, validation_shard_state;
  TrainingData data = user_data;
  data.training.shard_state = &training_shard_state;
  std::optional<LabelledTable> validation = user_validation;
  if (validation) validation->shard_state = &validation_shard_state;
  ValidationSetup setup(data, params, validation.has_value(), executor);
  BoostingInput input(setup, params, validation, control, executor);

  const auto complete_result = [&](BoostingResult result) {
    input.attach_features(result.model);
    if (result.configuration.members.empty())
      result.configuration = describe_single_model(result.model.n_rounds());
    result.configuration.derived = input.choices();
    if (validation || result.params.validation_fraction) result.validation = setup.make_record();
    return result;
  };
  if (control.on_failure)
    input.control.on_failure = [&](BoostingResult partial_result) {
      control.on_failure(complete_result(std::move(partial_result)));
    };
  bool was_stopped = false;
  if (control.on_round)
    input.control.on_round = [&](const Progress& progress) {
      return was_stopped = control.on_round(progress);
    };
  std::optional<BoostingResult> result;
  if (control.configuration) {
    result = train_configured_ensemble(setup, input.params, input.control, executor);
  } else if (!params.n_estimators && params.early_stopping != false) {
    result =
        train_with_portfolio_search(setup, input.params, input.validation, input.control, executor);
  }
  if (result) {
    if (!was_stopped && stopwatch.elapsed_seconds() < control.time_limit.value_or(HUGE_VAL))
      input.add_period_member(*result, executor);
    return complete_result(std::move(*result));
  }
  try {
    result = train_single_model(setup, input, stopwatch, executor);
  } catch (const CheckpointMismatch&) {
    if (setup.dependence().groups.empty()) throw;
    // Version 1 treated all rows as independent, and its checkpoints need the same validation
    // split.
    setup.discard_dependence();
    result = train_single_model(setup, input, stopwatch, executor);
  }
  return complete_result(std::move(*result));
}

}  // namespace hornbeam
