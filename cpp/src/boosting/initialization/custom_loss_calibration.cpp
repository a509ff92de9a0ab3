#include "boosting/initialization/custom_loss_calibration.hpp"

#include <algorithm>

#include "boosting/core/boosting_state.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// The curvature of log loss on balanced classes. Any higher curvature needs no calibration.
constexpr double kReferenceCurvature = 0.25;
/// A Hessian below this fraction of the secant curvature gives an unreliable step size.
constexpr double kMinHessianFraction = 1.0 / 64;
constexpr int kMaxProbeCount = 100;

/// Evaluates the derivatives with all scores of one output shifted from its base score.
class DerivativeProbe {
 public:
  DerivativeProbe(const Objective& objective, const Examples& examples, const Model& model,
                  Executor& executor)
      : examples_(examples),
        base_scores_(model.base_scores),
        executor_(executor),
        gradient_function_(objective.make_gradient_function(examples)),
        derivatives_(examples.size(), objective) {}

  void evaluate_shift(std::size_t output, double shift) {
    std::vector<double> scores = base_scores_;
    scores[output] += shift;
    gradient_function_(ScoreTable(examples_, scores).output(0), derivatives_.gradients(),
                       derivatives_.hessians(), executor_);
  }

  /// Returns the weighted mean of `function(gradient, hessian)` at the last shift.
  template <class Function>
  double compute_mean(std::size_t output, const Function& function) const {
    const GradientView view = derivatives_.get_view(output, nullptr);
    const auto add_sample = [&](WeightedMean& mean, std::size_t i) {
      mean.add(function(view.gradients[i], view.hessians[i]), examples_.weight(i));
    };
    return compute_global_mean(examples_, add_sample).value();
  }

  double find_max_gradient(std::size_t output) const {
    const float* gradients = derivatives_.get_view(output, nullptr).gradients;
    const auto [min, max] = std::minmax_element(gradients, gradients + examples_.size());
    return std::max(-*min, *max);
  }

 private:
  const Examples& examples_;
  const std::vector<double>& base_scores_;
  Executor& executor_;
  GradientFunction gradient_function_;
  Derivatives derivatives_;
};

/// Returns the slope of the mean gradient over the smallest power-of-two shift of the scores that
/// changes it by `gradient_change`. Returns 0 if no shift does.
double measure_secant_curvature(DerivativeProbe& probe, std::size_t output,
                                double gradient_change) {
  for (int exponent = 0; exponent < kMaxProbeCount; ++exponent) {
    const double distance = std::ldexp(1.0, exponent);
    for (const double shift : {distance, -distance}) {
      probe.evaluate_shift(output, shift);
      // The mean gradient is 0 at the base score.
      const double slope = probe.compute_mean(output, [](double g, double) { return g; }) / shift;
      if (slope * distance >= gradient_change) return slope;
    }
  }
  return 0;
}

void bound_hessians(Objective& objective, std::vector<float> min_hessians) {
  objective.make_gradient_function = [make_unbounded = objective.make_gradient_function,
                                      min_hessians](const Examples& examples) -> GradientFunction {
    return
        [compute_unbounded = make_unbounded(examples), min_hessians, row_count = examples.size()](
            const double* scores, float* gradients, float* hessians, Executor& executor) {
          compute_unbounded(scores, gradients, hessians, executor);
          for (const float min_hessian : min_hessians) {
            for (std::size_t i = 0; i < row_count; ++i)
              hessians[i] = std::max(hessians[i], min_hessian);
            hessians += row_count;
          }
        };
  };
}

}  // namespace

void calibrate_custom_loss(Objective& objective, const Examples& examples, const Model& model,
                           Executor& executor) {
  DerivativeProbe probe(objective, examples, model, executor);
  std::vector<float> min_hessians(objective.outputs.size());
  const bool is_regression =
      model.classes.empty() && model.prediction_type != PredictionType::kRanking;
  bool is_shifted = true;
  for (std::size_t output = 0; output < objective.outputs.size(); ++output) {
    const auto are_most_hessians_below = [&](double limit) {
      if (std::exchange(is_shifted, false)) probe.evaluate_shift(output, 0);
      return probe.compute_mean(output, [&](double, double h) { return h < limit; }) > 0.5;
    };
    if (!are_most_hessians_below(kReferenceCurvature)) continue;
    const double mean_abs_gradient =
        probe.compute_mean(output, [](double g, double) { return std::abs(g); });
    if (mean_abs_gradient == 0) continue;
    double curvature = probe.compute_mean(output, [](double, double h) { return h; });
    if (!is_regression) {
      // The scores are log-odds, so gradients and Hessians have the same scale. The Hessians of a
      // rare class start low and rise during training.
      curvature = std::max(curvature, probe.find_max_gradient(output) / 2);
    } else if (are_most_hessians_below(curvature / 8)) {
      // A few rows near the base score dominate the mean Hessian, as with most robust losses.
      curvature = measure_secant_curvature(probe, output, mean_abs_gradient / 4);
      require(curvature > 0,
              "the custom loss's Hessians are near 0 for most rows, so min_child_weight and "
              "l2_regularization would block every split; rescale y, or return Hessians of 1");
      is_shifted = true;
      if (are_most_hessians_below(kMinHessianFraction * curvature))
        min_hessians[output] = static_cast<float>(curvature);
    }
    objective.outputs[output].typical_hessian = std::min(1.0, curvature / kReferenceCurvature);
  }
  if (*std::max_element(min_hessians.begin(), min_hessians.end()) > 0)
    bound_hessians(objective, std::move(min_hessians));
}

}  // namespace hornbeam
