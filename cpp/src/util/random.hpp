// Implements a counter-based random number generator. A random value is a hash of a seed and a
// sequence of indices, as in `RandomKey(seed)[round][row]`. There is no mutable state, so a draw
// depends neither on other draws nor on the thread that makes it.
#pragma once

#include <cstdint>
#include <vector>

namespace hornbeam {

class RandomKey {
 public:
  explicit RandomKey(std::uint64_t seed = 0) : bits_(mix_bits(seed)) {}

  /// Derives an independent child key.
  RandomKey operator[](std::uint64_t index) const {
    return RandomKey(bits_ + (index + 1) * kGoldenRatio);
  }
  /// Returns this key if `index` is 0. Otherwise derives a key that is independent of the children
  /// with small indices.
  RandomKey fork(std::uint64_t index) const { return index == 0 ? *this : (*this)[~index]; }

  std::uint64_t bits() const { return bits_; }
  /// Returns a uniform number in [0, 1).
  double draw_uniform() const { return static_cast<double>(bits_ >> 11) * 0x1p-53; }
  /// Returns a uniform integer in [0, `bound`). `bound` must be at most 2^32.
  std::uint64_t draw_below(std::uint64_t bound) const { return ((bits_ >> 32) * bound) >> 32; }

 private:
  static constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  /// This is the finalizer of SplitMix64.
  static std::uint64_t mix_bits(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  std::uint64_t bits_;
};

/// Returns the integers in [0, `size`) in random order, by the inside-out Fisher-Yates shuffle.
inline std::vector<std::uint32_t> make_random_permutation(std::size_t size, RandomKey key) {
  std::vector<std::uint32_t> permutation(size);
  for (std::uint32_t i = 0; i < size; ++i) {
    std::uint32_t& other = permutation[key[i].draw_below(i + 1)];
    permutation[i] = other;
    other = i;
  }
  return permutation;
}

}  // namespace hornbeam
