// The kernel that decides which rows are sampled, and rescales their derivatives.
#include "boosting/sampling/row_sampler.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kSampleBlockRows = 512;

/// Returns a uniform random number in (0, 1). It uses a 32-bit hash, because the 64-bit products in
/// `RandomKey` do not vectorize well.
inline float draw_uniform(std::uint32_t global_index, std::uint64_t seed) {
  std::uint32_t x = global_index + static_cast<std::uint32_t>(seed);
  x = (x ^ x >> 16) * 0x7feb352d + static_cast<std::uint32_t>(seed >> 32);
  x = (x ^ x >> 15) * 0x846ca68b;
  return static_cast<float>(static_cast<std::int32_t>((x ^ x >> 16) >> 8 | 1)) * 0x1p-24f;
}

HORNBEAM_KERNEL void sample_rows(const SampleJob& shared_job, Range samples) {
  // The compiler can assume that the stores below do not modify a local copy.
  const SampleJob job = shared_job;
  const GradientView& input = job.derivatives;
  for (std::size_t first = samples.begin; first < samples.end; first += kSampleBlockRows) {
    const std::size_t block_size = std::min(kSampleBlockRows, samples.end - first);
    const std::size_t end = job.n_channels * job.n_rows;
    // Holds each row's variable probability, and afterward the factor for its derivatives.
    float factors[kSampleBlockRows] = {};
    for (std::size_t offset = first; offset < end; offset += job.n_rows) {
      for (std::size_t i = 0; i < block_size; ++i) {
        factors[i] +=
            job.coefficients.per_gradient * __builtin_fabsf(input.gradients[offset + i]) +
            job.coefficients.per_hessian * (input.hessians ? input.hessians[offset + i] : 1);
      }
    }
    for (std::size_t i = 0; input.weights && i < block_size; ++i)
      factors[i] = static_cast<float>(factors[i] * input.weights[first + i]);
    std::uint8_t* __restrict mask = job.is_sampled + first;
    for (std::size_t i = 0; i < block_size; ++i) {
      const float probability = factors[i] + job.coefficients.constant;
      const bool is_sampled =
          draw_uniform(static_cast<std::uint32_t>(first + i + job.global_offset), job.seed) <
          probability;
      mask[i] = is_sampled;
      factors[i] = is_sampled ? 1 / (probability < 1 ? probability : 1) : 0;
    }
    for (std::size_t offset = first; offset < end; offset += job.n_rows) {
      for (std::size_t i = 0; i < block_size; ++i)
        job.gradients[offset + i] = factors[i] * input.gradients[offset + i];
      for (std::size_t i = 0; i < block_size; ++i)
        job.hessians[offset + i] = factors[i] * (input.hessians ? input.hessians[offset + i] : 1);
    }
  }
}

}  // namespace

template <SimdLevel>
SampleKernels SampleKernels::create() {
  return {hornbeam::sample_rows};
}
template SampleKernels SampleKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
