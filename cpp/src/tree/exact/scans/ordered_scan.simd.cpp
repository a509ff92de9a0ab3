#include "tree/exact/scans/ordered_scan.hpp"

#include "tree/exact/scans/split_scorer.hpp"

namespace hornbeam {
namespace {

HORNBEAM_KERNEL double score(const RowContributions<double>& units, const double* lefts,
                             const double* offsets, std::size_t n_cuts, double* scores) {
  using Reals = xsimd::batch<double>;
  return dispatch_scorer<Reals>(units, [&](const auto& scorer) {
    Reals top(kNoGain);
    for (std::size_t i = 0; i < n_cuts; i += Reals::size) {
      const Reals score = scorer([&](std::size_t plane) {
        return Reals::load_aligned(lefts + plane * kChunkSize + i) + offsets[plane];
      });
      score.store_aligned(scores + i);
      if (i + Reals::size <= n_cuts) top = xsimd::max(top, score);
    }
    double greatest = xsimd::reduce_max(top);
    for (std::size_t i = n_cuts - n_cuts % Reals::size; i < n_cuts; ++i) {
      greatest = std::max(greatest, scores[i]);
    }
    return greatest;
  });
}

}  // namespace

template <SimdLevel>
ChunkKernels ChunkKernels::create() {
  return {hornbeam::score};
}
template ChunkKernels ChunkKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
