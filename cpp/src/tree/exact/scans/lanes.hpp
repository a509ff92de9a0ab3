// For *.simd.cpp files only. What the scans of lane_scan.hpp share.
#pragma once

#include <cstring>

#include "simd/byte_shuffle.hpp"
#include "tree/exact/scans/lane_scan.hpp"
#include "tree/exact/scans/split_scorer.hpp"
#include "tree/histogram/packed_sums.hpp"

namespace hornbeam {
namespace {

using Ints = GroupBatch<std::int32_t>;
using Floats = xsimd::batch<float, Ints::arch_type>;
using Units = RowContributions<std::int32_t>;

struct alignas(32) Lanes {
  std::int32_t of[kGroupWidth];

  Ints at(std::size_t lane) const { return Ints::load_aligned(of + lane); }
  void put(std::size_t lane, Ints values) { values.store_aligned(of + lane); }
};

/// Up to eight of the job's columns.
struct ColumnGroup {
  const LaneScanInput& job;
  std::size_t first;
  std::size_t width = std::min(kGroupWidth, job.n_columns - first);

  std::uint32_t column(std::size_t lane) const { return job.columns[first + lane]; }
  const BinView& view(std::size_t lane) const { return job.views[column(lane)]; }

  /// Spare lanes get bins that mean nothing.
  void gather(Range rows, Lanes* bins) const {
    const BinView& leader = view(0);
    bool is_in_a_row = leader.stride >= kGroupWidth;
    for (std::size_t lane = 1; lane < width && is_in_a_row; ++lane) {
      is_in_a_row = view(lane).data == leader.data + lane;
    }
    if (is_in_a_row) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const std::uint8_t* row =
            leader.data + std::size_t{job.rows[rows.begin + i]} * leader.stride;
#pragma GCC unroll 1
        for (std::size_t lane = 0; lane < kGroupWidth; lane += Ints::size) {
          bins[i].put(lane, widened(row + lane));
        }
      }
      return;
    }
    if (width < kGroupWidth) std::fill_n(bins, rows.size(), Lanes{{1, 1, 1, 1, 1, 1, 1, 1}});
    for (std::size_t lane = 0; lane < width; ++lane) {
      const BinView source = view(lane);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        bins[i].of[lane] = static_cast<std::int32_t>(source[job.rows[rows.begin + i]]);
      }
    }
  }

  static Ints widened(const std::uint8_t* bytes) {
#if XSIMD_WITH_AVX2
    return _mm256_cvtepu8_epi32(_mm_loadu_si64(bytes));
#else
    return Ints::load_unaligned(bytes);
#endif
  }
};

/// The top score of each lane, and its cut. Ties go to missing values on the right, and then to
/// the lowest bin: the lowest code.
struct LaneMaxima {
  static constexpr std::int32_t kMissingLeft = 1 << 30;

  struct Some {
    Floats scores{float{kNoGain}};
    Ints codes{0};

    /// For codes that only rise.
    void offer_in_order(Floats score, Ints code) {
      codes = xsimd::max(
          codes, select_or_zero(xsimd::batch_bool_cast<std::int32_t>(score > scores), code));
      scores = xsimd::max(score, scores);
    }
    void offer(Floats score, Ints code) {
      const auto is_tied = xsimd::batch_bool_cast<std::int32_t>(score == scores);
      codes = xsimd::select(is_tied, xsimd::min(code, codes), codes);
      codes = xsimd::select(xsimd::batch_bool_cast<std::int32_t>(score > scores), code, codes);
      scores = xsimd::max(score, scores);
    }
  };

  void put(std::size_t lane, const Some& some) {
    some.scores.store_aligned(scores + lane);
    codes.put(lane, some.codes);
  }

  alignas(32) float scores[kGroupWidth];
  Lanes codes;
};

class ArgMax {
 public:
  /// Returns the lane that has taken the lead, if any has.
  int offer(const ColumnGroup& group, const LaneMaxima& tops) {
    std::memcpy(group.job.scores + group.first, tops.scores, sizeof tops.scores);
    int winner = -1;
    for (std::size_t lane = 0; lane < group.width; ++lane) {
      const std::int64_t standing =
          bit_cast<std::int32_t>(tops.scores[lane]) * (std::int64_t{1} << 32) +
          ~group.job.tie_order.get_sort_key(group.column(lane));
      winner = standing > standing_ ? static_cast<int>(lane) : winner;
      standing_ = std::max(standing, standing_);
    }
    if (winner < 0) return winner;
    const std::int32_t code = tops.codes.of[winner];
    score_ = tops.scores[winner];
    cut.condition = {group.column(winner),
                     static_cast<std::uint32_t>(code % LaneMaxima::kMissingLeft),
                     code >= LaneMaxima::kMissingLeft ? MissingSide::kLeft : MissingSide::kRight};
    return winner;
  }

  SplitCandidate finish(const Units& units) {
    if (standing_ >= 0) cut.gain = units.convert_score_to_gain(score_);
    return cut;
  }

  SplitCandidate cut;

 private:
  std::int64_t standing_ = -1;
  float score_ = 0;
};

/// Totals that fit in registers.
struct OneSum {
  Ints weight{0}, sum{0}, count{0};

  Ints operator()(std::size_t plane) const {
    return plane == 0 ? weight : plane == 1 ? sum : count;
  }
};

/// Taking 1 from every bin wraps the missing bin round to the far right.
inline Ints missing_last(Ints bins) { return (bins - 1) & INT32_MAX; }

}  // namespace
}  // namespace hornbeam
