#include "tree/histogram/histogram.hpp"

#include <cstring>
#include <utility>

#include "tree/histogram/add_to_bin.hpp"
#include "tree/histogram/packed_sums.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

HORNBEAM_KERNEL void clear(Histogram histogram) {
  const std::size_t group_bytes = get_group_bytes(histogram.format);
  for (std::size_t group = 0; group < histogram.n_groups(); ++group) {
    std::memset(histogram.data + group * group_bytes, 0,
                histogram.n_bins(group) * (group_bytes / kGroupBins));
  }
}

/// Adds one row to consecutive features from `kFirstSlot`, whose bin indices are in `bins`.
template <class Bin, std::size_t kFirstSlot, class Quantized, std::size_t... kOffsets>
void add_row(std::byte* data, const std::uint8_t* bins, Quantized quantized,
             std::index_sequence<kOffsets...>) {
  std::uint64_t words[ceil_divide(sizeof...(kOffsets), 8)];
  for (std::size_t i = 0; i < std::size(words); ++i) std::memcpy(words + i, bins + 8 * i, 8);
  (add_to_bin<Bin>(data, kFirstSlot + kOffsets, words[kOffsets / 8], kOffsets % 8, quantized), ...);
}

/// Processes a batch of rows in two passes of half a block each, because only that much of a
/// histogram fits in the L1 cache. The first pass gathers the rows and buffers what the second
/// needs. The second pass prefetches the next batch.
template <class Bin, std::size_t kWidth, std::size_t kRemainderWidth = 0, class Quantized>
void add_rows_unrolled(Histogram histogram, const Quantized* quantized,
                       const std::uint32_t* sample_indices, std::size_t n_rows) {
  constexpr std::size_t kStride = compute_block_stride(kWidth);
  constexpr std::size_t kHalfWidth = kFeatureBlockWidth / 2;
  constexpr std::size_t kSecondPassWidth = kWidth > kHalfWidth ? kHalfWidth : 0;
  constexpr std::size_t kBatchRows = 512;
  constexpr std::size_t kPrefetchDistance = get_prefetch_distance(kWidth);
  struct BufferedRow {
    std::uint8_t bins[kHalfWidth];
    Quantized value;
  } buffered_rows[kBatchRows];
  const std::uint8_t* bins = histogram.block->bins;
  const std::uint8_t* remainder_bins = kRemainderWidth > 0 ? histogram.remainder->bins : nullptr;
  const auto prefetch_row = [&](std::size_t row) {
    if constexpr (kRemainderWidth > 0) __builtin_prefetch(remainder_bins + row * kGroupWidth);
    __builtin_prefetch(bins + row * kStride);
    __builtin_prefetch(quantized + row);
  };
  for (std::size_t i = 0; i < std::min(kPrefetchDistance, n_rows); ++i)
    prefetch_row(sample_indices[i]);
  for (const std::uint32_t* end = sample_indices + n_rows; sample_indices < end;) {
    const std::size_t batch_size = std::min<std::size_t>(kBatchRows, end - sample_indices);
    for (std::size_t i = 0; i < batch_size; ++i) {
      prefetch_row(sample_indices[i + kPrefetchDistance]);
      const Quantized value = quantized[sample_indices[i]];
      const std::uint8_t* row_bins = bins + sample_indices[i] * kStride;
      if constexpr (kSecondPassWidth > 0) {
        std::memcpy(buffered_rows[i].bins, row_bins, kSecondPassWidth);
        buffered_rows[i].value = value;
      }
      add_row<Bin, kSecondPassWidth>(histogram.data, row_bins + kSecondPassWidth, value,
                                     std::make_index_sequence<kWidth - kSecondPassWidth>());
      if constexpr (kRemainderWidth > 0) {
        add_row<Bin, kFeatureBlockWidth>(histogram.data,
                                         remainder_bins + sample_indices[i] * kGroupWidth, value,
                                         std::make_index_sequence<kRemainderWidth>());
      }
    }
    sample_indices += batch_size;
    if constexpr (kSecondPassWidth > 0) {
      const std::size_t n_remaining = end - sample_indices;
      for (std::size_t i = 0; i < batch_size; ++i) {
        if (i < n_remaining) prefetch_row(sample_indices[i]);
        add_row<Bin, 0>(histogram.data, buffered_rows[i].bins, buffered_rows[i].value,
                        std::make_index_sequence<kSecondPassWidth>());
      }
    }
  }
}

