// An objective is a built-in or custom loss, configured for one fit from the parameters and the
// training targets. This header also has the two scales that a fit derives from the sample weights.
#pragma once

#include "objective/loss_table.hpp"
#include "objective/pointwise_loss.hpp"

namespace hornbeam {

struct Objective : LossTraits {
  Link link = Link::kIdentity;
  std::vector<LossOutput> outputs;
  /// If true, the base scores in `outputs` are only the starting point of a search.
  bool needs_base_score_search = false;
  std::function<GradientFunction(const Examples&)> make_gradient_function;
  std::function<MetricFunction(const Examples&)> make_loss_function;  ///< Empty for a custom loss.
  /// Set for a built-in loss of several numeric targets, whose units may differ.
  std::optional<PointwiseLoss> multi_target_loss;
};

/// Sets the link, prediction type and number of outputs of `model`, whose classes must be set.
void configure_outputs(Model& model, const LossParams& params, std::size_t n_targets);

/// `params` must be resolved, and `model` must have been passed to `configure_outputs`.
Objective make_objective(const LossParams& params, const Examples& examples, const Model& model);

/// The automatic L2 term is at most this many times the weight of the rows that it applies to.
constexpr double kMaxWeightRatio = 4;

/// Returns the typical sample weight, capped at 1. It ignores a few rows of very large weight.
double compute_regularization_unit(const Examples& examples);

/// Converts sample weights to integers whose total is below 2^50. Only 0 is converted to 0.
class FixedPointWeights {
 public:
  explicit FixedPointWeights(const Examples& examples);

  std::int64_t operator()(double weight) const {
    return std::max<std::int64_t>(weight > 0, static_cast<std::int64_t>(weight * scale_));
  }

 private:
  double scale_;
};

}  // namespace hornbeam
