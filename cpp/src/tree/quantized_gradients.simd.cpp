#include "tree/quantized_gradients.hpp"

#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

struct ConstantOnes {
  float operator[](std::size_t) const { return 1; }
};

/// Calls `body(hessians, weights)`, passing ConstantOnes for a null array so that the compiler
/// removes its loads. Products with the weights are double if there are weights, and float if not.
template <class Body>
auto dispatch_arrays(const GradientView& input, const Body& body) {
  const auto dispatch_weights = [&](auto hessians) {
    return input.weights ? body(hessians, input.weights) : body(hessians, ConstantOnes());
  };
  return input.hessians ? dispatch_weights(input.hessians) : dispatch_weights(ConstantOnes());
}

/// The result has the order of |x|, with NaN last. Compilers vectorize a maximum of such integers,
/// but not a maximum of floats.
template <class Real>
SameSizeInt<Real> get_magnitude_bits(Real x) {
  return bit_cast<SameSizeInt<Real>>(x) & std::numeric_limits<SameSizeInt<Real>>::max();
}

template <class Real>
SameSizeInt<Real> get_exponent(Real x) {
  constexpr int kBias = std::numeric_limits<Real>::max_exponent - 1;
  const SameSizeInt<Real> biased_exponent = get_magnitude_bits(x) >> kMantissaBits<Real>;
  return biased_exponent - kBias;
}

/// Rounds to at least 1, so that every nonempty set of rows has a positive Hessian sum.
template <class Real>
SameSizeInt<Real> round_hessian(Real hessian) {
  return round_to_integer(hessian > 1 ? hessian : 1);
}

HORNBEAM_KERNEL GradientMagnitudes measure_magnitudes(GradientView input, Range rows) {
  return dispatch_arrays(input, [&](auto hessians, auto weights) {
    using Real = std::decay_t<decltype(weights[0])>;
    SameSizeInt<Real> max_gradient = 0, max_hessian = 0, max_weight = 0, weight_exponent_sum = 0;
    std::int32_t n_nonzero = 0, gradient_exponent_sum = 0, clipped_sum = 0;
    for (std::size_t i = rows.begin; i < rows.end; ++i) {
      const float magnitude = __builtin_fabsf(input.gradients[i]);
      max_gradient = std::max(max_gradient, get_magnitude_bits(magnitude * weights[i]));
      max_hessian = std::max(max_hessian, get_magnitude_bits(hessians[i] * weights[i]));
      max_weight = std::max(max_weight, get_magnitude_bits(weights[i]));
      weight_exponent_sum += get_exponent(weights[i]);
      n_nonzero += magnitude != 0;
      gradient_exponent_sum += magnitude != 0 ? get_exponent(magnitude) : 0;
      clipped_sum += round_to_integer(magnitude < 1 ? magnitude * 0x1p16f : 0x1p16f);
    }
    const PerStatistic<double> maxima{bit_cast<Real>(max_gradient), bit_cast<Real>(max_hessian),
                                      bit_cast<Real>(max_weight)};
    return GradientMagnitudes{maxima, n_nonzero, gradient_exponent_sum, weight_exponent_sum,
                              clipped_sum};
  });
}

HORNBEAM_KERNEL FixedPointSums sum_magnitudes(GradientView input, QuantizationScale scale,
                                              Range rows) {
  return dispatch_arrays(input, [&](auto hessians, auto weights) {
    std::int64_t gradient_sum = 0, hessian_sum = 0;
    for (std::size_t i = rows.begin; i < rows.end; ++i) {
      const double weight = weights[i];
      gradient_sum +=
          round_to_integer(__builtin_fabsf(input.gradients[i]) * weight * scale.gradient);
      hessian_sum += round_to_integer(hessians[i] * weight * scale.hessian);
    }
    return FixedPointSums{{gradient_sum, hessian_sum, 0}};
  });
}

/// Quantizes a batch of rows in a loop that vectorizes, and then adds them one at a time.
HORNBEAM_KERNEL void add_to_leaves(GradientView input, QuantizationScale scale, Range rows,
                                   const std::uint32_t* leaf_indices, FixedPointSums* leaf_sums) {
  constexpr std::size_t kBatchRows = 256;
  dispatch_arrays(input, [&](auto hessians, auto weights) {
    for (std::size_t first = rows.begin; first < rows.end; first += kBatchRows) {
      const std::size_t batch_size = std::min(kBatchRows, rows.end - first);
      Int128Gradient pairs[kBatchRows];
      auto* words = reinterpret_cast<std::int64_t*>(pairs);
      for (std::size_t i = 0; i < batch_size; ++i) {
        const double weight = weights[first + i];
        words[2 * i] = round_to_integer(input.gradients[first + i] * weight * scale.gradient);
        words[2 * i + 1] = round_to_integer(hessians[first + i] * weight * scale.hessian);
      }
      for (std::size_t i = 0; i < batch_size; ++i) {
        FixedPointSums& leaf = leaf_sums[leaf_indices[first + i]];
        Int128Gradient pair;
        std::memcpy(&pair, &leaf.gradient, sizeof pair);
        pair += pairs[i];
        std::memcpy(&leaf.gradient, &pair, sizeof pair);
        leaf.weight += round_to_integer(weights[first + i] * scale.weight);
      }
    }
  });
}

HORNBEAM_KERNEL void quantize_packed(GradientView input, QuantizationScale scale, Range rows,
                                     PackedGradient* output) {
  dispatch_arrays(input, [&](auto hessians, auto weights) {
    using Real = std::decay_t<decltype(weights[0])>;
    const auto gradient_scale = static_cast<Real>(scale.gradient);
    const auto hessian_scale = static_cast<Real>(scale.hessian);
    for (std::size_t i = rows.begin; i < rows.end; ++i) {
      const auto gradient = round_to_integer(input.gradients[i] * weights[i] * gradient_scale);
      const auto hessian = round_hessian(hessians[i] * weights[i] * hessian_scale);
      output[i] = PackedGradient{static_cast<std::uint32_t>(gradient)} << kPackedGradientShift |
                  static_cast<std::uint32_t>(hessian << kCountBits | 1);
    }
  });
}

HORNBEAM_KERNEL void quantize_int128(GradientView input, QuantizationScale scale, Range rows,
                                     Int128Gradient* output) {
  dispatch_arrays(input, [&](auto hessians, auto weights) {
    auto* words = reinterpret_cast<std::int64_t*>(output);
    for (std::size_t i = rows.begin; i < rows.end; ++i) {
      const double weight = weights[i];
      words[2 * i] = round_to_integer(input.gradients[i] * weight * scale.gradient);
      words[2 * i + 1] = round_hessian(hessians[i] * weight * scale.hessian) << kCountBits | 1;
    }
  });
}

}  // namespace

template <SimdLevel>
QuantizeKernels QuantizeKernels::create() {
  return {hornbeam::measure_magnitudes, hornbeam::sum_magnitudes, hornbeam::quantize_packed,
          hornbeam::quantize_int128, hornbeam::add_to_leaves};
}
template QuantizeKernels QuantizeKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