/// Calls the instantiation of `add_rows_unrolled` for the width of the block.
template <class Bin, class Quantized, std::size_t kWidth = kFeatureBlockWidth>
void dispatch_add_rows(Histogram histogram, const Quantized* quantized,
                       const std::uint32_t* sample_indices, std::size_t n_rows) {
  if constexpr (kWidth == kFeatureBlockWidth) {
    // The unused slots of a remainder block repeat its last column, so its width can be rounded up.
    constexpr std::size_t kHalfGroup = kGroupWidth / 2;
    if (histogram.remainder && histogram.remainder->width <= kHalfGroup)
      return add_rows_unrolled<Bin, kWidth, kHalfGroup>(histogram, quantized, sample_indices,
                                                        n_rows);
    if (histogram.remainder)
      return add_rows_unrolled<Bin, kWidth, kGroupWidth>(histogram, quantized, sample_indices,
                                                         n_rows);
  }
  if (histogram.block->width == kWidth) {
    add_rows_unrolled<Bin, kWidth>(histogram, quantized, sample_indices, n_rows);
  } else if constexpr (kWidth > 1) {
    dispatch_add_rows<Bin, Quantized, kWidth - 1>(histogram, quantized, sample_indices, n_rows);
  }
}

HORNBEAM_KERNEL void add_rows(Histogram histogram, const void* quantized,
                              const std::uint32_t* sample_indices, std::size_t n_rows) {
  if (histogram.format == BinFormat::kPacked64) {
    dispatch_add_rows<PackedBin>(histogram, static_cast<const PackedGradient*>(quantized),
                                 sample_indices, n_rows);
  } else {
    dispatch_add_rows<Int128Bin>(histogram, static_cast<const Int128Gradient*>(quantized),
                                 sample_indices, n_rows);
  }
}

/// Adds `rows` to up to four features from `first_slot`, which must be a multiple of four. The bin
/// indices are read from the column-major table.
template <class Bin, std::size_t kWidth = 4, class Quantized>
void add_range_to_features(Histogram histogram, std::size_t first_slot, const Quantized* quantized,
                           Range rows) {
  if constexpr (kWidth > 1) {
    if (first_slot + kWidth > histogram.block->width)
      return add_range_to_features<Bin, kWidth - 1>(histogram, first_slot, quantized, rows);
  }
  auto* data = reinterpret_cast<std::byte*>(histogram.bins<Bin>(first_slot / kGroupWidth)->sums +
                                            Bin::get_position(first_slot % kGroupWidth));
  asm("" : "+r"(data));  // Prevents GCC from recomputing this address for every addition.
  const std::uint8_t* const* block_columns = histogram.block->column_bins + first_slot;
  const std::uint8_t* columns[kWidth];
  std::copy_n(block_columns, kWidth, columns);
  std::size_t row = rows.begin;
  for (; row + 8 <= rows.end; row += 8) {
    __builtin_prefetch(block_columns[row / 8 % kWidth] + row + 256);
    std::uint64_t words[kWidth];
    for (std::size_t slot = 0; slot < kWidth; ++slot)
      std::memcpy(words + slot, columns[slot] + row, 8);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < 8; ++i) {
      const Quantized value = quantized[row + i];
      for (std::size_t slot = 0; slot < kWidth; ++slot)
        add_to_bin<Bin>(data, slot, words[slot], i, value);
    }
  }
  for (; row < rows.end; ++row) {
    for (std::size_t slot = 0; slot < kWidth; ++slot)
      add_to_bin<Bin>(data, slot, columns[slot][row], 0, quantized[row]);
  }
}

HORNBEAM_KERNEL void add_range(Histogram histogram, const void* quantized, Range rows) {
  for (const Histogram part : {histogram, histogram.get_remainder_histogram()}) {
    for (std::size_t slot = 0; part.block && slot < part.block->width; slot += 4) {
      if (part.format == BinFormat::kPacked64) {
        add_range_to_features<PackedBin>(part, slot, static_cast<const PackedGradient*>(quantized),
                                         rows);
      } else {
        add_range_to_features<Int128Bin>(part, slot, static_cast<const Int128Gradient*>(quantized),
                                         rows);
      }
    }
  }
}

// The `combine` functions add `source` to `target` if `kAdd` is true, and subtract it otherwise.

template <bool kAdd, class Target, class Source>
void combine_lanes(Target* __restrict target, const Source* __restrict source) {
  for (std::size_t lane = 0; lane < kGroupWidth; ++lane)
    target[lane] = kAdd ? target[lane] + source[lane] : target[lane] - source[lane];
}

template <bool kAdd>
void combine_bins(PackedBin& target, const PackedBin& source) {
  combine_lanes<kAdd>(target.sums, source.sums);
}

template <bool kAdd, class UnpackedBin>
void combine_bins(Float64Bin& target, const UnpackedBin& source) {
  combine_lanes<kAdd>(target.gradients, source.gradients);
  combine_lanes<kAdd>(target.hessians, source.hessians);
  combine_lanes<kAdd>(target.counts, source.counts);
}

