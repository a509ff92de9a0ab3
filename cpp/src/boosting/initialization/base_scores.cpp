#include "boosting/initialization/base_scores.hpp"

#include "boosting/core/boosting_state.hpp"

namespace hornbeam {
namespace {

/// A safeguarded Newton search for the root of an increasing function. When Newton's method does
/// not converge, it doubles the step until the root is bracketed, and then bisects.
class RootSearch {
 public:
  RootSearch(double start, double initial_max_step, double max_distance)
      : position_(start),
        min_position_(start - max_distance),
        max_position_(start + max_distance),
        max_step_(initial_max_step) {}

  /// Receives the Newton step at the current position, and returns the step actually taken.
  double advance(double newton_step) {
    (newton_step > 0 ? bracket_low_ : bracket_high_) = position_;
    const double step_size = std::abs(newton_step);
    const bool is_converging = step_size <= std::exchange(previous_step_size_, step_size) / 2;
    double next =
        position_ +
        std::copysign(is_converging ? std::min(step_size, max_step_) : max_step_, newton_step);
    const bool is_bracketed = bracket_high_ - bracket_low_ < HUGE_VAL;
    if (is_bracketed && !(is_converging && next > bracket_low_ && next < bracket_high_))
      next = bracket_low_ / 2 + bracket_high_ / 2;
    next = std::clamp(next, min_position_, max_position_);
    const double step = next - std::exchange(position_, next);
    max_step_ = 2 * std::abs(step);
    return step;
  }

 private:
  double position_, min_position_, max_position_, max_step_;
  double bracket_low_ = -HUGE_VAL, bracket_high_ = HUGE_VAL, previous_step_size_ = HUGE_VAL;
};

/// Returns the Newton step for a constant score, in the units of the derivatives. Returns 0 if the
/// gradient sum is within rounding error of 0.
double compute_constant_step(const GradientView& derivatives, const Examples& examples) {
  struct Sums {
    double gradient, abs_gradient, hessian;
  };
  const auto add_sample = [&](Sums& sums, std::size_t i) {
    const double weight = examples.weight(i);
    sums.gradient += weight * derivatives.gradients[i];
    sums.abs_gradient += weight * std::abs(derivatives.gradients[i]);
    sums.hessian += weight * (derivatives.hessians ? derivatives.hessians[i] : 1);
  };
  const Sums sums =
      examples.distribution.reduce_in_global_order(examples.size(), Sums{}, add_sample);
  if (std::abs(sums.gradient) <= 1e-7 * sums.abs_gradient) return 0;
  return -sums.gradient / std::max(sums.hessian, 1e-200);
}

}  // namespace

std::vector<double> fit_base_scores(const Examples& examples, const Objective& objective,
                                    Executor& executor) {
  std::vector<double> base_scores;
  for (const LossOutput& output : objective.outputs) base_scores.push_back(output.base_score);
  if (!objective.needs_base_score_search) return base_scores;

  // Any other link exponentiates the scores, which therefore need a much smaller range.
  const double max_distance = objective.link == Link::kIdentity ? 1e100 : 60;
  std::vector<RootSearch> searches;
  for (std::size_t k = 0; k < base_scores.size(); ++k) {
    const auto add_offset = [&](WeightedMean& mean, std::size_t i) {
      mean.add(examples.offset(i, k), examples.weight(i));
    };
    base_scores[k] -= compute_global_mean(examples, add_offset).value();
    searches.emplace_back(base_scores[k], objective.outputs[k].step_unit, max_distance);
  }

  const GradientFunction compute_derivatives = objective.make_gradient_function(examples);
  Derivatives derivatives(examples.size(), objective);
  // With a softmax, the root of one class depends on the others, so it cannot be bracketed.
  const bool is_coupled = objective.link == Link::kSoftmax;
  const int max_iterations = is_coupled ? 40 : 400;
  bool has_changed = true;
  for (int iteration = 0; iteration < max_iterations && has_changed; ++iteration) {
    has_changed = false;
    compute_derivatives(ScoreTable(examples, base_scores).output(0), derivatives.gradients(),
                        derivatives.hessians(), executor);
    for (std::size_t k = 0; k < base_scores.size(); ++k) {
      const double newton_step = compute_constant_step(derivatives.get_view(k, nullptr), examples) *
                                 objective.outputs[k].step_unit;
      if (newton_step == 0) continue;
      const double step =
          is_coupled ? std::clamp(newton_step, -1.0, 1.0) : searches[k].advance(newton_step);
      base_scores[k] += step;
      has_changed |= std::abs(step) > 1e-15 * std::abs(base_scores[k]);
    }
  }
  return base_scores;
}

}  // namespace hornbeam
