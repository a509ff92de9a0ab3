// Provides SIMD lookups in a floating-point table that fits in a few vector registers. Only
// *.simd.cpp files may include this header.
#pragma once

#include <xsimd/xsimd.hpp>

#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// Whether the instruction set has a two-register permute. If not, the lookups use slow gathers.
constexpr bool kHasRegisterLookup = XSIMD_WITH_AVX512F;

template <class Real>
using IndexBatch = xsimd::batch<SameSizeInt<Real>>;

/// Returns the element of `table` at each lane's index, modulo the table's size. `table` consists
/// of `register_count` vectors, which must be a power of two and at least 2.
template <std::size_t register_count, class Real>
xsimd::batch<Real> lookup_in_registers(const xsimd::batch<Real>* table, IndexBatch<Real> indices) {
  constexpr SameSizeInt<Real> kHalfSize = register_count / 2 * xsimd::batch<Real>::size;
  if constexpr (register_count > 2) {
    return xsimd::select(
        xsimd::batch_bool_cast<Real>((indices & kHalfSize) != 0),
        lookup_in_registers<register_count / 2>(table + register_count / 2, indices),
        lookup_in_registers<register_count / 2>(table, indices));
  } else {
#if XSIMD_WITH_AVX512F
    // xsimd has no two-register shuffle with run-time indices.
    if constexpr (sizeof(Real) == 4) {
      return _mm512_permutex2var_ps(table[0], indices, table[1]);
    } else {
      return _mm512_permutex2var_pd(table[0], indices, table[1]);
    }
#else
    return xsimd::batch<Real>::gather(reinterpret_cast<const Real*>(table),
                                      indices & (2 * kHalfSize - 1));
#endif
  }
}

/// Loads one byte for each lane and zero-extends it to 64 bits.
inline IndexBatch<double> load_byte_indices(const std::uint8_t* bytes) {
#if XSIMD_WITH_AVX512F
  return _mm512_cvtepu8_epi64(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes)));
#else
  return IndexBatch<double>::load_unaligned(bytes);
#endif
}

}  // namespace
}  // namespace hornbeam
