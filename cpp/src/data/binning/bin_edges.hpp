// The bin edges of one column, in the layouts that the SIMD binning kernels search. The bin of a
// value is 1 + the number of edges below it, so bin b holds (edge[b - 2], edge[b - 1]]. Bin 0 holds
// missing values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "util/buffer.hpp"

namespace hornbeam {

/// Returns the largest float that is at most `value`. Any float is `<=` the result if and only if
/// it is `<= value`.
float round_down_to_float(double value);

template <class Real>
Real round_down_to(double value) {
  return sizeof(Real) < sizeof value ? round_down_to_float(value) : static_cast<Real>(value);
}

constexpr std::uint8_t kMissingBin = 0;
constexpr std::size_t kMaxEdges = 254;

class BinEdges {
 public:
  /// `edges` must ascend, and number at most `kMaxEdges`.
  explicit BinEdges(const std::vector<double>& edges = {});

  std::size_t size() const { return size_; }

  /// Both arrays are padded with at least one infinity, to a multiple of 16. Any float value has
  /// the same bin in both.
  const double* exact() const { return exact_.data(); }
  const float* rounded_down() const { return floats_.data(); }

  /// The float edges in four interleaved quarters: `quarters()[4 * i + q]` is edge `i` of quarter
  /// `q`.
  const float* quarters() const { return floats_.data() + exact_.size(); }
  std::size_t quarter_size() const { return size_ / 4 + 1; }

 private:
  std::size_t size_;
  Buffer<double> exact_;
  Buffer<float> floats_;
};

}  // namespace hornbeam
