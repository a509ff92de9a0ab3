// Finds exact nearest neighbors within a `FeatureSample`, by brute force in the L1 norm. A probe is
// a sampled row whose neighbors are searched for, and an axis is a standardized numeric feature.
#pragma once

#include "boosting/validation/dependence/feature_sample.hpp"

namespace hornbeam {

constexpr std::size_t kMaxDimensions = 32;

/// `points[axis][row]` is one coordinate of a row.
using Points = std::vector<std::vector<float>>;

/// Maps a feature to a coordinate, in units of its mean absolute deviation from the median.
struct Axis {
  explicit Axis(const SampledFeature& sampled);

  /// A missing value has the coordinate 0.
  std::vector<float> compute_coordinates(const std::vector<double>& values) const;

  const SampledFeature* feature;
  double median = 0;
  double inverse_scale = 0;
};

struct Probe {
  std::uint32_t row = 0;
  /// Pairs of distance and row, nearest first. Exact duplicates of the probe are excluded.
  std::vector<std::pair<float, std::uint32_t>> neighbors;
};

struct NeighborSearch {
  /// `sample` must outlive this object. It was drawn from a table of `table_row_count` rows.
  NeighborSearch(const FeatureSample& sample, std::size_t table_row_count, Executor& executor);

  /// Finds the neighbors of `probe_count` evenly spaced rows. Omits any probe whose local density
  /// cannot be estimated.
  std::vector<Probe> run_probes(std::size_t probe_count, Executor& executor) const;
  /// Returns the coordinates of all the `examples`, not only the sampled ones.
  Points read_points(const Examples& examples, Executor& executor) const;

  std::vector<Axis> axes;  ///< In descending order of the number of distinct values.
  Points points;           ///< The coordinates of the sampled rows.
  /// The initial probes. If every row of the table has a copy, about 24 probes have theirs in the
  /// sample. This is empty if the sample has too few rows or numeric features.
  std::vector<Probe> probes;
};

}  // namespace hornbeam
