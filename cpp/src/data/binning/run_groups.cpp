#include "data/binning/run_groups.hpp"

#include <algorithm>
#include <cmath>
#include <queue>
#include <utility>

namespace hornbeam {
namespace {

/// Greedily fills bins with runs, up to `capacity` rows each; a longer run gets its own bin. Stops
/// as soon as there are more than `n_bins` bins.
std::vector<Range> pack_runs(const RunStarts& starts, std::size_t capacity, std::size_t n_bins) {
  std::vector<Range> bins;
  for (std::size_t run = 0; run + 1 < starts.size() && bins.size() <= n_bins;
       run = bins.back().end) {
    const std::uint32_t* second_run_end = starts.data() + run + 2;
    const std::size_t max_extra_runs = std::min(starts.size() - run - 2, capacity);
    const auto extra_run_count =
        std::upper_bound(second_run_end, second_run_end + max_extra_runs, starts[run] + capacity) -
        second_run_end;
    bins.push_back({run, run + 1 + static_cast<std::size_t>(extra_run_count)});
  }
  return bins;
}

std::size_t count_rows(const RunStarts& starts, Range bin) {
  return starts[bin.end] - starts[bin.begin];
}

/// Returns the first run of the upper half of the rows of a bin that has several runs.
std::size_t find_median_run(const RunStarts& starts, Range bin) {
  const std::uint32_t* median = std::lower_bound(&starts[bin.begin + 1], &starts[bin.end - 1],
                                                 starts[bin.begin] + count_rows(starts, bin) / 2);
  return static_cast<std::size_t>(median - starts.data());
}

/// Repeatedly splits the bin of highest priority at `find_split_run(bin)`, until there are
/// `max_bin_count` bins or no bin of several runs has a priority above `min_priority`.
template <class GetPriority, class FindSplitRun>
void split_bins(std::vector<Range>& bins, std::size_t max_bin_count, double min_priority,
                const GetPriority& get_priority, const FindSplitRun& find_split_run) {
  if (bins.size() >= max_bin_count) return;
  std::priority_queue<std::pair<double, std::size_t>> queue;  // of priorities and bin indices
  const auto enqueue_bin = [&](std::size_t index) {
    if (bins[index].size() < 2) return;
    const double priority = get_priority(bins[index]);
    if (priority > min_priority) queue.emplace(priority, index);
  };
  for (std::size_t index = 0; index < bins.size(); ++index) enqueue_bin(index);
  const auto sorted_count = static_cast<std::ptrdiff_t>(bins.size());
  while (bins.size() < max_bin_count && !queue.empty()) {
    const std::size_t index = queue.top().second;
    queue.pop();
    const std::size_t split_run = find_split_run(bins[index]);
    bins.push_back({split_run, std::exchange(bins[index].end, split_run)});
    enqueue_bin(index);
    enqueue_bin(bins.size() - 1);
  }
  const auto precedes = [](Range a, Range b) { return a.begin < b.begin; };
  std::sort(bins.begin() + sorted_count, bins.end(), precedes);
  std::inplace_merge(bins.begin(), bins.begin() + sorted_count, bins.end(), precedes);
}

/// Returns at most `bin_count` bins, of which the largest of several runs is as small as possible.
std::vector<Range> make_equal_frequency_bins(const RunStarts& starts, std::size_t bin_count) {
  // Two adjacent bins together exceed the capacity, which bounds the capacity that is needed.
  std::size_t lower_bound = 0;
  std::size_t upper_bound =
      starts.size() <= bin_count + 1 ? 1 : 2 * (starts.back() / bin_count + 1);
  while (lower_bound + 1 < upper_bound) {
    const std::size_t capacity = (lower_bound + upper_bound) / 2;
    (pack_runs(starts, capacity, bin_count).size() <= bin_count ? upper_bound : lower_bound) =
        capacity;
  }
  return pack_runs(starts, upper_bound, bin_count);
}

/// Subdivides the equal-frequency bins within which a target can vary far more than in the others.
class BinRefiner {
 public:
  BinRefiner(const RunStarts& starts, const std::function<double(std::size_t)>& get_value,
             std::size_t bin_count)
      : starts_(starts), get_value_(get_value), max_halving_count_(bin_count / 24) {}

