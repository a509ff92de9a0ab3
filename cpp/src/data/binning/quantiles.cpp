#include "data/binning/quantiles.hpp"

#include <algorithm>
#include <cmath>

#include "data/binning/bin_mapper.hpp"
#include "util/radix_sort.hpp"

namespace hornbeam {

std::vector<std::size_t> draw_stratified_indices(std::size_t row_count, RandomKey key,
                                                 std::size_t max_count) {
  std::vector<std::size_t> indices(std::min(row_count, max_count));
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const Range stratum = get_subrange(row_count, indices.size(), i);
    indices[i] = stratum.begin + key[i].draw_below(stratum.size());
  }
  return indices;
}

/// The highest 33 bits nearly always determine the order of doubles, and need half the radix passes
/// of all 64. Values that tie on those bits are then sorted separately.
template <class Real>
void QuantileBinner<Real>::sort_values() {
  constexpr int kLowBitCount = sizeof(Real) == 8 ? 31 : 0;
  constexpr std::size_t kMinRadixSortSize = 128;
  const auto get_key = [](Real value) { return to_sort_key(value); };
  const auto get_high_bits = [](Real value) { return to_sort_key(value) >> kLowBitCount; };
  const std::size_t count = values_.size();
  scratch_.resize(count);
  if (radix_sort(values_.data(), scratch_.data(), count, get_high_bits) == scratch_.data())
    values_.swap(scratch_);
  for (std::size_t begin = 0, end = 0; kLowBitCount > 0 && begin < count; begin = end) {
    while (++end < count && get_high_bits(values_[end]) == get_high_bits(values_[begin])) continue;
    Real* ties = &values_[begin];
    const std::size_t tie_count = end - begin;
    if (tie_count < kMinRadixSortSize) {
      if (tie_count > 1) std::sort(ties, ties + tie_count);
    } else if (radix_sort(ties, scratch_.data(), tie_count, get_key) != ties) {
      std::copy_n(scratch_.data(), tie_count, ties);
    }
  }
}

template <class Real>
void QuantileBinner<Real>::add_unsampled_values(const ValueSummary& summary) {
  const auto sample_size = static_cast<std::ptrdiff_t>(values_.size());
  for (const double value : summary.get_values()) {
    if (!std::binary_search(values_.begin(), values_.begin() + sample_size, value))
      values_.push_back(static_cast<Real>(value));
  }
  std::inplace_merge(values_.begin(), values_.begin() + sample_size, values_.end());
}

template <class Real>
ColumnBins QuantileBinner<Real>::compute_bins(ColumnView column, RowList sample,
                                              const ValueSummary& summary, std::size_t max_bins) {
  const std::size_t summary_size = summary.get_values().size();
  const bool has_bin_per_value =
      !summary.is_truncated() && summary_size > 0 && summary_size <= max_bins;
  values_.resize(has_bin_per_value ? 0 : sample.size);
  read_rows(column, {sample.indices, sample.offset, values_.size()}, values_.data());
  const auto is_missing = [](Real value) { return std::isnan(value); };
  values_.erase(std::remove_if(values_.begin(), values_.end(), is_missing), values_.end());
  sort_values();
  add_unsampled_values(summary);
  if (values_.empty()) return {{}, {NAN, 0}};

  run_starts_.assign(1, 0);
  for (std::uint32_t i = 1; i <= values_.size(); ++i) {
    if (i == values_.size() || values_[i] != values_[i - 1]) run_starts_.push_back(i);
  }
  const RunStarts starts =
      group_runs(run_starts_, max_bins, [&](std::size_t i) -> double { return values_[i]; });
  ColumnBins bins{{}, {NAN}};
  for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
    const std::size_t begin = starts[i];
    if (i > 0) bins.edges.push_back(compute_midpoint_edge(values_[begin - 1], values_[begin]));
    bins.representatives.push_back(values_[(begin + starts[i + 1]) / 2]);
  }
  return bins;
}

template class QuantileBinner<float>;
template class QuantileBinner<double>;

}  // namespace hornbeam
