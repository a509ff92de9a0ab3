// Implements a branch-free binary search, which avoids the mispredictions of `std::lower_bound`.
#pragma once

#include <cstddef>

namespace hornbeam {

/// Returns the number of items that are less than `value`. `items` must be in ascending order.
template <class T>
std::size_t count_below(const T* items, std::size_t size, T value) {
  if (size == 0) return 0;
  std::size_t first = 0;
  for (; size > 1; size -= size / 2) first += (items[first + size / 2 - 1] < value) * (size / 2);
  return first + (items[first] < value);
}

}  // namespace hornbeam