  void refine_bins(std::vector<Range>& bins, std::size_t max_bin_count) const {
    const double min_dispersion = kMaxDispersionRatio * compute_median_dispersion(bins);
    halve_outer_bins(bins, std::min(max_halving_count_, (max_bin_count - bins.size()) / 2));
    split_bins(
        bins, max_bin_count, min_dispersion, [&](Range bin) { return compute_dispersion(bin); },
        [&](Range bin) { return find_midrange_run(bin); });
  }

 private:
  /// A bin is split if its dispersion exceeds the median by this factor.
  static constexpr double kMaxDispersionRatio = 6;

  double get_run_value(std::size_t run) const { return get_value_(starts_[run]); }

  /// Proportional to a bound on the root of the bin's total squared quantization error.
  double compute_dispersion(Range bin) const {
    return (get_run_value(bin.end - 1) / 2 - get_run_value(bin.begin) / 2) *
           std::sqrt(static_cast<double>(count_rows(starts_, bin)));
  }

  double compute_median_dispersion(const std::vector<Range>& bins) const {
    std::vector<double> dispersions;
    for (const Range bin : bins) {
      if (bin.size() > 1) dispersions.push_back(compute_dispersion(bin));
    }
    if (dispersions.empty()) return 0;
    const auto median = dispersions.begin() + static_cast<std::ptrdiff_t>(dispersions.size() / 2);
    std::nth_element(dispersions.begin(), median, dispersions.end());
    return *median;
  }

  /// Splitting at the midrange isolates an outlier or an infinity with a single bin.
  std::size_t find_midrange_run(Range bin) const {
    const double midrange = get_run_value(bin.begin) / 2 + get_run_value(bin.end - 1) / 2;
    const std::uint32_t* start =
        std::partition_point(&starts_[bin.begin + 1], &starts_[bin.end - 1],
                             [&](std::uint32_t index) { return get_value_(index) <= midrange; });
    return static_cast<std::size_t>(start - starts_.data());
  }

  /// False if one value holds most of the bin's rows, in which case the bin is not a tail.
  bool is_even_split(Range bin, std::size_t split_run) const {
    constexpr std::size_t kMaxImbalance = 4;
    const std::size_t lower_count = count_rows(starts_, {bin.begin, split_run});
    const std::size_t upper_count = count_rows(starts_, {split_run, bin.end});
    return std::max(lower_count, upper_count) <= kMaxImbalance * std::min(lower_count, upper_count);
  }

  /// A target can have a heavy tail where the column has none, as 1 / x does near 0. So the row
  /// counts decrease geometrically towards both ends, whatever the values are.
  void halve_outer_bins(std::vector<Range>& bins, std::size_t max_split_count) const {
    for (std::size_t i = 0; i < max_split_count && bins.front().size() > 1; ++i) {
      const std::size_t median = find_median_run(starts_, bins.front());
      if (!is_even_split(bins.front(), median)) break;
      bins.insert(bins.begin(), {std::exchange(bins.front().begin, median), median});
    }
    for (std::size_t i = 0; i < max_split_count && bins.back().size() > 1; ++i) {
      const std::size_t median = find_median_run(starts_, bins.back());
      if (!is_even_split(bins.back(), median)) break;
      bins.push_back({median, std::exchange(bins.back().end, median)});
    }
  }

  const RunStarts& starts_;
  const std::function<double(std::size_t)>& get_value_;
  std::size_t max_halving_count_;  // of the outermost bin, at each end
};

}  // namespace

RunStarts group_runs(const RunStarts& starts, std::size_t n_bins,
                     const std::function<double(std::size_t)>& get_value) {
  std::vector<Range> bins = make_equal_frequency_bins(starts, n_bins);
  if (bins.size() == starts.size() - 1) return starts;

  // A trial refinement counts the bins to reserve, so that a light-tailed column reserves few.
  const BinRefiner refiner(starts, get_value, n_bins);
  const std::size_t unrefined_count = bins.size();
  refiner.refine_bins(bins, unrefined_count + n_bins / 3);
  if (bins.size() > n_bins) {
    bins = make_equal_frequency_bins(starts, n_bins - (bins.size() - unrefined_count));
    refiner.refine_bins(bins, n_bins);
  }
  // Any remaining bins are used to halve the largest.
  split_bins(
      bins, n_bins, 0, [&](Range bin) { return static_cast<double>(count_rows(starts, bin)); },
      [&](Range bin) { return find_median_run(starts, bin); });
  RunStarts bin_starts{starts[0]};
  for (const Range bin : bins) bin_starts.push_back(starts[bin.end]);
  return bin_starts;
}

}  // namespace hornbeam
