// Provides correctly rounded SIMD division. Only *.simd.cpp files may include this header.
#pragma once

namespace hornbeam {
namespace {

/// Use this instead of xsimd's `operator/`. On NEON, that operator multiplies floats by an
/// approximate reciprocal, so models trained on ARM would differ from those trained on x86-64.
template <class Batch>
Batch divide_batches(Batch dividends, Batch divisors) {
  return dividends.data / divisors.data;
}

}  // namespace
}  // namespace hornbeam
