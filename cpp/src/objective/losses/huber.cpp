// The Huber loss, which is quadratic for errors up to `huber_delta` and linear beyond it.
#include "objective/location_estimators.hpp"
#include "objective/loss_table.hpp"

namespace hornbeam {
namespace {

/// Returns twice the median absolute deviation. For normal targets that is 1.35 standard
/// deviations, Huber's recommended value. Zero deviations are ignored, in case most targets are
/// equal.
double choose_delta(std::vector<WeightedValue> residuals) {
  const double median = compute_weighted_quantile(residuals.data(), residuals.size(), 0.5);
  for (WeightedValue& residual : residuals) residual.value = std::abs(residual.value - median);
  const auto is_zero = [](WeightedValue residual) { return residual.value == 0; };
  residuals.erase(std::remove_if(residuals.begin(), residuals.end(), is_zero), residuals.end());
  return residuals.empty() ? 1
                           : 2 * compute_weighted_quantile(residuals.data(), residuals.size(), 0.5);
}

LossOutput initialize_huber_output(const OutputTarget& target, const LossParams& params) {
  std::vector<WeightedValue> residuals = target.compute_residuals();
  const double delta = params.huber_delta ? *params.huber_delta : choose_delta(residuals);
  const double unit = std::min(target.summarize().scale, std::ldexp(1.0, std::ilogb(delta)));
  return {compute_huber_location(residuals.data(), residuals.size(), delta), {unit, delta}, unit};
}

}  // namespace

template <>
LossDescriptor describe_loss<BoostingLoss::kHuber>() {
  LossDescriptor loss("huber", LossTask::kRegression);
  loss.estimate_leaf_value = compute_huber_location;
  loss.has_unit_hessians = true;
  loss.base_score_method = BaseScoreMethod::kClosedForm;
  loss.not_distributable_reason = "it needs the median of the residuals in each leaf";
  loss.param_names = {"huber_delta"};
  loss.fitted_param = &LossParams::huber_delta;
  loss.initialize_output = initialize_huber_output;
  loss.select_kernels = select_default_kernels<BoostingLoss::kHuber>;
  return loss;
}

}  // namespace hornbeam
