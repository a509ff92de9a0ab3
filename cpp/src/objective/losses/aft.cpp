// The accelerated failure time (AFT) loss for censored times. The logarithm of a time is modeled as
// the score plus noise from `aft_distribution`, with scale `aft_scale`.
#include "objective/loss_table.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// Starts from the mean and standard deviation of the log of each row's largest finite bound.
LossOutput initialize_aft_output(const OutputTarget& target, const LossParams& params) {
  const Examples& examples = target.examples;
  const auto compute_mean = [&](const auto& transform) {
    const auto add_sample = [&](WeightedMean& mean, std::size_t i) {
      const double upper = examples.target(i, examples.n_targets() - 1);
      const double time = upper < HUGE_VAL ? upper : examples.target(i);
      if (time > 0) mean.add(transform(portable_log(time)), examples.weight(i));
    };
    return compute_global_mean(examples, add_sample).value();
  };
  const double mean = compute_mean([](double x) { return x; });
  const double deviation =
      std::sqrt(compute_mean([&](double x) { return (x - mean) * (x - mean); }));
  const double scale = params.aft_scale.value_or(deviation > 1e-6 ? deviation : 1);
  return {mean, {1, scale}, scale, 1 / (scale * scale)};
}

}  // namespace

template <>
LossDescriptor describe_loss<BoostingLoss::kAft>() {
  LossDescriptor loss("aft", LossTask::kSurvival);
  loss.link = Link::kExp;
  loss.prediction_type = PredictionType::kSurvivalTime;
  loss.allows_interval_censoring = true;
  loss.max_step = kMaxLogMeanStep;
  loss.not_distributable_reason = nullptr;
  loss.param_names = {"aft_distribution", "aft_scale"};
  loss.fitted_param = &LossParams::aft_scale;
  loss.initialize_output = initialize_aft_output;
  loss.select_kernels = [](const LossParams& params, Link) {
    return get_loss_kernels<BoostingLoss::kAft>(static_cast<std::size_t>(*params.aft_distribution));
  };
  return loss;
}

}  // namespace hornbeam
