#include "tree/histogram/packing/bin_packing.hpp"

namespace hornbeam {

std::optional<BinPacking> BinPacking::create(Histogram shape) {
  BinPacking packing{};
  std::uint8_t word = 0, shift = 0;
  for (std::size_t group = 0; group < shape.n_groups(); ++group) {
    std::uint8_t n_bits = 1;
    while (shape.n_bins(group) > std::size_t{1} << n_bits) ++n_bits;
    if (shift + n_bits > 8) ++word, shift = 0;
    packing.fields[group] = {word, shift};
    shift += n_bits;
  }
  packing.n_words = word + std::size_t{1};
  const std::size_t n_lanes = shape.block->width + (shape.remainder ? shape.remainder->width : 0);
  if (packing.n_words * kGroupWidth * 5 > n_lanes * 4) return {};
  return packing;
}

}  // namespace hornbeam
