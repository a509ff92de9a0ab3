#include "boosting/sampling/row_sampler.hpp"

#include <cmath>
#include <vector>

namespace hornbeam {
namespace {

constexpr std::size_t kRowsPerTask = 8192;
constexpr std::size_t kMaxPilotRows = 2048;
/// Coefficients beyond this value, or below its reciprocal, are unsafe in single precision.
constexpr double kMaxCoefficient = 1e30;

}  // namespace

/// Samples all local rows, and calls `on_block(samples)` after each block.
template <class OnBlock>
void RowSampler::run_kernel(SampleJob job, Executor& executor, const OnBlock& on_block) {
  // The extra element keeps the mask non-null on a worker that has no rows.
  job.is_sampled = ensure_size(is_sampled_, n_rows_ + 1);
  for (const auto& partition : distribution_.get_local_partitions(n_rows_)) {
    job.global_offset = partition.global_offset;
    const Range range = partition.sample_range;
    parallel_for_blocks(executor, range.size(), kRowsPerTask, [&](Range block, std::size_t) {
      const Range samples{range.begin + block.begin, range.begin + block.end};
      get_kernels<SampleKernels>().sample_rows(job, samples);
      on_block(samples);
    });
  }
}

const double* RowSampler::sample_uniformly(const double* weights, RandomKey key,
                                           Executor& executor) {
  double* sampled_weights = ensure_size(weights_, n_rows_);
  const SampleJob job{{}, n_rows_, 0, {static_cast<float>(fraction_)}, key.bits()};
  run_kernel(job, executor, [&](Range samples) {
    const std::uint8_t* mask = is_sampled();
    for (std::size_t i = samples.begin; i < samples.end; ++i)
      sampled_weights[i] = mask[i] * (weights ? weights[i] : 1);
  });
  return sampled_weights;
}

/// Chooses coefficients that give a pilot sample of the rows a mean probability of `fraction_`.
SamplingCoefficients RowSampler::estimate_coefficients(const GradientView& derivatives,
                                                       std::size_t n_channels,
                                                       RandomKey key) const {
  const std::size_t global_count = distribution_.get_global_count(n_rows_);
  std::vector<std::size_t> pilot_indices(std::min(global_count, kMaxPilotRows));
  for (std::size_t i = 0; i < pilot_indices.size(); ++i)
    pilot_indices[i] = global_count <= kMaxPilotRows ? i : key[i].draw_below(global_count);
  const auto pilot_rows =
      distribution_.gather_at_indices(pilot_indices, [&](std::size_t sample_index) {
        const double weight = derivatives.weights ? derivatives.weights[sample_index] : 1;
        PerStatistic<double> row;
        for (std::size_t i = sample_index; i < n_channels * n_rows_; i += n_rows_) {
          row.gradient += weight * std::abs(derivatives.gradients[i]);
          row.hessian += weight * (derivatives.hessians ? derivatives.hessians[i] : 1);
        }
        return row;
      });
  double gradient_sum = 0, hessian_sum = 0;
  for (const PerStatistic<double>& row : pilot_rows) {
    gradient_sum += row.gradient;
    hessian_sum += row.hessian;
  }
  const SamplingCoefficients uniform{static_cast<float>(fraction_)};
  if (gradient_sum == 0 || hessian_sum == 0) return uniform;
  // Hessians get the same total weight as gradients. Otherwise a row with a tiny gradient would
  // occasionally be sampled with a very large rescaled Hessian.
  const double hessian_weight = gradient_sum / hessian_sum;

  // Probabilities are capped at 1, so each iteration redistributes the excess among the other rows.
  const double expected_count = fraction_ * static_cast<double>(pilot_indices.size());
  double factor = 0;
  for (int iteration = 0; iteration < 4; ++iteration) {
    double n_capped = 0, uncapped_sum = 0;
    for (const PerStatistic<double>& row : pilot_rows) {
      const double magnitude = row.gradient + hessian_weight * row.hessian;
      const bool is_capped = magnitude * factor >= 1;
      n_capped += is_capped;
      uncapped_sum += is_capped ? 0 : magnitude;
    }
    if (uncapped_sum > 0) factor = (expected_count - n_capped) / uncapped_sum;
  }
  if (factor < 1e-30 || factor > kMaxCoefficient) return uniform;
  return {0, static_cast<float>(factor),
          static_cast<float>(std::min(factor * hessian_weight, kMaxCoefficient))};
}

GradientView RowSampler::sample_by_gradient(const GradientView& derivatives, std::size_t n_channels,
                                            RandomKey key, Executor& executor) {
  SampleJob job{derivatives, n_rows_, n_channels,
                estimate_coefficients(derivatives, n_channels, key[0]), key.bits()};
  job.gradients = ensure_size(gradients_, n_channels * n_rows_);
  job.hessians = ensure_size(hessians_, n_channels * n_rows_);
  run_kernel(job, executor, [](Range) {});
  return {job.gradients, job.hessians, derivatives.weights, /*is_bounded=*/false};
}

}  // namespace hornbeam
