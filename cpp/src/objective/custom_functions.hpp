// Adapts user-defined losses and metrics to the internal function types, and validates their
// results.
#pragma once

#include "hornbeam/custom.hpp"
#include "objective/loss_functions.hpp"

namespace hornbeam {

GradientFunction make_custom_gradient_function(const CustomLoss& loss, const Examples& examples,
                                               std::size_t n_outputs);
MetricFunction make_custom_metric_function(const Metric& metric, const Examples& examples,
                                           std::size_t n_outputs);

}  // namespace hornbeam
