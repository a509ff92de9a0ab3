#include "boosting/validation/dependence/neighbor_search.hpp"

#include <algorithm>
#include <cmath>

namespace hornbeam {
namespace {

/// The local density is estimated from this many neighbors. It must exceed the number of copies of
/// a row.
constexpr std::size_t kMaxNeighborCount = 128;

/// Returns the numeric features with the most distinct values.
std::vector<Axis> select_axes(const FeatureSample& sample) {
  std::vector<const SampledFeature*> numeric_features;
  for (const SampledFeature& feature : sample.features) {
    if (!feature.is_categorical && feature.distinct_count > 16)
      numeric_features.push_back(&feature);
  }
  std::stable_sort(numeric_features.begin(), numeric_features.end(),
                   [](auto* a, auto* b) { return a->distinct_count > b->distinct_count; });
  numeric_features.resize(std::min(numeric_features.size(), kMaxDimensions));
  std::vector<Axis> axes;
  for (const SampledFeature* feature : numeric_features) axes.emplace_back(*feature);
  return axes;
}

Probe search_neighbors(const std::vector<Axis>& axes, const Points& points, std::uint32_t row,
                       std::size_t neighbor_count) {
  std::vector<float> distances(points[0].size());
  for (const std::vector<float>& axis : points) {
    const float center = axis[row];
    for (std::size_t i = 0; i < distances.size(); ++i) distances[i] += std::abs(axis[i] - center);
  }
  Probe probe{row, {}};
  auto& nearest = probe.neighbors;
  float max_distance = HUGE_VALF;
  const auto truncate_to_nearest = [&] {
    if (nearest.size() < neighbor_count) return;
    std::nth_element(nearest.begin(), nearest.begin() + neighbor_count - 1, nearest.end());
    nearest.resize(neighbor_count);
    max_distance = nearest.back().first;
  };
  for (std::uint32_t other_row = 0; other_row < distances.size(); ++other_row) {
    if (distances[other_row] >= max_distance) continue;
    const auto is_equal = [&](const Axis& axis) {
      return axis.feature->codes[row] == axis.feature->codes[other_row];
    };
    if (distances[other_row] == 0 && std::all_of(axes.begin(), axes.end(), is_equal)) continue;
    nearest.emplace_back(distances[other_row], other_row);
    if (nearest.size() == 2 * neighbor_count) truncate_to_nearest();
  }
  truncate_to_nearest();
  std::sort(nearest.begin(), nearest.end());
  return probe;
}

}  // namespace

Axis::Axis(const SampledFeature& sampled) : feature(&sampled) {
  std::vector<double> finite;
  std::copy_if(sampled.values.begin(), sampled.values.end(), std::back_inserter(finite),
               [](double value) { return std::isfinite(value); });
  if (finite.empty()) return;
  // Select on a copy. The order after `nth_element` depends on the standard library, and would
  // change the rounding of the sum below.
  std::vector<double> reordered = finite;
  std::nth_element(reordered.begin(), reordered.begin() + finite.size() / 2, reordered.end());
  median = reordered[finite.size() / 2];
  double deviation = 0;
  for (const double value : finite) deviation += std::abs(value - median);
  if (std::isnormal(deviation)) inverse_scale = static_cast<double>(finite.size()) / deviation;
}

std::vector<float> Axis::compute_coordinates(const std::vector<double>& values) const {
  constexpr double kMaxCoordinate = 100;
  std::vector<float> coordinates(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double scaled = (values[i] - median) * inverse_scale;
    if (!std::isnan(scaled))
      coordinates[i] = static_cast<float>(std::clamp(scaled, -kMaxCoordinate, kMaxCoordinate));
  }
  return coordinates;
}

NeighborSearch::NeighborSearch(const FeatureSample& sample, std::size_t table_row_count,
                               Executor& executor)
    : axes(select_axes(sample)) {
  constexpr std::size_t kMinSampleSize = 64, kMinProbeCount = 256, kExpectedMatchCount = 24;
  if (axes.size() < 2 || sample.size() < kMinSampleSize) return;
  for (const Axis& axis : axes) points.push_back(axis.compute_coordinates(axis.feature->values));
  probes = run_probes(
      std::max(kMinProbeCount, kExpectedMatchCount * table_row_count / sample.size()), executor);
}

std::vector<Probe> NeighborSearch::run_probes(std::size_t probe_count, Executor& executor) const {
  const std::size_t row_count = points[0].size();
  const std::size_t neighbor_count = std::min(kMaxNeighborCount, row_count / 16 * 4);
  std::vector<Probe> results(std::min(row_count, probe_count));
  parallel_for(executor, results.size(), [&](std::size_t i, std::size_t) {
    const auto row = static_cast<std::uint32_t>(i * row_count / results.size());
    results[i] = search_neighbors(axes, points, row, neighbor_count);
  });
  const auto is_density_undefined = [&](const Probe& probe) {
    return probe.neighbors.size() < neighbor_count ||
           probe.neighbors[neighbor_count / 4 - 1].first == 0;
  };
  results.erase(std::remove_if(results.begin(), results.end(), is_density_undefined),
                results.end());
  return results;
}

Points NeighborSearch::read_points(const Examples& examples, Executor& executor) const {
  Points all_points(axes.size());
  parallel_for(executor, axes.size(), [&](std::size_t i, std::size_t) {
    const ColumnView column = examples.table.features.column(axes[i].feature->column);
    all_points[i] =
        axes[i].compute_coordinates(read_comparable_values(column, examples.rows.as_row_list()));
  });
  return all_points;
}

}  // namespace hornbeam
