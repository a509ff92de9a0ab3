#include "tree/quantized_gradients.hpp"

#include <cmath>
#include <vector>

#include "collective/row_distribution.hpp"
#include "util/check.hpp"

namespace hornbeam {

/// `all_reduce_sum` would not find this in the unnamed namespace.
static void operator+=(GradientMagnitudes& total, const GradientMagnitudes& other) {
  total.maxima.gradient = std::max(total.maxima.gradient, other.maxima.gradient);
  total.maxima.hessian = std::max(total.maxima.hessian, other.maxima.hessian);
  total.maxima.weight = std::max(total.maxima.weight, other.maxima.weight);
  total.n_nonzero_gradients += other.n_nonzero_gradients;
  total.gradient_exponent_sum += other.gradient_exponent_sum;
  total.weight_exponent_sum += other.weight_exponent_sum;
  total.clipped_gradient_sum += other.clipped_gradient_sum;
}

namespace {

constexpr std::size_t kRowsPerTask = 4096;

// The next two constants select the quantization, so changing them changes trained models.
/// With fewer rows than this, the packed form would save too little time.
constexpr std::size_t kMinPackedRows = 513;
/// The packed form is used only if a typical gradient retains this many bits.
constexpr int kMinTypicalBits = 3;

/// Calls `visit(channel, rows, worker)` for all channels and blocks of rows, in parallel.
template <class Visit>
void for_each_block(Executor& executor, std::size_t n_rows, std::size_t n_channels,
                    const Visit& visit) {
  parallel_for_blocks(executor, n_rows, kRowsPerTask, [&](Range rows, std::size_t worker) {
    for (std::size_t channel = 0; channel < n_channels; ++channel) visit(channel, rows, worker);
  });
}

/// Sums `sum_block(channel, rows)` over all channels, blocks of rows and distributed workers.
template <class Sum, class SumBlock>
Sum sum_all_blocks(Executor& executor, std::size_t n_rows, std::size_t n_channels,
                   const RowDistribution& distribution, const SumBlock& sum_block) {
  std::vector<CacheAligned<Sum>> thread_sums(executor.n_workers());
  for_each_block(executor, n_rows, n_channels,
                 [&](std::size_t channel, Range rows, std::size_t worker) {
                   thread_sums[worker] += sum_block(channel, rows);
                 });
  Sum local_sum;
  for (const Sum& sum : thread_sums) local_sum += sum;
  return distribution.all_reduce_sum(local_sum);
}

/// Returns the geometric mean of the weighted magnitudes, which outliers do not inflate. Bounded
/// gradients have no outliers, so their arithmetic mean is used instead.
double estimate_typical_gradient(const GradientMagnitudes& magnitudes, bool is_bounded,
                                 std::size_t n_values) {
  if (magnitudes.n_nonzero_gradients == 0) return magnitudes.maxima.gradient;
  const auto gradient_exponent = magnitudes.gradient_exponent_sum / magnitudes.n_nonzero_gradients;
  const auto weight_exponent = magnitudes.weight_exponent_sum / static_cast<std::int64_t>(n_values);
  const double clipped_sum = 0x1p-16 * static_cast<double>(magnitudes.clipped_gradient_sum);
  const double unweighted = is_bounded ? clipped_sum / static_cast<double>(n_values)
                                       : std::ldexp(1.0, static_cast<int>(gradient_exponent));
  return std::ldexp(unweighted, static_cast<int>(weight_exponent));
}

}  // namespace

Quantization choose_quantization(const GradientView& gradients, std::size_t n_rows,
                                 std::size_t n_channels, const RowDistribution& distribution,
                                 Executor& executor) {
  const std::size_t n_global_rows = distribution.get_global_count(n_rows);
  const QuantizeKernels& kernels = get_kernels<QuantizeKernels>();
  const auto magnitudes = sum_all_blocks<GradientMagnitudes>(
      executor, n_rows, n_channels, distribution, [&](std::size_t channel, Range rows) {
        return kernels.measure_magnitudes(gradients.get_channel(channel, n_rows), rows);
      });
  const PerStatistic<double>& maxima = magnitudes.maxima;
  require(std::isfinite(maxima.gradient) && std::isfinite(maxima.hessian),
          "training diverged: the largest gradient is ", maxima.gradient,
          " and the largest Hessian is ", maxima.hessian, "; lower the learning_rate");
  const double min_bound = 1e-30 * maxima.weight;
  const double gradient_bound = std::max(maxima.gradient, min_bound);
  const double hessian_bound = std::max(maxima.hessian, min_bound);
  const auto n_values = static_cast<double>(n_global_rows * n_channels);
  QuantizationScale precise_scale{compute_fixed_point_scale(n_values * gradient_bound),
                                  compute_fixed_point_scale(n_values * hessian_bound),
                                  compute_fixed_point_scale(n_values * maxima.weight)};

  if (n_global_rows >= kMinPackedRows &&
      estimate_typical_gradient(magnitudes, gradients.is_bounded, n_global_rows * n_channels) >=
          std::ldexp(maxima.gradient, kMinTypicalBits - kPackedValueBits)) {
    constexpr double kMaxValue = 1 << kPackedValueBits;
    return {
        true, {kMaxValue / gradient_bound, kMaxValue / hessian_bound, 0}, precise_scale, maxima};
  }
  // If a few rows are much larger than the rest, the actual totals allow a much finer scale than
  // the bounds do.
  const auto totals = sum_all_blocks<FixedPointSums>(
      executor, n_rows, n_channels, distribution, [&](std::size_t channel, Range rows) {
        return kernels.sum_magnitudes(gradients.get_channel(channel, n_rows), precise_scale, rows);
      });
  precise_scale.gradient *=
      compute_fixed_point_scale(static_cast<double>(totals.gradient) + n_values);
  precise_scale.hessian *=
      compute_fixed_point_scale(static_cast<double>(totals.hessian) + n_values);
  return {false, precise_scale, precise_scale, maxima};
}

void QuantizedGradients::quantize(const GradientView& gradients,
                                  const RowDistribution& distribution, Executor& executor) {
  const QuantizeKernels& kernels = get_kernels<QuantizeKernels>();
  quantization_ = choose_quantization(gradients, n_rows_, n_channels_, distribution, executor);
  const std::size_t n_words = n_channels_ * words_per_channel();
  if (words_.size() < n_words) words_ = Buffer<std::uint64_t>(n_words);
  for_each_block(executor, n_rows_, n_channels_, [&](std::size_t channel, Range rows, std::size_t) {
    const GradientView input = gradients.get_channel(channel, n_rows_);
    std::uint64_t* output = &words_[channel * words_per_channel()];
    if (is_packed()) return kernels.quantize_packed(input, scale(), rows, output);
    kernels.quantize_int128(input, scale(), rows, reinterpret_cast<Int128Gradient*>(output));
  });
}

}  // namespace hornbeam
