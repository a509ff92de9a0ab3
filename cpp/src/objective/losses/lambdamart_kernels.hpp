// The interface of the SIMD kernel that computes the LambdaMART derivatives of one query.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/dispatch.hpp"

namespace hornbeam {

/// Queries are padded to a multiple of this size. Sums use this many lanes on every instruction
/// set, so that their rounding is the same.
constexpr std::size_t kLambdaLanes = 16;

struct QueryView {
  const std::uint32_t* sample_indices;
  const float* gains;      ///< Of each row, divided by the ideal DCG.
  const float* discounts;  ///< By position, with padding.
  std::size_t n_rows;
  std::size_t top_k;
};

/// Scratch buffers, sized for the padded query.
struct LambdaScratch {
  static constexpr std::size_t kFloatsPerRow = 5;
  static constexpr std::size_t kSortItemsPerRow = 2;

  float* floats;
  std::int32_t* positions;
  std::uint64_t* sort_items;
};

struct LambdaKernels {
  /// `scores`, `gradients` and `hessians` are indexed by sample.
  void (*compute_derivatives)(QueryView, const double* scores, LambdaScratch, float* gradients,
                              float* hessians);

  template <SimdLevel>
  static LambdaKernels create();
};

}  // namespace hornbeam
