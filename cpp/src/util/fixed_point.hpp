// The scale of fixed-point sums, which are integers and therefore the same in any order.
#pragma once

#include <cmath>

namespace hornbeam {

/// Returns the power of two that scales `total` to just under 2^49, or 1 if `total` is 0. That
/// leaves headroom for rounding and for a packed count. Scaling by a power of two is exact, so
/// integer weights give the same sums as repeated rows.
inline double compute_fixed_point_scale(double total) {
  return total > 0 ? std::ldexp(1.0, 48 - std::ilogb(total)) : 1;
}

}  // namespace hornbeam
