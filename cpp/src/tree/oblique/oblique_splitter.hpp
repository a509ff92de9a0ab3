// Finds oblique splits, which threshold a *projection*: a linear combination of numeric columns.
// Some candidate projections are fitted to the node's targets by stepwise regression. Others are
// random, to detect nonlinear patterns. Each candidate is binned and then searched like a column.
#pragma once

#include "tree/exact/column_sampler.hpp"
#include "tree/exact/threshold_finder.hpp"
#include "tree/oblique/stepwise_regression.hpp"

namespace hornbeam {

/// Evaluates `projection` for `n_rows` rows, with the same rounding as prediction.
void compute_projections(const Projection& projection, const BinnedTable& table,
                         const std::uint32_t* sample_indices, std::size_t n_rows, double* output);

class ObliqueSplitter {
 public:
  /// Each node samples `n_sampled_columns` of `columns`. `bounds` is indexed by feature, has a
  /// value for each of `columns`, and must outlive the splitter.
  ObliqueSplitter(const BinnedTable& table, std::vector<std::uint32_t> columns,
                  const std::vector<std::optional<ClipBounds>>& bounds,
                  std::size_t n_sampled_columns);

  /// Searches the node that is loaded in `finder`. `allowed_features` may be null.
  Split find_best_split(ThresholdFinder& finder, RandomKey key, const FeatureSet* allowed_features);

 private:
  void sample_rows(std::size_t n_rows, RandomKey key);
  void select_rows_near(double threshold, std::size_t n_rows, std::size_t n_selected);
  void load_sample(NodeStatistics& node);
  std::vector<Projection> fit_projections(NodeStatistics& node, RandomKey key);
  void add_random_projections(std::vector<Projection>& candidates, RandomKey key) const;
  BinView bin_projection(const Projection& projection, std::size_t candidate_index,
                         std::size_t n_rows, bool use_fine_bins);
  Split evaluate_projections(std::vector<Projection> candidates, ThresholdFinder& finder,
                             RandomKey key);

  const BinnedTable& table_;
  const std::vector<std::optional<ClipBounds>>& bounds_;
  std::vector<std::uint32_t> columns_;
  // By column of the table. Values outside a range are outliers, which would dominate a fit and its
  // bins.
  std::vector<ClipBounds> inlier_ranges_;
  std::size_t n_sampled_columns_;
  ColumnSampler column_sampler_;
  std::vector<std::uint32_t> sampled_columns_;
  std::vector<std::uint32_t> sampled_rows_;  // Indices within the node.
  std::vector<std::uint32_t> sample_indices_, index_buffer_;
  std::vector<double> sample_values_;
  StepwiseRegression regression_;
  Buffer<double> projected_values_;  // After `evaluate_projections`, those of the best candidate.
  Buffer<std::uint32_t> bins_;
};

}  // namespace hornbeam
