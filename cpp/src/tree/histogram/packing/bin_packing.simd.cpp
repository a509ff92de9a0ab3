#include "tree/histogram/packing/bin_packing.hpp"

#include <cstring>

#include "tree/histogram/add_to_bin.hpp"

namespace hornbeam {
namespace {

template <std::size_t n_words>
void add_to_joint(Histogram histogram, const BinPacking& packing, const PackedGradient* quantized,
                  const std::uint32_t* rows, std::size_t n_rows, std::byte* joint) {
  // A factor shifts a group to its field, or is 0 for other words. Absent groups have only zeros.
  std::uint64_t factors[n_words][BinPacking::kMaxGroups] = {};
  for (std::size_t group = 0; group < histogram.n_groups(); ++group)
    factors[packing.fields[group].word][group] = std::uint64_t{1} << packing.fields[group].shift;
  const std::size_t stride = compute_block_stride(histogram.block->width);
  const std::uint8_t* bins = histogram.block->bins;
  const std::uint8_t* tail_bins = histogram.remainder ? histogram.remainder->bins : bins;
  const std::size_t tail_stride = histogram.remainder ? kGroupWidth : 0;
  for (std::size_t i = 0; i < n_rows; ++i) {
    const std::size_t row = rows[i], later = rows[i + get_prefetch_distance(n_words * kGroupWidth)];
    __builtin_prefetch(bins + later * stride);
    __builtin_prefetch(tail_bins + later * tail_stride);
    __builtin_prefetch(quantized + later);
    std::uint64_t groups[BinPacking::kMaxGroups];
    for (std::size_t group = 0; group < kGroupsPerBlock; ++group)
      std::memcpy(groups + group, bins + row * stride + (8 * group & (stride - 1)), 8);
    std::memcpy(groups + kGroupsPerBlock, tail_bins + row * tail_stride, 8);
    const PackedGradient value = quantized[row];
#pragma GCC unroll 4
    for (std::size_t w = 0; w < n_words; ++w) {
      std::uint64_t word = 0;
      for (std::size_t group = w; group < BinPacking::kMaxGroups; ++group) {
        word |= groups[group] * factors[w][group];
        asm("" : "+r"(word));  // or the compiler would multiply in vectors, which is slower
      }
#pragma GCC unroll 8
      for (std::size_t lane = 0; lane < kGroupWidth; ++lane)
        add_to_bin<PackedBin>(joint, w * kGroupWidth + lane, word, lane, value);
    }
  }
}

void add_bin(PackedBin& __restrict target, const PackedBin& source) {
  for (std::size_t lane = 0; lane < kGroupWidth; ++lane) target.sums[lane] += source.sums[lane];
}

/// Takes a word's groups from the highest field down. Each sums the joint cells over the fields
/// below it, and folds its own field away for them.
void add_margins(Histogram histogram, const BinPacking& packing, PackedBin* all_joint) {
  for (std::size_t group = histogram.n_groups(); group-- > 0;) {
    const auto [word, shift] = packing.fields[group];
    PackedBin* joint = all_joint + word * kGroupBins;
    const std::size_t n_below = std::size_t{1} << shift;
    for (std::size_t bin = 0; bin < histogram.n_bins(group); ++bin) {
      PackedBin sum = histogram.bins<PackedBin>(group)[bin];
      for (std::size_t below = 0; below < n_below; ++below) {
        add_bin(sum, joint[bin * n_below + below]);
        if (bin > 0 && shift > 0) add_bin(joint[below], joint[bin * n_below + below]);
      }
      histogram.bins<PackedBin>(group)[bin] = sum;
    }
  }
}

template <std::size_t n_words = BinPacking::kMaxWords>
HORNBEAM_KERNEL void add_rows(Histogram histogram, const BinPacking& packing,
                              const PackedGradient* quantized, const std::uint32_t* rows,
                              std::size_t n_rows) {
  if constexpr (n_words > 1) {
    if (packing.n_words < n_words)
      return add_rows<n_words - 1>(histogram, packing, quantized, rows, n_rows);
  }
  alignas(64) PackedBin joint[n_words * kGroupBins] = {};
  add_to_joint<n_words>(histogram, packing, quantized, rows, n_rows,
                        reinterpret_cast<std::byte*>(joint));
  add_margins(histogram, packing, joint);
}

}  // namespace

template <SimdLevel>
BinPackingKernels BinPackingKernels::create() {
  return {hornbeam::add_rows<>};
}
template BinPackingKernels BinPackingKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
