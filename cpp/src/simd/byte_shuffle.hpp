// Provides SIMD lookups in a 16-byte table. Only *.simd.cpp files may include this header.
#pragma once

#include <cstdint>
#include <xsimd/xsimd.hpp>

#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

using ByteBatch = xsimd::batch<std::int8_t>;

/// Whether the instruction set has a byte shuffle. If not, `shuffle_bytes` is correct but slow.
constexpr bool kHasByteShuffle = XSIMD_WITH_SSSE3 || XSIMD_WITH_NEON64;

/// Returns `values` in the lanes where `mask` is set, and 0 in the others. If masks are stored in
/// vector registers, a bitwise AND is faster than the blend instruction of `xsimd::select`.
template <class Batch>
Batch select_or_zero(typename Batch::batch_bool_type mask, Batch values) {
  if constexpr (sizeof mask.data == sizeof values.data) {
    return Batch(bit_cast<typename Batch::register_type>(mask.data)) & values;
  } else {
    return xsimd::select(mask, values, Batch(0));
  }
}

/// Returns `table[index % 16]` in each lane, or 0 if the index is negative. `table` must be aligned
/// to 16 bytes. Intrinsics are needed because xsimd has no shuffle within 128-bit lanes.
inline ByteBatch shuffle_bytes(const void* table, ByteBatch indices) {
#if XSIMD_WITH_AVX512BW
  return _mm512_shuffle_epi8(
      _mm512_broadcast_i32x4(_mm_load_si128(static_cast<const __m128i*>(table))), indices);
#elif XSIMD_WITH_AVX2
  return _mm256_shuffle_epi8(
      _mm256_broadcastsi128_si256(_mm_load_si128(static_cast<const __m128i*>(table))), indices);
#else
  const ByteBatch bytes = ByteBatch::load_aligned(static_cast<const std::int8_t*>(table));
  return select_or_zero(indices >= 0,
                        xsimd::swizzle(bytes, xsimd::bitwise_cast<std::uint8_t>(indices & 15)));
#endif
}

}  // namespace
}  // namespace hornbeam
