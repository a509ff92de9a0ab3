// Routes bin indices at a threshold split, for scalars and SIMD vectors. Missing values have bin 0,
// so a plain comparison sends them left. To send them right, 1 is subtracted from every bin and
// from the threshold, which wraps bin 0 around to the largest unsigned value. This header includes
// nothing, so that device code can use it.
#pragma once

namespace hornbeam {

/// Subtracts 1 with wraparound, so that the missing bin is last in unsigned order.
template <class Bins>
[[gnu::always_inline]] inline Bins shift_missing_last(Bins bins) {
  return static_cast<Bins>(bins - Bins(1));
}

/// A threshold split on bin indices of the unsigned type `Bin`.
template <class Bin>
struct BinThreshold {
  BinThreshold(Bin last_left_bin, bool missing_goes_left)
      : shift(!missing_goes_left), last_left(static_cast<Bin>(last_left_bin - shift)) {}

  /// Returns a bool for one `Bin`, or a mask for a vector of them.
  template <class Bins>
  [[gnu::always_inline]] auto goes_left(Bins bins) const {
    return static_cast<Bins>(bins - Bins(shift)) <= Bins(last_left);
  }

  Bin shift;
  Bin last_left;  ///< Already shifted.
};

}  // namespace hornbeam
