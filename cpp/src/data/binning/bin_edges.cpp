#include "data/binning/bin_edges.hpp"

#include <cmath>
#include <limits>

namespace hornbeam {

float round_down_to_float(double value) {
  constexpr float kMaxFloat = std::numeric_limits<float>::max();
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (value < -kMaxFloat) return -kInfinity;
  if (value > kMaxFloat) return std::isinf(value) ? kInfinity : kMaxFloat;
  const auto nearest = static_cast<float>(value);
  return nearest > value ? std::nextafter(nearest, -kInfinity) : nearest;
}

BinEdges::BinEdges(const std::vector<double>& edges)
    : size_(edges.size()),
      exact_((size_ / 16 + 1) * 16),
      floats_(exact_.size() + 4 * quarter_size()) {
  for (std::size_t i = 0; i < exact_.size(); ++i) {
    exact_[i] = i < size_ ? edges[i] : std::numeric_limits<double>::infinity();
    floats_[i] = round_down_to_float(exact_[i]);
  }
  for (std::size_t i = 0; i < 4 * quarter_size(); ++i) {
    floats_[exact_.size() + i] = floats_[i % 4 * quarter_size() + i / 4];
  }
}

}  // namespace hornbeam
