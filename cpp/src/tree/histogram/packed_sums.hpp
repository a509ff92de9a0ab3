// Accumulates packed histogram bins in vectors, and unpacks the sums into 32-bit integers. Include
// this only in *.simd.cpp files.
#pragma once

#include <xsimd/xsimd.hpp>

#include "tree/histogram/histogram.hpp"

namespace hornbeam {
namespace {

/// The widest vector of `T` that has at most `kGroupWidth` lanes.
template <class T>
using GroupBatch = xsimd::make_sized_batch_t<T, std::min(xsimd::batch<T>::size, kGroupWidth)>;

struct IsOdd {
  static constexpr bool get(std::size_t lane, std::size_t) { return lane % 2 == 1; }
};

/// The packed sums of `Ints::size` adjacent features.
struct PackedSums {
  using Ints = GroupBatch<std::int32_t>;
  using Words = xsimd::batch<PackedGradient, Ints::arch_type>;

  Words even_lanes{PackedGradient{0}};
  Words odd_lanes{PackedGradient{0}};

  void add_bin(const PackedBin& bin, std::size_t first_lane) {
    even_lanes += Words::load_aligned(bin.sums + PackedBin::get_position(first_lane));
    odd_lanes += Words::load_aligned(bin.sums + PackedBin::get_position(first_lane + 1));
  }

  Ints gradients() const { return extract_bits<32>() >> (kPackedGradientShift - 32); }
  Ints hessians() const { return extract_bits<kCountBits>() & kHessianMask; }
  Ints counts() const { return extract_bits<0>() & static_cast<std::int32_t>(kMaxBinRows); }

  /// Returns the 32 bits of each sum that start at `kFirstBit`, in lane order.
  template <int kFirstBit>
  Ints extract_bits() const {
    return xsimd::select(xsimd::make_batch_bool_constant<std::int32_t, IsOdd, Ints::arch_type>(),
                         xsimd::bitwise_cast<std::int32_t>(odd_lanes << (32 - kFirstBit)),
                         xsimd::bitwise_cast<std::int32_t>(even_lanes >> kFirstBit));
  }

 private:
  static constexpr std::int32_t kHessianMask = (1 << (kPackedGradientShift - kCountBits)) - 1;
};

}  // namespace
}  // namespace hornbeam
