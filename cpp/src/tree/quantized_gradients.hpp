// Quantizes gradients and Hessians to integers, so that their sums are the same in any order. The
// packed form has 12 bits for each statistic, and updates a histogram bin in one 64-bit addition;
// it is used only to choose splits, and only while a typical gradient retains enough bits. The
// 128-bit form has up to 50 bits for each, and its "precise" scale is always used for leaf values.
// A channel is one gradient and Hessian for each row; a multi-output tree can be grown on several.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/dispatch.hpp"
#include "util/buffer.hpp"
#include "util/fixed_point.hpp"
#include "util/parallel.hpp"

namespace hornbeam {

class RowDistribution;

/// One value each for the weighted gradient, the weighted Hessian and the weight.
template <class T>
struct PerStatistic {
  T gradient = 0;
  T hessian = 0;
  T weight = 0;
};

/// Per-row statistics by sample index. Gradients and Hessians are not multiplied by the weights.
struct GradientView {
  const float* gradients = nullptr;
  const float* hessians = nullptr;  ///< Null if all are 1.
  const double* weights = nullptr;  ///< Null if all are 1.
  /// If true, gradients lie in [-1, 1], and a tiny one indicates a row that is already fitted well.
  bool is_bounded = false;

  PerStatistic<double> get_weighted_row(std::size_t i) const {
    const double weight = weights ? weights[i] : 1;
    return {weight * gradients[i], hessians ? weight * hessians[i] : weight, weight};
  }

  /// Returns one channel of a view that stores its channels consecutively, with `n_rows` in each.
  GradientView get_channel(std::size_t index, std::size_t n_rows) const {
    return {gradients + index * n_rows, hessians ? hessians + index * n_rows : nullptr, weights,
            is_bounded};
  }
};

/// Both quantized forms have a row count of this width in their lowest bits.
constexpr int kCountBits = 13;
/// The maximum number of rows that can be summed in either form without overflow.
constexpr std::size_t kMaxBinRows = (std::size_t{1} << kCountBits) - 1;

/// From the highest bit down: the gradient (26 bits, signed), the Hessian (25 bits) and the count.
using PackedGradient = std::uint64_t;
constexpr int kPackedValueBits = 12;
constexpr int kPackedGradientShift = 2 * kCountBits + kPackedValueBits;

/// Element 0 is the gradient. Element 1 is the Hessian, shifted left by `kCountBits`, plus the
/// count.
using Int128Gradient = std::int64_t __attribute__((vector_size(16)));

/// The factors that convert each statistic from real units to fixed-point units.
using QuantizationScale = PerStatistic<double>;

/// Bounds the sum of the magnitudes of a statistic in its precise scale, apart from rounding.
constexpr double kMaxFixedPointTotal = 0x1p49;

struct FixedPointSums : PerStatistic<std::int64_t> {
  void operator+=(const FixedPointSums& other) {
    gradient += other.gradient;
    hessian += other.hessian;
    weight += other.weight;
  }
};

/// Summarizes the magnitudes of some rows. The sums are integers, so they merge in any order.
struct GradientMagnitudes {
  PerStatistic<double> maxima;
  std::int64_t n_nonzero_gradients = 0;
  std::int64_t gradient_exponent_sum = 0;  ///< Sums the binary exponents of the nonzero gradients.
  std::int64_t weight_exponent_sum = 0;
  std::int64_t clipped_gradient_sum = 0;  ///< Sums min(|gradient|, 1), in units of 2^-16.
};

/// The two kernels that sum magnitudes accept at most `kMaxBinRows` rows. Every array is indexed by
/// sample index.
struct QuantizeKernels {
  GradientMagnitudes (*measure_magnitudes)(GradientView, Range);
  FixedPointSums (*sum_magnitudes)(GradientView, QuantizationScale, Range);
  void (*quantize_packed)(GradientView, QuantizationScale, Range, PackedGradient* output);
  void (*quantize_int128)(GradientView, QuantizationScale, Range, Int128Gradient* output);
  /// Adds each row to `leaf_sums[leaf_indices[row]]`.
  void (*add_to_leaves)(GradientView, QuantizationScale, Range, const std::uint32_t* leaf_indices,
                        FixedPointSums* leaf_sums);

  template <SimdLevel>
  static QuantizeKernels create();
};

struct Quantization {
  bool is_packed = false;
  QuantizationScale scale;  ///< The scale of histograms. Equals `precise_scale` unless packed.
  QuantizationScale precise_scale;
  PerStatistic<double> max_magnitudes;  ///< The maxima over all rows and channels.
};

/// Chooses one quantization for all channels and all workers of `distribution`.
Quantization choose_quantization(const GradientView& gradients, std::size_t n_rows,
                                 std::size_t n_channels, const RowDistribution& distribution,
                                 Executor& executor);

/// Stores the quantized gradients of the tree that is being grown.
class QuantizedGradients {
 public:
  QuantizedGradients(std::size_t n_rows, std::size_t n_channels)
      : n_rows_(n_rows), n_channels_(n_channels) {}

  void quantize(const GradientView& gradients, const RowDistribution& distribution,
                Executor& executor);

  std::size_t n_channels() const { return n_channels_; }
  bool is_packed() const { return quantization_.is_packed; }
  /// Points to one PackedGradient or Int128Gradient for each row. The channels are contiguous.
  const void* data(std::size_t channel) const { return &words_[channel * words_per_channel()]; }

  const QuantizationScale& scale() const { return quantization_.scale; }
  const QuantizationScale& precise_scale() const { return quantization_.precise_scale; }
  const PerStatistic<double>& max_magnitudes() const { return quantization_.max_magnitudes; }

 private:
  std::size_t words_per_channel() const { return is_packed() ? n_rows_ : 2 * n_rows_; }

  std::size_t n_rows_;
  std::size_t n_channels_;
  Quantization quantization_;
  Buffer<std::uint64_t> words_;
};

}  // namespace hornbeam
