// Finds the best threshold of one column by visiting its bins in order, from a histogram or from
// sorted rows. It supports any number of bins and monotone constraints. It adds 50-bit fixed-point
// statistics, and scores a *chunk* of consecutive thresholds at a time in double precision.
#pragma once

#include <cmath>

#include "data/binning/binned_table.hpp"
#include "simd/dispatch.hpp"
#include "tree/exact/node_statistics.hpp"
#include "tree/exact/scans/forced_scan.hpp"

namespace hornbeam {

/// The range that monotone constraints allow for the leaf values below a node.
struct LeafBounds {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};

/// A `sign` of 1 or -1 requires the children's values to increase or decrease, within `bounds`.
struct MonotoneConstraint {
  int sign = 0;
  LeafBounds bounds;

  bool is_satisfied_by(double left, double right) const {
    return sign == 0 ||
           (sign * (right - left) >= 0 && (left < right ? left : right) >= bounds.low &&
            (left < right ? right : left) <= bounds.high);
  }
};

constexpr std::size_t kChunkSize = 256;
/// A memory limit: above this many bins times statistics, the rows are sorted instead.
constexpr std::size_t kMaxOrderedHistogramSize = 1 << 22;

struct ChunkKernels {
  /// Writes the scores of `n_splits` splits and returns their maximum. The left child of split `j`
  /// has the total `left_sums[i * kChunkSize + j] + offsets[i]` for statistic `i`.
  double (*score_splits)(const RowContributions<double>&, const double* left_sums,
                         const double* offsets, std::size_t n_splits, double* scores);

  template <SimdLevel>
  static ChunkKernels create();
};

/// Returns sorted items, stored in `buffer`, that hold a row's bin in the high 32 bits and its
/// index within the node in the low 32 bits.
const std::uint64_t* sort_by_bin(const BinView& view, const std::uint32_t* rows, std::size_t n_rows,
                                 Buffer<std::uint64_t>& buffer);

inline std::uint32_t get_item_bin(std::uint64_t item) {
  return static_cast<std::uint32_t>(item >> 32);
}

class OrderedScan {
 public:
  OrderedScan() = default;
  explicit OrderedScan(ForcedScan forced_scan) : forced_scan_(forced_scan) {}

  /// `rows` has the index within `view` of each row of the node. `constraint` applies to the
  /// weighted mean of the last target sum, on the fixed-point scale of `node`.
  SplitCandidate find_best_split(const RowContributions<double>& node, const BinView& view,
                                 const std::uint32_t* rows, MonotoneConstraint constraint);

  /// Scans `histogram`, which is indexed by bin and then by statistic, and resets it to zero.
  SplitCandidate find_best_split(const RowContributions<double>& node, double* histogram,
                                 std::size_t n_bins, MonotoneConstraint constraint = {});

 private:
  template <std::size_t kStatisticCount>
  void scan_rows(const BinView& view, const std::uint32_t* rows);
  template <std::size_t kStatisticCount>
  void scan_histogram(double* histogram, std::size_t n_bins);
  void start_scan(const RowContributions<double>& node, MonotoneConstraint constraint);
  void score_chunk(std::size_t n_splits);
  SplitCandidate finish_scan();

  const ChunkKernels& kernels_ = get_kernels<ChunkKernels>();
  ForcedScan forced_scan_ = ForcedScan::kNone;
  Buffer<std::uint64_t> sort_buffer_;
  std::vector<double> histogram_;  // All zero between scans.
  Buffer<double> sum_buffer_;

  const RowContributions<double>* node_ = nullptr;
  MonotoneConstraint constraint_;
  // These four point into `sum_buffer_` and are indexed by statistic.
  double* left_sums_ = nullptr;  // Also indexed by split. Missing values are excluded.
  double* prefix_sums_ = nullptr;
  double* missing_sums_ = nullptr;
  double* zeros_ = nullptr;
  std::uint32_t last_left_bins_[kChunkSize] = {};
  double best_score_ = 0;
  SplitCandidate best_;
  bool is_best_at_chunk_end_ = false;  // If so, the next chunk has its `first_right_bin`.
};

}  // namespace hornbeam
