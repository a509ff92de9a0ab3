#include "boosting/refit/configuration.hpp"

#include <algorithm>

#include "boosting/params/resolve_params.hpp"
#include "boosting/refit/ensemble_calibration.hpp"
#include "boosting/validation/validation_split.hpp"
#include "model/error_context.hpp"

namespace hornbeam {
namespace {

/// Indexed by `ProjectionMode`.
constexpr std::string_view kProjectionModeNames[] = {"none", "linear", "linear_and_pairs"};

ProjectionMode parse_projection_mode(const std::string& name) {
  const auto* const begin = std::begin(kProjectionModeNames);
  const auto* const match = std::find(begin, std::end(kProjectionModeNames), name);
  require(match != std::end(kProjectionModeNames),
          "projections must be 'none', 'linear' or 'linear_and_pairs'; got '", name, "'");
  return static_cast<ProjectionMode>(match - begin);
}

template <class Field>
constexpr bool kIsOwnScalarField = false;
template <class Value>
constexpr bool kIsOwnScalarField<std::optional<Value> BoostingParams::*> = std::is_scalar_v<Value>;

/// Calls `visit(name, field)` for each parameter in which members may differ. They share the loss,
/// the column types, the constraints and the validation split.
template <class Visit>
void for_each_member_param(const Visit& visit) {
  constexpr std::string_view kSharedNames[] = {"early_stopping", "validation_fraction",
                                               "validation_split", "n_iter_no_change",
                                               "fixed_sums"};
  BoostingParams::for_each_param([&](const char* name, auto field, const ParamSpec&) {
    if constexpr (kIsOwnScalarField<decltype(field)>) {
      if (!std::count(std::begin(kSharedNames), std::end(kSharedNames), name)) visit(name, field);
    }
  });
}

void check_calibration_settings(const TrainingData& data, const BoostingParams& params,
                                const BoostingConfiguration& configuration) {
  constexpr std::int64_t kMaxFoldCount = 100;
  const std::int64_t fold_count = configuration.calibration_folds;
  require(fold_count >= 0 && fold_count <= kMaxFoldCount, "calibration_folds must be from 0 to ",
          kMaxFoldCount, "; got ", fold_count);
  if (fold_count == 0) return;
  require(needs_calibration(params, data), "calibration_folds=", fold_count,
          " has no effect, because only a built-in regression loss is calibrated; set it to 0");
  const double fraction = configuration.calibration_fraction;
  require(fraction > 0 && fraction < 1 && fraction * static_cast<double>(fold_count) <= 1,
          "calibration_fraction must be above 0, below 1 and at most 1 / calibration_folds; got ",
          fraction, " with calibration_folds=", fold_count);
  require(fold_count == 1 || params.validation_split != ValidationSplit::kLast,
          "validation_split='last' has one fold; got calibration_folds=", fold_count);
}

/// The calibration describes a member only if it trains a model of about the same complexity.
void check_calibration_schedule(const MemberConfiguration& member, const BoostingParams& params) {
  constexpr double kMinRatio = 0.4, kMaxRatio = 1.5;
  const double step_length = *params.learning_rate * static_cast<double>(*params.n_estimators);
  const double calibration_step_length =
      member.calibration_learning_rate * static_cast<double>(member.calibration_rounds);
  const double ratio = calibration_step_length / step_length;
  require(member.calibration_rounds > 0 && ratio >= kMinRatio && ratio <= kMaxRatio,
          "calibration_rounds * calibration_learning_rate is ", calibration_step_length,
          ", but must be from ", kMinRatio, " to ", kMaxRatio,
          " times n_estimators * learning_rate, which is ", step_length,
          "; change them in proportion, or set calibration_folds to 0");
}

void check_member_settings(const MemberConfiguration& member, const BoostingParams& user_params) {
  require(member.params.n_estimators.has_value(), "n_estimators must be an integer");
  require(member.weight > 0 && member.weight <= 1e100,
          "weight must be above 0 and at most 1e100; got ", member.weight);
  require(member.l2_factor >= 0 && member.l2_factor <= 1e50,
          "l2_factor must be from 0 to 1e50; got ", member.l2_factor);
  require(member.max_split_targets >= 1, "max_split_targets must be at least 1; got ",
          member.max_split_targets);
  require(member.random_stream >= 0, "random_stream must be at least 0; got ",
          member.random_stream);
  require(
      parse_projection_mode(member.projections) == ProjectionMode::kNone ||
          (user_params.fixed_sums != false && !user_params.oblique && !user_params.interaction_cst),
      "projections='", member.projections,
      "' cannot be combined with oblique or interaction_cst; set it to 'none'");
}

}  // namespace

std::vector<std::string> list_member_param_names() {
  std::vector<std::string> names;
  for_each_member_param([&](const char* name, auto) { names.emplace_back(name); });
  return names;
}

MemberConfiguration describe_member(const CandidateConfig& config,
                                    const BoostingParams& user_params, double weight) {
  MemberConfiguration member;
  for_each_member_param([&](const char*, auto field) {
    if (config.params.*field != user_params.*field) member.params.*field = config.params.*field;
  });
  member.params.n_estimators = config.params.n_estimators;
  member.weight = weight;
  const InternalParams& internal = config.internal_params;
  member.l2_factor = internal.l2_factor;
  member.max_split_targets = static_cast<std::int64_t>(internal.max_split_targets);
  member.projections = kProjectionModeNames[static_cast<std::size_t>(internal.projection_mode)];
  member.random_stream = static_cast<std::int64_t>(internal.member_index);
  return member;
}

BoostingConfiguration describe_single_model(std::size_t round_count) {
  CandidateConfig config;
  config.params.n_estimators = static_cast<std::int64_t>(round_count);
  BoostingConfiguration configuration;
  configuration.members = {describe_member(config, {}, 1)};
  return configuration;
}

CandidateConfig make_member_config(const ValidationSetup& setup, const BoostingParams& user_params,
                                   const BoostingConfiguration& configuration,
                                   const MemberConfiguration& member) {
  CandidateConfig config{user_params, {}};
  for_each_member_param([&](const char*, auto field) {
    if (member.params.*field) config.params.*field = member.params.*field;
  });
  disable_validation(config.params);
  InternalParams& internal = config.internal_params;
  internal.l2_factor = member.l2_factor;
  internal.max_split_targets = static_cast<std::size_t>(member.max_split_targets);
  internal.projection_mode = parse_projection_mode(member.projections);
  internal.member_index = static_cast<std::uint64_t>(member.random_stream);
  internal.ignored_column = setup.ignored_column();
  internal.group_source = setup.dependence().source;
  // Without entity effects, the target encoding must use rows of the same entity.
  internal.encodes_by_group =
      configuration.entity_id_column || !setup.dependence().entity_id_column;
  return config;
}

CandidateConfig make_calibration_config(const ValidationSetup& setup,
                                        const BoostingParams& user_params,
                                        const BoostingConfiguration& configuration,
                                        const MemberConfiguration& member, std::size_t fold_index) {
  CandidateConfig config = make_member_config(setup, user_params, configuration, member);
  BoostingParams& params = config.params;
  params.n_estimators = member.calibration_rounds;
  params.learning_rate = member.calibration_learning_rate;
  params.early_stopping = true;  // Creates the validation split. An EnsembleRun never stops early.
  params.validation_fraction = configuration.calibration_fraction;
  params.validation_split = user_params.validation_split;
  config.internal_params.fold_index = fold_index;
  return config;
}

void check_configuration(const ValidationSetup& setup, const BoostingParams& user_params,
                         const BoostingConfiguration& configuration) try {
  const TrainingData& data = setup.data();
  require(!configuration.members.empty(), "members is empty; expected at least one member");
  const std::size_t column_count = data.training.features.n_columns();
  require(configuration.entity_id_column.value_or(0) < column_count, "entity_id_column is ",
          configuration.entity_id_column.value_or(0), ", but X has ", column_count, " columns");
  require(!user_params.n_estimators ||
              !(configuration.calibration_folds || configuration.match_totals ||
                configuration.derived.period_column),
          "calibration_folds, match_totals and period_column need the parameter "
          "n_estimators='auto'; set n_estimators only in the members");
  check_calibration_settings(data, user_params, configuration);
  std::optional<bool> vector_leaves;
  for_each_with_location(configuration.members, "member", [&](const auto& member, std::size_t) {
    check_member_settings(member, user_params);
    const BoostingParams params =
        resolve_params(make_member_config(setup, user_params, configuration, member).params, data,
                       /*has_validation_set=*/false);
    require(vector_leaves.value_or(*params.vector_leaves) == *params.vector_leaves,
            "vector_leaves must be the same in all members");
    vector_leaves = params.vector_leaves;
    if (configuration.calibration_folds == 0) return;
    check_calibration_schedule(member, params);
    resolve_params(make_calibration_config(setup, user_params, configuration, member, 0).params,
                   data, /*has_validation_set=*/false);
  });
} catch (const InvalidInput& error) {
  throw_invalid_input("configuration: ", error.what());
}

}  // namespace hornbeam
