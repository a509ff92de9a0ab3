#include "tree/sparse/sparse_bin_index.hpp"

#include <algorithm>
#include <cmath>

namespace hornbeam {
namespace {

/// A few buckets suffice, because they only select the segments that are then searched exactly.
/// Changing this formula changes trained models.
std::size_t get_max_buckets(std::size_t n_entries) {
  return std::clamp<std::size_t>(static_cast<std::size_t>(std::sqrt(n_entries) / 2), 6, 32);
}

}  // namespace

SparseBinIndex::SparseBinIndex(const BinnedTable& table) {
  const SparseColumns& sparse = table.sparse();
  for (std::uint32_t i = 0; i < sparse.size(); ++i) {
    const SparseColumns::ColumnExtent& extent = sparse[i];
    const bool has_missing = extent.begin < extent.first_negative;
    const bool has_negative = extent.first_negative < extent.first_positive;
    const bool has_positive = extent.first_positive < extent.end;
    // The last two fields are `is_positive` and `starts_with_missing`.
    if (has_negative) add_segment(sparse, {i, 0, false, false});
    if (has_positive) add_segment(sparse, {i, 0, true, false});
    if (has_missing) add_segment(sparse, {i, 0, true, true});
    if (has_missing && has_negative) add_segment(sparse, {i, 0, false, true});
  }
  if (buckets_.empty()) return;
  const auto visit_all_entries = [&](const auto& visit) {
    for (std::uint32_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      for (auto entry = buckets_[bucket].begin, end = buckets_[bucket].end; entry < end; ++entry)
        visit(sparse.sample_index(entry), bucket);
    }
  };
  buckets_by_row_ = {table.n_rows(), visit_all_entries};
}

void SparseBinIndex::add_segment(const SparseColumns& sparse, SparseSegment segment) {
  const SparseColumns::ColumnExtent& extent = sparse[segment.sparse_index];
  const auto segment_index = static_cast<std::uint32_t>(segments_.size());
  segment.first_bucket = static_cast<std::uint32_t>(buckets_.size());
  segments_.push_back(segment);
  if (segment.starts_with_missing)
    buckets_.push_back({segment_index, extent.begin, extent.first_negative});

  const std::uint32_t begin = segment.is_positive ? extent.first_positive : extent.first_negative;
  const std::uint32_t end = segment.is_positive ? extent.end : extent.first_positive;
  if (begin == end) return;
  const std::size_t first_value_bucket = buckets_.size();
  const std::size_t max_buckets = get_max_buckets(end - begin);
  const bool is_exact = sparse.bin(end - 1) - sparse.bin(begin) < max_buckets;
  segments_.back().is_exact = is_exact;
  const std::size_t min_entries = is_exact ? 1 : ceil_divide(end - begin, max_buckets);
  for (std::uint32_t start = begin, next; start < end; start = next) {
    next = static_cast<std::uint32_t>(std::min<std::size_t>(end, start + min_entries));
    while (next < end && sparse.bin(next) == sparse.bin(next - 1)) ++next;
    buckets_.push_back({segment_index, start, next});
  }
  if (segment.is_positive)
    std::reverse(buckets_.data() + first_value_bucket, buckets_.data() + buckets_.size());
}

Range SparseBinIndex::get_bucket_range(std::size_t n_ranges, std::size_t range_index) const {
  const auto get_segment_start = [&](std::size_t bucket) -> std::size_t {
    return bucket < buckets_.size() ? segments_[buckets_[bucket].segment].first_bucket : bucket;
  };
  const Range range = get_subrange(buckets_.size(), n_ranges, range_index);
  return {get_segment_start(range.begin), get_segment_start(range.end)};
}

}  // namespace hornbeam
