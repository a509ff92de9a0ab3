// Vectors of running sums over histogram bins, with one feature in each lane. There is one type for
// each combination of bin format and scoring precision. Each keeps its sums in an `Exact` vector,
// and `to_real` rounds that to a vector of `Real` for scoring. Include this only in *.simd.cpp
// files.
#pragma once

#include "tree/histogram/packed_sums.hpp"
#include "tree/split_gain.hpp"

namespace hornbeam {
namespace {

/// Returns the sums of one lane over `range` of `bins`.
inline BinSums sum_bins(const PackedBin* bins, Range range, std::size_t lane) {
  PackedGradient sum = 0;
  for (std::size_t bin = range.begin; bin < range.end; ++bin)
    sum += bins[bin].sums[PackedBin::get_position(lane)];
  const PackedGradient hessian_and_count = sum & ((PackedGradient{1} << kPackedGradientShift) - 1);
  return {static_cast<double>(static_cast<std::int64_t>(sum) >> kPackedGradientShift),
          static_cast<double>(hessian_and_count >> kCountBits),
          static_cast<double>(sum & kMaxBinRows)};
}

inline BinSums sum_bins(const Float64Bin* bins, Range range, std::size_t lane) {
  BinSums sums;
  for (std::size_t bin = range.begin; bin < range.end; ++bin)
    sums += {bins[bin].gradients[lane], bins[bin].hessians[lane], bins[bin].counts[lane]};
  return sums;
}

/// Reads packed bins, and scores them in float.
struct PackedPrefixSums : PackedSums {
  using Bin = PackedBin;
  using Real = float;
  using Exact = Ints;

  static Exact broadcast(double value) { return static_cast<std::int32_t>(value); }
  static GroupBatch<float> to_real(Exact sums) { return xsimd::to_float(sums); }
  static auto is_strictly_between(Exact values, Exact lower, Exact upper) {
    return xsimd::batch_bool_cast<float>((values > lower) & (values < upper));
  }
};

/// Reads kFloat64 bins, and scores them in `RealType`. With float, the scores are identical to
/// those of PackedPrefixSums, because both round the same exact sums.
template <class RealType>
struct Float64PrefixSums {
  using Bin = Float64Bin;
  using Real = RealType;
  using Reals = GroupBatch<Real>;
  using Doubles = GroupBatch<double>;
  static constexpr std::size_t kParts = Reals::size / Doubles::size;

  /// Has as many lanes as `Reals`, which can require more than one vector of doubles.
  struct Exact {
    Doubles parts[kParts];

    void add(const double* values) {
      for (std::size_t i = 0; i < kParts; ++i)
        parts[i] += Doubles::load_aligned(values + i * Doubles::size);
    }
    Exact operator-(const Exact& other) const {
      Exact difference = *this;
      for (std::size_t i = 0; i < kParts; ++i) difference.parts[i] -= other.parts[i];
      return difference;
    }
  };

  void add_bin(const Bin& bin, std::size_t first_lane) {
    gradients_.add(bin.gradients + first_lane);
    hessians_.add(bin.hessians + first_lane);
    counts_.add(bin.counts + first_lane);
  }
  const Exact& gradients() const { return gradients_; }
  const Exact& hessians() const { return hessians_; }
  const Exact& counts() const { return counts_; }

  static Exact broadcast(double value) {
    Exact result;
    for (Doubles& part : result.parts) part = value;
    return result;
  }
  static Reals to_real(const Exact& sums) {
    if constexpr (std::is_same_v<Real, double>) {
      return sums.parts[0];
    } else {
      alignas(64) double doubles[Reals::size];
      alignas(64) float floats[Reals::size];
      for (std::size_t i = 0; i < kParts; ++i)
        sums.parts[i].store_aligned(doubles + i * Doubles::size);
#pragma GCC unroll 1  // Leaves the loop to the vectorizer.
      for (std::size_t i = 0; i < Reals::size; ++i) floats[i] = static_cast<float>(doubles[i]);
      return Reals::load_aligned(floats);
    }
  }
  static auto is_strictly_between(const Exact& values, const Exact& lower, const Exact& upper) {
    return xsimd::min(to_real(values - lower), to_real(upper - values)) > Reals(0);
  }

 private:
  Exact gradients_ = broadcast(0);
  Exact hessians_ = broadcast(0);
  Exact counts_ = broadcast(0);
};

}  // namespace
}  // namespace hornbeam
