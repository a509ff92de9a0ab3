// A *lane scan* searches eight columns at once for their best thresholds, with one column in each
// SIMD lane. It adds 30-bit fixed-point statistics and scores them in single precision. The
// pairwise and histogram scans return the same split.
#pragma once

#include "simd/dispatch.hpp"
#include "tree/exact/node_statistics.hpp"
#include "tree/histogram/histogram.hpp"

namespace hornbeam {

/// Above this many rows, the quadratic pairwise scan is slower than sorting or a histogram.
constexpr std::size_t kMaxPairwiseRows = 40;
/// In larger nodes, 30-bit totals leave too few bits per row. This limit affects trained models.
constexpr std::size_t kMaxLaneRows = 1 << 22;

/// A callback that draws a threshold bin in [`min_bin`, `max_bin`) for a column.
struct ThresholdSampler {
  std::uint32_t (*draw_threshold)(const void* context, std::uint32_t column, std::uint32_t min_bin,
                                  std::uint32_t max_bin);
  const void* context;
};

struct LaneScanInput {
  const RowContributions<std::int32_t>* statistics;
  const BinView* views;
  const std::uint32_t* columns;  ///< Indices into `views`.
  std::size_t n_columns;
  const std::uint32_t* rows;  ///< For each row of the node, its index within a view.
  TieOrder tie_order;
  /// Aligned, with (kGroupBins + 1) * n_statistics * kGroupWidth elements.
  std::int32_t* scratch;
  float* scores;  ///< Receives each column's best score, followed by up to 7 padding values.
};

/// Compares all pairs of rows. It supports at most `kMaxPairwiseRows` rows, and bins of any width.
struct PairwiseScan {
  SplitCandidate (*find_best_split)(const LaneScanInput&);

  template <SimdLevel>
  static PairwiseScan create();
};

/// Builds a histogram. It supports one-byte bins whose views all have the same stride.
struct HistogramScan {
  SplitCandidate (*find_best_split)(const LaneScanInput&);

  template <SimdLevel>
  static HistogramScan create();
};

/// Evaluates one random threshold per column, for ExtraTrees.
struct RandomScan {
  SplitCandidate (*find_best_split)(const LaneScanInput&, ThresholdSampler);

  template <SimdLevel>
  static RandomScan create();
};

}  // namespace hornbeam
