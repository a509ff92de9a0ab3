#include "data/binning/value_summary.hpp"

#include <algorithm>
#include <cmath>

#include "data/binning/bin_edges.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// The number of values that a truncated summary keeps at each end.
constexpr std::size_t kTailValueCount = 16;
constexpr int kCacheIndexBits = 10;
/// A tile of a row-major table stays in the CPU cache while its columns are read in turn.
constexpr std::size_t kTileRowCount = 256;
constexpr std::size_t kTileColumnCount = 32;

std::size_t get_cache_index(double value) {
  const auto bits = bit_cast<std::uint64_t>(value);
  return (bits ^ bits >> 32) * 0x9e3779b97f4a7c15 >> (64 - kCacheIndexBits);
}

}  // namespace

void ValueSummary::truncate() {
  is_truncated_ = true;
  values_.erase(values_.begin() + kTailValueCount, values_.end() - kTailValueCount);
  lower_bound_ = values_[kTailValueCount - 1];
  upper_bound_ = values_[kTailValueCount];
}

void ValueSummary::insert_value(double value) {
  const auto position = std::lower_bound(values_.begin(), values_.end(), value);
  if (position != values_.end() && *position == value) return;
  values_.insert(position, value + 0.0);  // adding 0 turns -0 into 0
  if (is_truncated_ || values_.size() > kMaxEdges + 1) truncate();
}

void ValueSummary::add_values(const double* values, std::size_t count) {
  const auto is_candidate = [&](double value) {
    return (value <= lower_bound_) | (value >= upper_bound_);  // false for NaN
  };
  if (is_truncated_ && std::none_of(values, values + count, is_candidate)) return;
  double* recent_values = recent_values_.data();
  for (std::size_t i = 0; i < count; ++i) {
    double& recent_value = recent_values[get_cache_index(values[i])];
    if (!(is_candidate(values[i]) & (recent_value != values[i]))) continue;
    recent_value = values[i];
    insert_value(values[i]);
  }
}

void ValueSummary::add_rows(ColumnView column, RowList rows) {
  recent_values_.resize(std::size_t{1} << kCacheIndexBits, NAN);
  double values[kTileRowCount];
  for (std::size_t offset = 0; offset < rows.size; offset += kTileRowCount) {
    const std::size_t count = std::min(kTileRowCount, rows.size - offset);
    read_rows(column, {rows.indices, rows.offset + offset, count}, values);
    // In a sorted column, adding the last values first excludes the others without an insertion.
    const std::size_t tail_count = std::min(count, kTailValueCount);
    add_values(values + count - tail_count, tail_count);
    add_values(values, count - tail_count);
  }
}

std::vector<double> ValueSummary::serialize() const {
  std::vector<double> serialized = values_;
  if (is_truncated_) serialized.push_back(NAN);
  return serialized;
}

void ValueSummary::merge(const std::vector<double>& serialized) {
  for (const double value : serialized) std::isnan(value) ? truncate() : insert_value(value);
}

std::vector<ValueSummary> summarize_values(const std::vector<ColumnView>& columns, RowList rows,
                                           Executor& executor) {
  const std::size_t chunk_count = executor.n_workers();
  std::vector<std::vector<double>> serialized(columns.size() * chunk_count);
  const std::size_t task_count = ceil_divide(columns.size(), kTileColumnCount) * chunk_count;
  parallel_for(executor, task_count, [&](std::size_t task, std::size_t thread) {
    const std::size_t first_column = task / chunk_count * kTileColumnCount;
    const std::size_t chunk = task % chunk_count;
    const Range range = get_subrange(rows.size, chunk_count, chunk);
    std::vector<ValueSummary> summaries(std::min(kTileColumnCount, columns.size() - first_column));
    for (std::size_t row = range.begin; row < range.end; row += kTileRowCount) {
      executor.check_cancelled(thread);
      const RowList tile{rows.indices, rows.offset + row, std::min(kTileRowCount, range.end - row)};
      for (std::size_t i = 0; i < summaries.size(); ++i)
        summaries[i].add_rows(columns[first_column + i], tile);
    }
    for (std::size_t i = 0; i < summaries.size(); ++i)
      serialized[(first_column + i) * chunk_count + chunk] = summaries[i].serialize();
  });
  std::vector<ValueSummary> summaries(columns.size());
  for (std::size_t i = 0; i < serialized.size(); ++i)
    summaries[i / chunk_count].merge(serialized[i]);
  return summaries;
}

}  // namespace hornbeam
