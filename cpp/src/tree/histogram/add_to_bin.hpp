// The innermost operation of histogram construction. Include this only in *.simd.cpp files.
#pragma once

#include "tree/histogram/histogram.hpp"

namespace hornbeam {
namespace {

/// Adds one row's `quantized` gradient pair to a bin of one feature. `slot` is the index of that
/// feature in its feature block; histogram.hpp defines blocks and their groups of eight features.
/// `eight_bins` packs the row's bin indices of a group, and this feature's is byte `byte_index`.
/// One rotation and one mask convert it to the byte offset of the bin in `data`.
template <class Bin, class Quantized>
void add_to_bin(std::byte* data, std::size_t slot, std::uint64_t eight_bins, std::size_t byte_index,
                Quantized quantized) {
  const std::size_t rotation = (8 * byte_index - __builtin_ctz(sizeof(Bin))) % 64;
  const std::uint64_t rotated = eight_bins >> rotation | eight_bins << (64 - rotation);
  Bin* bin = reinterpret_cast<Bin*>(data + (rotated & 0xff * sizeof(Bin)));
  bin[slot / kGroupWidth * kGroupBins].sums[Bin::get_position(slot % kGroupWidth)] += quantized;
}

}  // namespace
}  // namespace hornbeam
