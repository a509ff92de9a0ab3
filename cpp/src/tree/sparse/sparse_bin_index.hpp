// Indexes the sparse columns for gradient boosting's histograms. A segment is the negative or the
// positive entries of one column, ordered from the largest magnitude toward zero; a column with
// missing entries also has segments that start with those. Every threshold therefore separates a
// prefix of some segment from all other rows. A bucket is a range of a segment whose rows a
// histogram sums together, and consists of one or more of the column's bins.
#pragma once

#include "data/binning/binned_table.hpp"

namespace hornbeam {

struct SparseSegment {
  std::uint32_t sparse_index;  ///< The index of the column among the sparse columns.
  std::uint32_t first_bucket;
  bool is_positive;
  bool starts_with_missing;
  bool is_exact = true;  ///< True if each bin has its own bucket.
};

class SparseBinIndex {
 public:
  struct Bucket {
    std::uint32_t segment;
    std::uint32_t begin, end;  ///< A range of entries in SparseColumns.
  };

  explicit SparseBinIndex(const BinnedTable& table);

  std::size_t size() const { return segments_.size(); }
  const SparseSegment& operator[](std::size_t segment) const { return segments_[segment]; }
  /// The buckets of all segments, concatenated.
  const std::vector<Bucket>& buckets() const { return buckets_; }
  const RowIndexedItems<std::uint32_t>& buckets_by_row() const { return buckets_by_row_; }

  /// Returns one of `n_ranges` nearly equal ranges of buckets. No segment spans two ranges.
  Range get_bucket_range(std::size_t n_ranges, std::size_t range_index) const;

 private:
  void add_segment(const SparseColumns& sparse, SparseSegment segment);

  std::vector<SparseSegment> segments_;
  std::vector<Bucket> buckets_;
  RowIndexedItems<std::uint32_t> buckets_by_row_;
};

}  // namespace hornbeam
