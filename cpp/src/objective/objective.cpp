#include "objective/objective.hpp"

#include "objective/custom_functions.hpp"
#include "util/fixed_point.hpp"

namespace hornbeam {
namespace {

std::vector<LossOutput> initialize_outputs(const LossDescriptor& loss, const LossParams& params,
                                           const Examples& examples, const Model& model) {
  if (has_coupled_outputs(model.link) && loss.initialize_coupled_outputs)
    return loss.initialize_coupled_outputs(examples, model.n_outputs());
  std::vector<LossOutput> outputs(model.n_outputs());
  for (std::size_t k = 0; loss.initialize_output && k < outputs.size(); ++k)
    outputs[k] = loss.initialize_output({examples, k, examples.n_targets() > 1 ? k : 0}, params);
  return outputs;
}

void bind_pointwise_loss(Objective& objective, LossKernels kernels, bool is_multi_target) {
  PointwiseLoss loss{kernels, {}, objective.outputs.size()};
  for (const LossOutput& output : objective.outputs) loss.settings.push_back(output.settings);
  if (has_coupled_outputs(objective.link)) loss.settings.resize(1);
  if (is_multi_target) objective.multi_target_loss = loss;
  objective.make_gradient_function = [loss](const Examples& examples) {
    return loss.make_gradient_function(examples);
  };
  objective.make_loss_function = [loss](const Examples& examples) {
    return loss.make_loss_function(examples);
  };
}

}  // namespace

void configure_outputs(Model& model, const LossParams& params, std::size_t n_targets) {
  const LossDescriptor& loss = get_loss_descriptor(*params.loss);
  model.prediction_type = loss.prediction_type;
  if (!model.classes.empty() && count_labels(model.classes[0]) > 2) {
    model.link = Link::kSoftmax;
    model.base_scores.resize(count_labels(model.classes[0]));
  } else if (loss.estimates_quantiles && n_targets == 1) {
    model.link = Link::kAscending;
    model.base_scores.resize(params.quantile->size());
  } else if (loss.link == Link::kNormal) {
    model.link = loss.link;
    model.base_scores.resize(2);
  } else {
    model.link = loss.link;
    model.base_scores.resize(loss.task == LossTask::kSurvival ? 1 : n_targets);
  }
}

Objective make_objective(const LossParams& params, const Examples& examples, const Model& model) {
  const LossDescriptor& loss = get_loss_descriptor(*params.loss);
  const std::size_t n_outputs = model.n_outputs();
  Objective objective;
  objective.link = model.link;
  if (params.custom_loss) {
    objective.outputs.resize(n_outputs);
    objective.needs_base_score_search = loss.base_score_method != BaseScoreMethod::kZero;
    objective.make_gradient_function = [params, n_outputs](const Examples& dataset) {
      return make_custom_gradient_function(params.custom_loss, dataset, n_outputs);
    };
    if (loss.task == LossTask::kClassification) objective.max_step = kMaxLogOddsStep;
    return objective;
  }

  static_cast<LossTraits&>(objective) = loss;
  objective.outputs = initialize_outputs(loss, params, examples, model);
  // A loss that estimates leaves from residuals computes its base scores from residuals too, so
  // they already account for the offsets.
  objective.needs_base_score_search = loss.base_score_method == BaseScoreMethod::kSearch ||
                                      (loss.base_score_method == BaseScoreMethod::kClosedForm &&
                                       examples.table.offsets && !loss.estimate_leaf_value);
  if (loss.select_kernels) {
    bind_pointwise_loss(
        objective, loss.select_kernels(params, model.link),
        model.classes.empty() && n_outputs > 1 && n_outputs == examples.n_targets());
    return objective;
  }
  objective.make_gradient_function = [&loss, params](const Examples& dataset) {
    return loss.make_gradient_function(dataset, params);
  };
  objective.make_loss_function = [&loss, params](const Examples& dataset) {
    return loss.make_loss_function(dataset, params);
  };
  return objective;
}

double compute_regularization_unit(const Examples& examples) {
  constexpr double kMaxOutlierFraction = 0.02;
  const double mean_weight = compute_mean_weight(examples);
  if (!examples.table.weights) return mean_weight;
  const WeightedMean below_mean =
      compute_global_mean(examples, [&](WeightedMean& mean, std::size_t i) {
        if (examples.weight(i) <= mean_weight) mean.add(examples.weight(i), 1);
      });
  const bool has_outliers =
      below_mean.weight > (1 - kMaxOutlierFraction) * static_cast<double>(examples.global_size());
  return std::min(
      {1.0, mean_weight, has_outliers ? kMaxWeightRatio * below_mean.value() : mean_weight});
}

FixedPointWeights::FixedPointWeights(const Examples& examples)
    : scale_(compute_fixed_point_scale(compute_mean_weight(examples) *
                                       static_cast<double>(examples.global_size()))) {}

std::vector<WeightedValue> OutputTarget::compute_residuals() const {
  const FixedPointWeights to_fixed_point(examples);
  std::vector<WeightedValue> residuals(examples.size());
  for (std::size_t i = 0; i < residuals.size(); ++i)
    residuals[i] = {get_target(i) - examples.offset(i, output_index),
                    to_fixed_point(examples.weight(i))};
  return residuals;
}

}  // namespace hornbeam
