// The negative log likelihood of a normal distribution. The first score is the mean, and the second
// is the logarithm of the standard deviation.
#include "objective/loss_table.hpp"
#include "util/check.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// The likelihood of noise-free targets is unbounded, so training adds noise of this standard
/// deviation, relative to that of the targets.
constexpr double kMinRelativeStd = 1e-9;
/// Multiplies the automatic regularization of the second output. A variance needs more rows to
/// estimate than a mean does.
constexpr double kLogStdRegularization = 20;

std::vector<LossOutput> initialize_normal_outputs(const Examples& examples, std::size_t) {
  require(!examples.table.offsets,
          "offset is not supported with loss='normal'; subtract it from y, and add it to the "
          "predicted mean");
  const TargetSummary summary = summarize_target(examples, 0);
  const double mean = summary.means[0];
  const auto add_sample = [&](WeightedMean& result, std::size_t i) {
    const double deviation = (examples.target(i) - mean) / summary.scale;
    result.add(deviation * deviation, examples.weight(i));
  };
  const double deviation =
      summary.scale * std::sqrt(compute_global_mean(examples, add_sample).value());
  // A constant target has no scale other than its magnitude.
  const double magnitude = std::abs(mean) > 1e-100 ? std::abs(mean) : 1;
  const double min_std = kMinRelativeStd * (deviation > 0 ? deviation : magnitude);
  LossOutput log_std_output{portable_log(std::max(deviation, min_std))};
  log_std_output.typical_hessian = kLogStdRegularization;
  return {{mean, {summary.scale, min_std}, summary.scale}, log_std_output};
}

void check_normal_targets(LossParams&, std::size_t n_targets) {
  require(n_targets == 1, "y has ", n_targets,
          " columns, but loss='normal' needs one; fit one model for each target");
}

}  // namespace

template <>
LossDescriptor describe_loss<BoostingLoss::kNormal>() {
  LossDescriptor loss("normal", LossTask::kRegression);
  loss.link = Link::kNormal;
  loss.base_score_method = BaseScoreMethod::kClosedForm;
  loss.not_distributable_reason = nullptr;
  loss.resolve_params = check_normal_targets;
  loss.initialize_coupled_outputs = initialize_normal_outputs;
  loss.select_kernels = select_default_kernels<BoostingLoss::kNormal>;
  return loss;
}

}  // namespace hornbeam
