// Squared error, the default regression loss. It estimates the mean.
#include "objective/loss_table.hpp"

namespace hornbeam {

template <>
LossDescriptor describe_loss<BoostingLoss::kSquaredError>() {
  LossDescriptor loss("squared_error", LossTask::kRegression);
  loss.has_unit_hessians = true;
  loss.is_replaceable_by_custom_loss = true;
  loss.base_score_method = BaseScoreMethod::kClosedForm;
  loss.not_distributable_reason = nullptr;
  loss.initialize_output = [](const OutputTarget& target, const LossParams&) {
    const TargetSummary summary = target.summarize();
    return LossOutput{summary.means[0], {summary.scale}, summary.scale};
  };
  loss.select_kernels = select_default_kernels<BoostingLoss::kSquaredError>;
  return loss;
}

}  // namespace hornbeam
