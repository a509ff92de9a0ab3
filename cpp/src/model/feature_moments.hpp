// Computes the location and scale of a feature. Explanations use them to divide the contribution of
// a projection among its terms.
#pragma once

#include <cmath>
#include <vector>

#include "hornbeam/model.hpp"

namespace hornbeam {

/// Ignores NaN and magnitudes near overflow. `get_weight(i)` returns the weight of `values[i]`.
template <class Number, class GetWeight>
FeatureMoments compute_feature_moments(const std::vector<Number>& values,
                                       const GetWeight& get_weight) {
  const auto compute_mean = [&](const auto& transform) {
    double mean = 0, total_weight = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!(std::abs(values[i]) < 1e300)) continue;
      total_weight += get_weight(i);
      mean += get_weight(i) / total_weight * (transform(values[i]) - mean);
    }
    return mean;
  };
  const double mean = compute_mean([](double value) { return value; });
  return {mean, compute_mean([=](double value) { return std::abs(value - mean); })};
}

}  // namespace hornbeam
