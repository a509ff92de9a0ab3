// Removes marked elements from an array of indices without branching.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hornbeam {

constexpr std::uint32_t kRemoveBit = 1u << 31;

/// Removes the items that have `kRemoveBit` set, preserving order, and returns the new size.
inline std::size_t remove_marked(std::uint32_t* items, std::size_t size) {
  std::size_t new_size = 0;
  const auto append_unmarked = [&](std::uint32_t item) {
    items[new_size] = item;
    new_size += item < kRemoveBit;
  };
  std::size_t i = 0;
  for (; i + 8 <= size; i += 8) {
    // The address of each store depends on the preceding items, and a later load may stall until
    // that address is known. The empty `asm` forces all eight loads to precede the stores.
    std::uint32_t batch[8];
#pragma GCC unroll 8
    for (std::size_t j = 0; j < 8; ++j) {
      batch[j] = items[i + j];
      asm volatile("" : "+r"(batch[j]));
    }
#pragma GCC unroll 8
    for (const std::uint32_t item : batch) append_unmarked(item);
  }
  for (; i < size; ++i) append_unmarked(items[i]);
  return new_size;
}

}  // namespace hornbeam
