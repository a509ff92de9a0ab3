// Implements a stable least-significant-digit radix sort, which is several times faster than a
// comparison sort on integer and floating-point keys.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "util/parallel.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {

/// Maps a floating-point number to an unsigned integer, preserving order.
template <class Real>
auto to_sort_key(Real value) {
  using Key = std::make_unsigned_t<SameSizeInt<Real>>;
  constexpr int kSignBit = 8 * sizeof(Key) - 1;
  const auto bits = bit_cast<SameSizeInt<Real>>(value);
  return static_cast<Key>(bits) ^ (static_cast<Key>(bits >> kSignBit) | Key{1} << kSignBit);
}

/// Sorts `items` by the unsigned integer `get_key(item)`, skipping the leading and trailing bits
/// that all keys have in common. Both arrays have `size` elements. Returns `items` or `scratch`,
/// whichever contains the result.
template <class Item, class GetKey>
Item* radix_sort(Item* items, Item* scratch, std::size_t size, const GetKey& get_key) {
  constexpr std::size_t kMaxDigitBits = 11;
  std::uint64_t varying_bits = 0;
  for (std::size_t i = 1; i < size; ++i) varying_bits |= get_key(items[i]) ^ get_key(items[0]);
  if (varying_bits == 0) return items;
  std::size_t shift = __builtin_ctzll(varying_bits);
  const std::size_t bit_count = 64 - __builtin_clzll(varying_bits) - shift;
  const std::size_t pass_count =
      ceil_divide(bit_count, std::clamp<std::size_t>(65 - __builtin_clzll(size), 5, kMaxDigitBits));
  const std::size_t digit_bits = ceil_divide(bit_count, pass_count);
  const std::size_t mask = (1u << digit_bits) - 1;

  std::uint32_t offsets[1 << kMaxDigitBits];
  std::uint32_t counts[1 << kMaxDigitBits];
  std::fill_n(counts, mask + 1, 0);
  for (std::size_t i = 0; i < size; ++i) ++counts[get_key(items[i]) >> shift & mask];
  for (std::size_t pass = 1; pass <= pass_count; ++pass, shift += digit_bits) {
    for (std::uint32_t digit = 0, offset = 0; digit <= mask; ++digit) {
      offsets[digit] = offset;
      offset += std::exchange(counts[digit], 0);
    }
    // Each pass also counts the digits for the next pass.
    const bool is_last_pass = pass == pass_count;
    for (std::size_t i = 0; i < size; ++i) {
      const std::uint64_t shifted_key = get_key(items[i]) >> shift;
      scratch[offsets[shifted_key & mask]++] = items[i];
      if (!is_last_pass) ++counts[shifted_key >> digit_bits & mask];
    }
    std::swap(items, scratch);
  }
  return items;
}

}  // namespace hornbeam
