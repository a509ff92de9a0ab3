#include "data/binning/bin_mapper.hpp"

#include <algorithm>
#include <cmath>

#include "util/binary_search.hpp"

namespace hornbeam {

BinMapper BinMapper::from_values(std::vector<double> values) {
  BinMapper mapper;
  mapper.centers_ = std::move(values);
  return mapper;
}

BinMapper BinMapper::from_edges(std::vector<double> edges) {
  BinMapper mapper;
  const std::size_t count = edges.size();
  std::vector<double>& centers = mapper.centers_;
  centers.resize(count + 1);
  for (std::size_t i = 1; i < count; ++i)
    centers[i] = compute_midpoint_edge(edges[i - 1], edges[i]);
  if (count > 1) {
    // The two outer bins are assumed to be as wide as their neighbors.
    centers[0] = std::isinf(edges[0]) ? edges[0] : edges[0] - (centers[1] - edges[0]);
    centers[count] = edges[count - 1] + (edges[count - 1] - centers[count - 1]);
  }
  mapper.edges_ = std::move(edges);
  return mapper;
}

BinEdges BinMapper::make_byte_edges() const {
  std::vector<double> edges;
  for (std::uint32_t bin = 1; bin + 1 < n_bins(); ++bin)
    edges.push_back(compute_threshold(bin, bin + 1));
  return BinEdges(edges);
}

double BinMapper::compute_threshold(std::uint32_t last_left, std::uint32_t first_right) const {
  if (first_right == kMissingBin || first_right >= n_bins()) return HUGE_VAL;
  if (edges_.empty())
    return compute_midpoint_edge(centers_[last_left - 1], centers_[first_right - 1]);
  // If all thresholds are bin edges, prediction can quantize each value to one byte for all trees.
  const bool are_adjacent = first_right == last_left + 1;
  return edges_[(are_adjacent ? last_left : interpolate_bin(0.5, last_left, first_right)) - 1];
}

std::uint32_t BinMapper::interpolate_bin(double fraction, std::uint32_t low_bin,
                                         std::uint32_t high_bin) const {
  const double point = centers_[low_bin - 1] * (1 - fraction) + centers_[high_bin - 1] * fraction;
  if (!std::isfinite(point))
    return low_bin + static_cast<std::uint32_t>(fraction * (high_bin - low_bin));
  // Searching all centers takes a constant number of steps, so its branches are predictable.
  const std::size_t lower_count = count_below(centers_.data(), centers_.size(), point);
  return std::clamp(static_cast<std::uint32_t>(lower_count), low_bin, high_bin - 1);
}

}  // namespace hornbeam
