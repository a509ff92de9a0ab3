#include "tree/exact/scans/lanes.hpp"

namespace hornbeam {
namespace {

/// Visits the node's bins a chunk at a time, and gathers them just once if one chunk holds them.
class Chunks {
 public:
  explicit Chunks(const ColumnGroup& group) : group_(group) {}

  template <class Visit>
  void for_each(const Visit& visit) {
    const std::size_t n = group_.job.statistics->n_rows;
    for (std::size_t first = 0; first < n; first += kRows) {
      const Range rows{first, std::min(n, first + kRows)};
      if (first != gathered_) group_.gather(rows, bins_);
      gathered_ = first;
      visit(rows, bins_);
    }
  }

 private:
  static constexpr std::size_t kRows = 512;
  const ColumnGroup& group_;
  std::size_t gathered_ = SIZE_MAX;
  Lanes bins_[kRows];
};

/// Scores one cut in each lane, with missing values on one side.
template <class Scorer>
Floats score_cuts(const LaneScanInput& job, const Scorer& scorer, Chunks& chunks, std::size_t lane,
                  Ints cuts, bool missing_left) {
  const Units& units = *job.statistics;
  auto* lefts = reinterpret_cast<Lanes*>(job.scratch);
  if (!Scorer::kHasOneSum) std::memset(lefts, 0, units.n_statistics() * sizeof(Lanes));
  const Ints lowest_left(missing_left ? 0 : 1);
  OneSum left;
  chunks.for_each([&](Range rows, const Lanes* bins) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto is_left = ~((bins[i].at(lane) > cuts) | (bins[i].at(lane) < lowest_left));
      if constexpr (Scorer::kHasOneSum) {
        left.weight += select_or_zero(is_left, Ints(units.weights[rows.begin + i]));
        left.sum += select_or_zero(is_left, Ints(units.contributions[rows.begin + i]));
        left.count = xsimd::incr_if(left.count, is_left);
      } else {
        units.for_each_contribution(rows.begin + i, [&](std::size_t plane, Ints amount) {
          lefts[plane].put(lane, lefts[plane].at(lane) + select_or_zero(is_left, amount));
        });
      }
    }
  });
  return scorer(
      [&](std::size_t plane) { return Scorer::kHasOneSum ? left(plane) : lefts[plane].at(lane); });
}

HORNBEAM_KERNEL SplitCandidate at_random(const LaneScanInput& job, ThresholdSampler drawer) {
  return dispatch_scorer<Ints>(*job.statistics, [&](const auto& scorer) {
    ArgMax winner;
    for (std::size_t first = 0; first < job.n_columns; first += kGroupWidth) {
      const ColumnGroup group{job, first};
      Chunks chunks(group);
      Lanes lowest, below_present, highest, cuts{};
      LaneMaxima tops;
      for (std::size_t lane = 0; lane < group.width; lane += Ints::size) {
        Ints low(INT32_MAX), below(INT32_MAX), high(0);
        chunks.for_each([&](Range rows, const Lanes* bins) {
          for (std::size_t i = 0; i < rows.size(); ++i) {
            low = xsimd::min(low, bins[i].at(lane));
            below = xsimd::min(below, missing_last(bins[i].at(lane)));
            high = xsimd::max(high, bins[i].at(lane));
          }
        });
        lowest.put(lane, low), below_present.put(lane, below), highest.put(lane, high);
        bool has_missing = false;
        for (std::size_t i = lane; i < std::min(group.width, lane + Ints::size); ++i) {
          const std::uint32_t from = below_present.of[i] + 1u, to = highest.of[i];
          cuts.of[i] =
              from < to ? drawer.draw_threshold(drawer.context, group.column(i), from, to) : to;
          has_missing |= lowest.of[i] == kMissingBin;
        }
        LaneMaxima::Some top;
        for (int side = 0; side <= has_missing; ++side) {
          top.offer_in_order(score_cuts(job, scorer, chunks, lane, cuts.at(lane), side),
                             cuts.at(lane) + side * LaneMaxima::kMissingLeft);
        }
        tops.put(lane, top);
      }
      const int lane = winner.offer(group, tops);
      if (lane < 0) continue;
      winner.cut.first_right_bin = cuts.of[lane] < highest.of[lane] ? cuts.of[lane] + 1 : 0;
      if (lowest.of[lane] != kMissingBin) winner.cut.condition.missing = MissingSide::kUnseen;
    }
    return winner.finish(*job.statistics);
  });
}

}  // namespace

template <SimdLevel>
RandomScan RandomScan::create() {
  return {at_random};
}
template RandomScan RandomScan::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
