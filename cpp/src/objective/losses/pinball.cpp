// The pinball loss, which estimates quantiles, and absolute error, which is twice the pinball loss
// of the median. A leaf's value is the weighted quantile of its residuals.
#include "objective/location_estimators.hpp"
#include "objective/loss_table.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

LossOutput initialize_pinball_output(const OutputTarget& target, const LossParams& params) {
  const auto& levels = params.quantile;  // Empty for absolute error.
  const double level = levels ? (*levels)[target.output_index % levels->size()] : 0.5;
  const double loss_factor = levels ? 1 : 2;
  std::vector<WeightedValue> residuals = target.compute_residuals();
  return {compute_weighted_quantile(residuals.data(), residuals.size(), level),
          {loss_factor, level},
          loss_factor};
}

void resolve_quantile_levels(LossParams& params, std::size_t n_targets) {
  constexpr std::size_t kMaxLevels = 1000;
  if (!params.quantile) params.quantile = std::vector{0.5};
  const std::size_t n_levels = params.quantile->size();
  require(n_levels > 0 && n_levels <= kMaxLevels, "quantile must have from 1 to ", kMaxLevels,
          " levels; got ", n_levels);
  require(n_levels == 1 || n_targets == 1, "quantile has ", n_levels,
          " levels, so y must have one column; got ", n_targets);
  double previous_level = 0;
  for (const double level : *params.quantile) {
    require(level > previous_level && level < 1,
            "each quantile must be above 0, below 1, and greater than the previous one; got ",
            level);
    previous_level = level;
  }
}

LossDescriptor describe_pinball_loss(const char* name) {
  LossDescriptor loss(name, LossTask::kRegression);
  loss.estimate_leaf_value = compute_weighted_quantile;
  loss.has_bounded_gradients = true;
  loss.has_unit_hessians = true;
  loss.base_score_method = BaseScoreMethod::kClosedForm;
  loss.not_distributable_reason = "it needs a quantile of the residuals in each leaf";
  loss.initialize_output = initialize_pinball_output;
  loss.select_kernels = select_default_kernels<BoostingLoss::kQuantile>;
  return loss;
}

}  // namespace

template <>
LossDescriptor describe_loss<BoostingLoss::kAbsoluteError>() {
  return describe_pinball_loss("absolute_error");
}

template <>
LossDescriptor describe_loss<BoostingLoss::kQuantile>() {
  LossDescriptor loss = describe_pinball_loss("quantile");
  loss.estimates_quantiles = true;
  loss.param_names = {"quantile"};
  loss.resolve_params = resolve_quantile_levels;
  return loss;
}

}  // namespace hornbeam
