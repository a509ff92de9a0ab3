// Maps the bins of a numeric column back to feature values, which turns a split between bins into a
// threshold.
#pragma once

#include <cstdint>
#include <vector>

#include "data/binning/bin_edges.hpp"

namespace hornbeam {

/// Returns a value in [`low`, `high`), even if they are adjacent doubles or infinite.
inline double compute_midpoint_edge(double low, double high) {
  const double middle = low / 2 + high / 2;
  return low <= middle && middle < high ? middle + 0.0 : low + 0.0;  // adding 0 turns -0 into 0
}

class BinMapper {
 public:
  BinMapper() = default;
  /// Returns one bin for each of `values`, which must ascend.
  static BinMapper from_values(std::vector<double> values);
  /// Returns the bins that the ascending `edges` separate.
  static BinMapper from_edges(std::vector<double> edges);

  /// Includes the missing bin.
  std::uint32_t n_bins() const { return static_cast<std::uint32_t>(centers_.size() + 1); }
  const std::vector<double>& centers() const { return centers_; }
  /// Requires at most `kMaxEdges` edges.
  BinEdges make_byte_edges() const;

  /// Returns a threshold midway between two bins, or infinity if `first_right` is not a bin of
  /// values.
  double compute_threshold(std::uint32_t last_left, std::uint32_t first_right) const;
  /// Returns the last bin to the left of the point at `fraction` of the distance between the
  /// centers of `low_bin` and `high_bin`.
  std::uint32_t interpolate_bin(double fraction, std::uint32_t low_bin,
                                std::uint32_t high_bin) const;

 private:
  std::vector<double> centers_;
  std::vector<double> edges_;  // empty if each bin holds one value
};

}  // namespace hornbeam
