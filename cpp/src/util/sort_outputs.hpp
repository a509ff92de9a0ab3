// Sorts the outputs of each row, so that predicted quantiles do not cross.
#pragma once

#include <cstddef>

namespace hornbeam {

/// Output `k` of row `i` is `values[k * stride + i]`. This is an insertion sort that is vectorized
/// across rows, which is efficient because `n_outputs` is small.
inline void sort_outputs(double* values, std::size_t stride, std::size_t n_rows,
                         std::size_t n_outputs) {
  for (std::size_t output = 1; output < n_outputs; ++output) {
    bool has_swapped = true;
    for (std::size_t k = output; k > 0 && has_swapped; --k) {
      double* __restrict lower = values + (k - 1) * stride;
      double* __restrict upper = values + k * stride;
      std::size_t swap_count = 0;
      for (std::size_t i = 0; i < n_rows; ++i) {
        const double a = lower[i];
        const double b = upper[i];
        lower[i] = b < a ? b : a;
        upper[i] = b < a ? a : b;
        swap_count += b < a;
      }
      has_swapped = swap_count > 0;
    }
  }
}

}  // namespace hornbeam
