#include "objective/custom_functions.hpp"

#include <atomic>
#include <cmath>

#include "util/check.hpp"

namespace hornbeam {
namespace {

/// Holds the contiguous copy of the targets to which `ScoredRows` points.
class ScoredRowsBuilder {
 public:
  ScoredRowsBuilder(const Examples& examples, std::size_t n_outputs)
      : examples_(examples),
        n_outputs_(n_outputs),
        targets_(examples.n_targets() * examples.size()) {
    for (std::size_t t = 0; t < examples.n_targets(); ++t)
      examples.read_targets({0, examples.size()}, t, &targets_[t * examples.size()]);
  }

  ScoredRows build(const double* scores) const {
    return {examples_.size(),
            examples_.n_targets(),
            n_outputs_,
            targets_.data(),
            scores,
            examples_.weights_or_null(),
            examples_.groups.empty() ? nullptr : examples_.groups.data()};
  }

 private:
  const Examples& examples_;
  std::size_t n_outputs_;
  std::vector<double> targets_;
};

/// Sums of derivatives up to this magnitude do not overflow a float.
constexpr float kMaxDerivative = 1e30f;
constexpr std::size_t kValuesPerTask = 4096;

std::size_t count_valid_derivatives(const float* gradients, const float* hessians, Range range) {
  std::uint32_t n_valid = 0;
  for (std::size_t i = range.begin; i < range.end; ++i) {
    n_valid += (std::abs(gradients[i]) <= kMaxDerivative) & (hessians[i] >= 0) &
               (hessians[i] <= kMaxDerivative);
  }
  return n_valid;
}

}  // namespace

GradientFunction make_custom_gradient_function(const CustomLoss& loss, const Examples& examples,
                                               std::size_t n_outputs) {
  const std::size_t n_values = n_outputs * examples.size();
  return [loss, &examples, n_values, builder = ScoredRowsBuilder(examples, n_outputs),
          buffer = std::vector<double>(2 * n_values)](const double* scores, float* gradients,
                                                      float* hessians, Executor& executor) mutable {
    double* user_gradients = &buffer[0];
    double* user_hessians = &buffer[n_values];
    loss(builder.build(scores), user_gradients, user_hessians);
    std::atomic<bool> has_gradient{false}, has_hessian{false}, has_invalid_value{false};
    parallel_for_blocks(executor, n_values, kValuesPerTask, [&](Range range, std::size_t) {
      for (std::size_t i = range.begin; i < range.end; ++i) {
        gradients[i] = static_cast<float>(user_gradients[i]);
        hessians[i] = static_cast<float>(user_hessians[i]);
      }
      std::int32_t n_nonzero_gradients = 0, n_positive_hessians = 0;
      for (std::size_t i = range.begin; i < range.end; ++i) {
        n_nonzero_gradients += gradients[i] != 0;
        n_positive_hessians += hessians[i] > 0;
      }
      if (n_nonzero_gradients > 0) has_gradient = true;
      if (n_positive_hessians > 0) has_hessian = true;
      if (count_valid_derivatives(gradients, hessians, range) < range.size())
        has_invalid_value = true;
    });
    // This serial pass finds the first invalid value, so the message is deterministic.
    for (std::size_t i = 0; has_invalid_value; ++i) {
      require(count_valid_derivatives(gradients, hessians, {i, i + 1}) == 1,
              "the custom loss gave a gradient of ", user_gradients[i], " and a Hessian of ",
              user_hessians[i], " for row ", examples.rows[i % examples.size()],
              "; both must be at most ", kMaxDerivative,
              " in magnitude, and the Hessian must not be negative");
    }
    require(has_hessian || !has_gradient,
            "the custom loss gave Hessians that are all 0; return Hessians of 1 if it has no "
            "curvature");
  };
}

MetricFunction make_custom_metric_function(const Metric& metric, const Examples& examples,
                                           std::size_t n_outputs) {
  return [metric, builder = ScoredRowsBuilder(examples, n_outputs)](const double* responses,
                                                                    Executor&) {
    const double value = metric.evaluate(builder.build(responses));
    require(!std::isnan(value), "the metric '", metric.name, "' is NaN; it must return a number");
    return value;
  };
}

}  // namespace hornbeam
