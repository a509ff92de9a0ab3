// The Tweedie deviance with a log link, and its special cases: the Poisson deviance has power 1 and
// the gamma deviance has power 2.
#include "objective/loss_table.hpp"
#include "util/check.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// `kPower` applies unless the loss has a `tweedie_power`.
template <int kPower>
LossOutput initialize_tweedie_output(const OutputTarget& target, const LossParams& params) {
  const double power = params.tweedie_power.value_or(kPower);
  const double mean = target.summarize().means[0];
  require(mean >= 1e-100, "y is all zero or nearly so: its mean is ", mean,
          ", but a loss with a log link needs a mean of at least 1e-100");
  const double log_mean = portable_log(mean);
  // The typical Hessian uses the geometric mean, because a few very large targets would put the
  // arithmetic mean far above the Hessians of all other rows.
  const auto add_log_target = [&](WeightedMean& result, std::size_t i) {
    const double value = target.get_target(i);
    if (value > 1e-300) result.add(portable_log(value), target.examples.weight(i));
  };
  const double log_geometric_mean = compute_global_mean(target.examples, add_log_target).value();
  LossOutput output{log_mean, {mean, power}};
  output.hessian_unit = portable_exp((2 - power) * log_mean);
  output.typical_hessian = portable_exp((2 - power) * std::min(log_geometric_mean - log_mean, 0.0));
  return output;
}

LossDescriptor describe_deviance(const char* name) {
  LossDescriptor loss(name, LossTask::kRegression);
  loss.link = Link::kExp;
  loss.target_range.min = 0;
  loss.max_step = kMaxLogMeanStep;
  loss.base_score_method = BaseScoreMethod::kClosedForm;
  loss.not_distributable_reason = nullptr;
  loss.initialize_output = initialize_tweedie_output<1>;
  loss.select_kernels = select_default_kernels<BoostingLoss::kTweedie>;
  return loss;
}

}  // namespace

template <>
LossDescriptor describe_loss<BoostingLoss::kPoisson>() {
  return describe_deviance("poisson");
}

template <>
LossDescriptor describe_loss<BoostingLoss::kGamma>() {
  LossDescriptor loss = describe_deviance("gamma");
  loss.target_range.excludes_min = true;
  loss.initialize_output = initialize_tweedie_output<2>;
  return loss;
}

template <>
LossDescriptor describe_loss<BoostingLoss::kTweedie>() {
  LossDescriptor loss = describe_deviance("tweedie");
  loss.param_names = {"tweedie_power"};
  return loss;
}

}  // namespace hornbeam
