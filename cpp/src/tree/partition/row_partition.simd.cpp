#include "tree/partition/row_partition.hpp"

#include <array>
#include <cstring>
#include <xsimd/xsimd.hpp>

#include "simd/byte_shuffle.hpp"
#include "tree/missing_routing.hpp"

namespace hornbeam {
namespace {

using Bytes16 = xsimd::make_sized_batch_t<std::uint8_t, 16>;
using Indices = xsimd::batch<std::uint32_t>;

#if XSIMD_WITH_AVX512F
Indices compress_lanes(Indices indices, std::uint64_t mask) {
  return xsimd::compress(indices, Indices::batch_bool_type::from_mask(mask));
}
#else
/// For each mask, the shuffle that moves its lanes to the front. The elements are lane indices with
/// AVX2, and otherwise four byte indices each, because only bytes can be shuffled.
alignas(64) constexpr auto kCompressShuffles = [] {
  std::array<std::array<std::uint32_t, Indices::size>, 1 << Indices::size> shuffles{};
  for (std::size_t mask = 0; mask < shuffles.size(); ++mask) {
    for (std::uint32_t lane = 0, n_selected = 0; lane < Indices::size; ++lane) {
      if (mask >> lane & 1)
        shuffles[mask][n_selected++] = XSIMD_WITH_AVX2 ? lane : lane * 0x04040404 + 0x03020100;
    }
  }
  return shuffles;
}();

/// Moves the lanes in `mask` to the front. `xsimd::compress` is fast only with AVX-512.
Indices compress_lanes(Indices indices, std::uint64_t mask) {
  const Indices shuffle = Indices::load_aligned(kCompressShuffles[mask].data());
#if XSIMD_WITH_AVX2
  return _mm256_permutevar8x32_epi32(indices, shuffle);
#else
  return xsimd::bitwise_cast<std::uint32_t>(xsimd::swizzle(
      xsimd::bitwise_cast<std::uint8_t>(indices), xsimd::bitwise_cast<std::uint8_t>(shuffle)));
#endif
}
#endif

/// Reads the rows of a span in order. It writes left rows back into the span, and right rows to a
/// scratch buffer from which `finish` appends them.
class StablePartitioner {
 public:
  StablePartitioner(RowSpan span, std::uint32_t* scratch)
      : span_(span), scratch_(scratch), next_(span.begin()), left_(span.begin()), right_(scratch) {}

  const std::uint32_t* next() const { return next_; }
  std::size_t n_remaining() const { return static_cast<std::size_t>(span_.end() - next_); }

  /// Bit i of `left_mask` is set if row i goes left. Full vectors are stored, and later stores
  /// overwrite their unselected lanes.
  void move_16_rows(std::uint64_t left_mask) {
    constexpr std::uint64_t kAllLanes = (1 << Indices::size) - 1;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < 16; i += Indices::size, left_mask >>= Indices::size) {
      const Indices indices = Indices::load_unaligned(next_);
      compress_lanes(indices, left_mask & kAllLanes).store_unaligned(left_);
      compress_lanes(indices, ~left_mask & kAllLanes).store_unaligned(right_);
      const std::size_t n_left = __builtin_popcountll(left_mask & kAllLanes);
      next_ += Indices::size;
      left_ += n_left;
      right_ += Indices::size - n_left;
    }
  }

  void move_row(bool goes_left) {
    *left_ = *right_ = *next_++;
    left_ += goes_left;
    right_ += !goes_left;
  }

  /// Returns the number of left rows.
  std::size_t finish() {
    if (right_ != scratch_) std::memcpy(left_, scratch_, (right_ - scratch_) * sizeof *scratch_);
    return left_ - span_.begin();
  }

 private:
  RowSpan span_;
  std::uint32_t* scratch_;
  const std::uint32_t* next_;
  std::uint32_t* left_;
  std::uint32_t* right_;
};

/// Comparing the first and last index is not sufficient, because undoing a split leaves the indices
/// of a node unsorted.
bool are_consecutive(const std::uint32_t* indices, std::size_t size) {
  if (indices[size - 1] - indices[0] != size - 1) return false;
  std::uint32_t differences = 0;
  for (std::size_t i = 1; i < size; ++i) differences |= indices[i] - indices[i - 1] - 1;
  return differences == 0;
}

HORNBEAM_KERNEL std::size_t partition_by_threshold(RowSpan span, const std::uint8_t* bins,
                                                   BinCondition condition, std::uint32_t* scratch,
                                                   PrefetchRange& prefetch_range) {
  const BinThreshold<std::uint8_t> threshold(static_cast<std::uint8_t>(condition.last_left_bin),
                                             condition.missing == MissingSide::kLeft);
  StablePartitioner partitioner(span, scratch);
  PrefetchRange upcoming = prefetch_range;  // A local copy can stay in registers.
  // Gathering the bins of a batch in a separate loop lets many cache misses overlap.
  constexpr std::size_t kBatchRows = 256;
  alignas(16) std::uint8_t gathered_bins[kBatchRows];
  while (kHasByteShuffle && partitioner.n_remaining() >= 16) {
    const std::size_t batch_size = std::min(kBatchRows, partitioner.n_remaining() / 16 * 16);
    const bool needs_gather = !are_consecutive(partitioner.next(), batch_size);
    const std::uint8_t* batch_bins = needs_gather ? gathered_bins : bins + *partitioner.next();
    for (std::size_t i = 0; needs_gather && i < batch_size; i += 8) {
      upcoming.prefetch(2);
      std::uint64_t eight_bins = 0;
      for (std::size_t j = 0; j < 8; ++j)
        eight_bins |= std::uint64_t{bins[partitioner.next()[i + j]]} << 8 * j;
      asm("" : "+r"(eight_bins));  // Prevents vectorization, which makes this gather slower.
      std::memcpy(gathered_bins + i, &eight_bins, sizeof eight_bins);
    }
    for (std::size_t i = 0; i < batch_size; i += 16) {
      upcoming.prefetch(3);
      partitioner.move_16_rows(threshold.goes_left(Bytes16::load_unaligned(batch_bins + i)).mask());
    }
  }
  while (partitioner.n_remaining() > 0)
    partitioner.move_row(threshold.goes_left(bins[*partitioner.next()]));
  prefetch_range = upcoming;
  return partitioner.finish();
}

HORNBEAM_KERNEL std::size_t partition_by_branch(RowSpan span, const std::uint8_t* branches,
                                                std::uint32_t* scratch) {
  StablePartitioner partitioner(span, scratch);
  for (; kHasByteShuffle && partitioner.n_remaining() >= 16; branches += 16)
    partitioner.move_16_rows((Bytes16::load_unaligned(branches) == Bytes16(0)).mask());
  while (partitioner.n_remaining() > 0) partitioner.move_row(*branches++ == 0);
  return partitioner.finish();
}

}  // namespace

template <SimdLevel>
PartitionKernels PartitionKernels::create() {
  return {hornbeam::partition_by_threshold, hornbeam::partition_by_branch};
}
template PartitionKernels PartitionKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
