// Samples the rows on which a tree is grown. Uniform sampling gives every row the same probability.
// Gradient-based sampling makes the probability proportional to the magnitude of a row's
// derivatives, and divides them by it so that sums stay unbiased (Ibragimov and Gusev, 2019).
#pragma once

#include "collective/row_distribution.hpp"
#include "tree/quantized_gradients.hpp"
#include "util/random.hpp"

namespace hornbeam {

/// A row is sampled with probability
/// `min(1, constant + weight * (per_gradient * |gradient| + per_hessian * hessian))`.
struct SamplingCoefficients {
  float constant = 0, per_gradient = 0, per_hessian = 0;
};

/// The arguments of the sampling kernel.
struct SampleJob {
  GradientView derivatives;
  std::size_t n_rows = 0;
  std::size_t n_channels = 0;  ///< 0 for uniform sampling.
  SamplingCoefficients coefficients;
  std::uint64_t seed = 0;
  float* gradients = nullptr;  ///< This and `hessians` receive the rescaled derivatives.
  float* hessians = nullptr;
  std::uint8_t* is_sampled = nullptr;
  std::size_t global_offset = 0;  ///< Converts a local sample index to a global one.
};

struct SampleKernels {
  void (*sample_rows)(const SampleJob&, Range samples);

  template <SimdLevel>
  static SampleKernels create();
};

/// The results of a call are valid until the next one.
class RowSampler {
 public:
  RowSampler(std::size_t n_rows, const RowDistribution& distribution, double fraction)
      : n_rows_(n_rows), distribution_(distribution), fraction_(fraction) {}

  const std::uint8_t* is_sampled() const { return is_sampled_.data(); }

  /// Returns the weights with 0 for each unsampled row. `weights` is null if all are 1.
  const double* sample_uniformly(const double* weights, RandomKey key, Executor& executor);
  /// Returns the rescaled derivatives, which are 0 for each unsampled row.
  GradientView sample_by_gradient(const GradientView& derivatives, std::size_t n_channels,
                                  RandomKey key, Executor& executor);

 private:
  SamplingCoefficients estimate_coefficients(const GradientView& derivatives,
                                             std::size_t n_channels, RandomKey key) const;
  template <class OnBlock>
  void run_kernel(SampleJob job, Executor& executor, const OnBlock& on_block);

  std::size_t n_rows_;
  const RowDistribution& distribution_;
  double fraction_;
  Buffer<std::uint8_t> is_sampled_;
  Buffer<double> weights_;
  Buffer<float> gradients_, hessians_;
};

}  // namespace hornbeam
