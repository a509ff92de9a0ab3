// Columns of few bins share a byte, so that one addition counts a row in all of them. A core makes
// only one scattered store a cycle, and those are most of training.
//
// word   Eight bytes, each with the bins of the same lane of several groups side by side.
// joint  The cells for every value of a word's bytes. Each group's own are sums of them.
#pragma once

#include <optional>

#include "tree/histogram/histogram.hpp"

namespace hornbeam {

struct BinPacking {
  static constexpr std::size_t kMaxGroups = kGroupsPerBlock + 1, kMaxWords = kGroupsPerBlock;
  /// Fewer rows do not repay clearing and summing the joint cells.
  static constexpr std::size_t kMinRows = 128;

  /// Where a group lies in the bytes of its word.
  struct Field {
    std::uint8_t word, shift;
  };

  /// Empty if it would save little.
  static std::optional<BinPacking> create(Histogram shape);

  Field fields[kMaxGroups];
  std::size_t n_words;
};

struct BinPackingKernels {
  /// As in HistogramKernels, for the compact format.
  void (*add_rows)(Histogram, const BinPacking&, const PackedGradient* quantized,
                   const std::uint32_t* rows, std::size_t n_rows);

  template <SimdLevel>
  static BinPackingKernels create();
};

}  // namespace hornbeam
