// A histogram holds the gradient, Hessian and row-count sums of one node, for each bin of each
// feature in a feature block. A group is eight adjacent features whose sums for one bin are
// contiguous, so that a scan over the bins processes all eight as the lanes of a vector. A
// remainder block is a final block of only one group. It is accumulated together with the
// preceding block, because loading the rows again would cost more than its few features do.
#pragma once

#include <cstddef>
#include <cstdint>

#include "data/binning/binned_table.hpp"
#include "simd/dispatch.hpp"
#include "tree/quantized_gradients.hpp"

namespace hornbeam {

constexpr std::size_t kGroupWidth = 8;
/// Each group has memory for this many bins, but only those that its features use are accessed.
constexpr std::size_t kGroupBins = 256;
constexpr Range kAllBins{0, kGroupBins};
constexpr std::size_t kGroupsPerBlock = kFeatureBlockWidth / kGroupWidth;

inline std::size_t count_groups(const FeatureBlock& block) {
  return ceil_divide(block.width, kGroupWidth);
}

// Each of the next three types stores one bin of all features in a group.

struct PackedBin {
  PackedGradient sums[kGroupWidth];

  /// Returns the index in `sums`. Even lanes are in the first half and odd lanes in the second, so
  /// that two vectors of sums unpack without a shuffle.
  static constexpr std::size_t get_position(std::size_t lane) { return lane / 2 + lane % 2 * 4; }
};

struct Int128Bin {
  Int128Gradient sums[kGroupWidth];

  static constexpr std::size_t get_position(std::size_t lane) { return lane; }
};

/// All values are integers below 2^53, so their sums are exact.
struct Float64Bin {
  double gradients[kGroupWidth];
  double hessians[kGroupWidth];
  double counts[kGroupWidth];
};

/// Rows are added in the format of the quantized gradients, kPacked64 or kInt128, and those bins
/// are flushed into kFloat64 bins before they can overflow. A node with packed gradients and at
/// most `kMaxBinRows` rows stays in kPacked64. The format does not affect which split is chosen.
enum class BinFormat : std::uint8_t { kPacked64, kInt128, kFloat64 };

constexpr std::size_t get_group_bytes(BinFormat format) {
  return kGroupBins * (format == BinFormat::kPacked64 ? sizeof(PackedBin)
                       : format == BinFormat::kInt128 ? sizeof(Int128Bin)
                                                      : sizeof(Float64Bin));
}

/// A non-owning view of the histogram of one feature block.
struct Histogram {
  const FeatureBlock* block = nullptr;
  std::byte* data = nullptr;
  BinFormat format = BinFormat::kPacked64;
  /// If not null, its bins follow those of `block`. The split search treats the two separately.
  const FeatureBlock* remainder = nullptr;

  std::size_t n_groups() const { return count_groups(*block) + (remainder != nullptr); }
  /// The first feature of a group has the most bins.
  std::size_t n_bins(std::size_t group) const {
    return group < kGroupsPerBlock ? block->n_bins[group * kGroupWidth] : remainder->n_bins[0];
  }
  Histogram get_remainder_histogram() const {
    return {remainder, data + kGroupsPerBlock * get_group_bytes(format), format};
  }

  template <class Bin>
  Bin* bins(std::size_t group) const {
    return reinterpret_cast<Bin*>(data) + group * kGroupBins;
  }
};

/// `add_rows` reads up to this many elements past the end of `sample_indices` in order to prefetch.
constexpr std::size_t kMaxPrefetchDistance = 96;

/// A row with fewer features takes less time, so more rows are needed to cover the memory latency.
constexpr std::size_t get_prefetch_distance(std::size_t n_features) {
  return kMaxPrefetchDistance / (n_features > 16 ? 4 : n_features > 8 ? 2 : 1);
}

struct HistogramKernels {
  void (*clear)(Histogram);
  /// `quantized` is indexed by sample index, and must have the format of the histogram.
  void (*add_rows)(Histogram, const void* quantized, const std::uint32_t* sample_indices,
                   std::size_t n_rows);
  /// Like `add_rows`, but for consecutive rows, which need no gather.
  void (*add_range)(Histogram, const void* quantized, Range rows);
  /// Returns how many more rows can be added to the fullest bin of a packed histogram.
  std::size_t (*get_remaining_capacity)(Histogram);
  /// For the next two, `target` must be kFloat64, or both histograms must be kPacked64.
  void (*add)(Histogram target, Histogram source, Range bins);
  void (*subtract)(Histogram target, Histogram source, Range bins);
  /// `source` must be kFloat64 sums of packed gradients, with at most `kMaxBinRows` rows in a bin.
  void (*convert_to_packed)(Histogram target, Histogram source);

  template <SimdLevel>
  static HistogramKernels create();
};

}  // namespace hornbeam