template <bool kAdd>
void combine_bins(Float64Bin& target, const PackedBin& source) {
  struct {
    alignas(32) std::int32_t gradients[kGroupWidth], hessians[kGroupWidth], counts[kGroupWidth];
  } unpacked;
  for (std::size_t lane = 0; lane < kGroupWidth; lane += PackedSums::Ints::size) {
    PackedSums sums;
    sums.add_bin(source, lane);
    sums.gradients().store_aligned(unpacked.gradients + lane);
    sums.hessians().store_aligned(unpacked.hessians + lane);
    sums.counts().store_aligned(unpacked.counts + lane);
  }
  combine_bins<kAdd>(target, unpacked);
}

template <bool kAdd>
void combine_bins(Float64Bin& target, const Int128Bin& source) {
  Float64Bin unpacked;
  const auto* words = reinterpret_cast<const std::int64_t*>(source.sums);
  for (std::size_t lane = 0; lane < kGroupWidth; ++lane) {
    const auto hessian_and_count = static_cast<std::uint64_t>(words[2 * lane + 1]);
    unpacked.gradients[lane] = to_double(words[2 * lane]);
    unpacked.hessians[lane] = to_double(static_cast<std::int64_t>(hessian_and_count >> kCountBits));
    unpacked.counts[lane] = to_double(static_cast<std::int64_t>(hessian_and_count & kMaxBinRows));
  }
  combine_bins<kAdd>(target, unpacked);
}

template <class TargetBin, class SourceBin, class Visit>
void for_each_bin(Histogram target, Histogram source, Range bins, const Visit& visit) {
  for (std::size_t group = 0; group < target.n_groups(); ++group) {
    TargetBin* __restrict target_bins = target.bins<TargetBin>(group);
    const SourceBin* __restrict source_bins = source.bins<SourceBin>(group);
    const std::size_t end = std::min(bins.end, target.n_bins(group));
    for (std::size_t bin = bins.begin; bin < end; ++bin) visit(target_bins[bin], source_bins[bin]);
  }
}

template <bool kAdd>
HORNBEAM_KERNEL void combine_histograms(Histogram target, Histogram source, Range bins) {
  const auto combine = [](auto& target_bin, const auto& source_bin) {
    combine_bins<kAdd>(target_bin, source_bin);
  };
  if (target.format == BinFormat::kPacked64) {
    for_each_bin<PackedBin, PackedBin>(target, source, bins, combine);
  } else if (source.format == BinFormat::kPacked64) {
    for_each_bin<Float64Bin, PackedBin>(target, source, bins, combine);
  } else if (source.format == BinFormat::kInt128) {
    for_each_bin<Float64Bin, Int128Bin>(target, source, bins, combine);
  } else {
    for_each_bin<Float64Bin, Float64Bin>(target, source, bins, combine);
  }
}

HORNBEAM_KERNEL std::size_t get_remaining_capacity(Histogram histogram) {
  using Ints = xsimd::batch<std::int32_t>;
  const Ints count_mask =
      xsimd::bitwise_cast<std::int32_t>(xsimd::batch<PackedGradient>(kMaxBinRows));
  std::int32_t max_count = 0;
  for (std::size_t group = 0; group < histogram.n_groups(); ++group) {
    const PackedBin* bins = histogram.bins<PackedBin>(group);
    const auto* end = reinterpret_cast<const std::int32_t*>(bins + histogram.n_bins(group));
    Ints max_counts(0);
    for (auto* word = reinterpret_cast<const std::int32_t*>(bins); word != end; word += Ints::size)
      max_counts = xsimd::max(max_counts, Ints::load_aligned(word) & count_mask);
    max_count = std::max(max_count, xsimd::reduce_max(max_counts));
  }
  return kMaxBinRows - static_cast<std::size_t>(max_count);
}

HORNBEAM_KERNEL void convert_to_packed(Histogram target, Histogram source) {
  const auto to_field = [](double sum) {
    return static_cast<PackedGradient>(round_to_integer(sum));
  };
  for_each_bin<PackedBin, Float64Bin>(
      target, source, kAllBins, [&](PackedBin& packed, const Float64Bin& unpacked) {
        for (std::size_t lane = 0; lane < kGroupWidth; ++lane) {
          packed.sums[PackedBin::get_position(lane)] =
              to_field(unpacked.gradients[lane]) << kPackedGradientShift |
              to_field(unpacked.hessians[lane]) << kCountBits | to_field(unpacked.counts[lane]);
        }
      });
}

}  // namespace

template <SimdLevel>
HistogramKernels HistogramKernels::create() {
  return {hornbeam::clear,
          hornbeam::add_rows,
          hornbeam::add_range,
          hornbeam::get_remaining_capacity,
          combine_histograms<true>,
          combine_histograms<false>,
          hornbeam::convert_to_packed};
}
template HistogramKernels HistogramKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
