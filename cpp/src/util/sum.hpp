// Sums floating-point terms quickly and in an order that is the same on every platform.
#pragma once

#include <cstddef>

namespace hornbeam {

/// Returns the sum of `get_term(i)` for `i` in [0, `term_count`). Four independent accumulators
/// hide the latency of each addition.
template <class Number, class GetTerm>
Number sum_unrolled(std::size_t term_count, const GetTerm& get_term) {
  Number sums[4] = {};
  std::size_t i = 0;
  for (; i + 4 <= term_count; i += 4) {
    for (std::size_t j = 0; j < 4; ++j) sums[j] += get_term(i + j);
  }
  for (; i < term_count; ++i) sums[0] += get_term(i);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

}  // namespace hornbeam
