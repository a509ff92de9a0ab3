// Converts threshold splits to comparisons of bytes. The distinct thresholds of each feature are
// the bin edges of one bin column, or of several if there are more than kMaxEdges. A bin column
// stores the bins of one block of rows as signed bytes.
#pragma once

#include <cstdint>
#include <vector>

#include "data/binning/bin_edges.hpp"
#include "predict/tree_span.hpp"
#include "util/parallel.hpp"

namespace hornbeam {

/// A row goes right if its bin is above `max_left_bin`. By default no row does.
struct BinSplit {
  std::uint32_t bin_column = 0;
  std::int8_t max_left_bin = INT8_MAX;
  bool missing_left = true;
};

struct BinColumn {
  std::uint32_t feature;
  /// If true, a block with a missing value in this column cannot use leaf lookup tables.
  bool has_missing_conflict;
  BinEdges edges;
};

class ThresholdIndex {
 public:
  ThresholdIndex(TreeSpan trees, Executor& executor);

  std::size_t n_bin_columns() const { return n_bin_columns_; }
  std::size_t n_thresholds() const { return n_thresholds_; }
  std::vector<BinColumn> make_bin_columns() const;
  /// Returns the default BinSplit for a leaf.
  BinSplit quantize_split(const Node& node) const;

 private:
  struct FeatureThresholds {
    std::vector<double> thresholds;  // distinct and ascending
    std::size_t first_bin_column = 0;
  };

  std::vector<FeatureThresholds> features_;  // up to the last feature that a split reads
  std::size_t n_bin_columns_ = 0;
  std::size_t n_thresholds_ = 0;
};

}  // namespace hornbeam
