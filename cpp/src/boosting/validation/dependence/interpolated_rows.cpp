#include "boosting/validation/dependence/interpolated_rows.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace hornbeam {
namespace {

/// In two dimensions, too many triples are nearly collinear by chance.
constexpr std::size_t kTestedAxisCount = 3;

using Displacement = std::array<double, kTestedAxisCount>;

/// Returns the first axes that have non-integer values. Rounding to integers destroys collinearity.
std::vector<std::size_t> select_fractional_axes(const NeighborSearch& search) {
  const auto is_fractional = [](double value) { return value - std::floor(value) > 0; };
  std::vector<std::size_t> indices;
  for (std::size_t i = 0; i < search.axes.size() && indices.size() < kTestedAxisCount; ++i) {
    const std::vector<double>& values = search.axes[i].feature->values;
    if (std::any_of(values.begin(), values.end(), is_fractional)) indices.push_back(i);
  }
  return indices;
}

/// Returns whether one displacement is a multiple of the other. Ratios of small integers are
/// excluded, because rows on a grid have them by chance.
bool are_parallel(const Displacement& first, const Displacement& second) {
  constexpr double kTolerance = 1e-4;
  constexpr int kMaxDenominator = 16;
  const double ratio = first[0] / second[0];
  for (std::size_t axis = 1; axis < kTestedAxisCount; ++axis) {
    if (!(std::abs(first[axis] / second[axis] - ratio) <= kTolerance * std::abs(ratio)))
      return false;
  }
  const double fraction = std::min(std::abs(ratio), 1 / std::abs(ratio));
  for (int denominator = 1; denominator <= kMaxDenominator; ++denominator) {
    const double numerator = fraction * denominator;
    if (std::abs(numerator - std::round(numerator)) < kTolerance * denominator) return false;
  }
  return true;
}

bool has_parallel_pair(std::vector<Displacement> displacements) {
  // Parallel displacements have the same slope in the first two axes, so sorting makes them
  // adjacent.
  std::stable_sort(
      displacements.begin(), displacements.end(),
      [](const Displacement& a, const Displacement& b) { return a[1] / a[0] < b[1] / b[0]; });
  return std::adjacent_find(displacements.begin(), displacements.end(), are_parallel) !=
         displacements.end();
}

std::vector<bool> find_interpolated_classes(const Examples& examples, std::size_t class_count,
                                            const FeatureSample& sample,
                                            const NeighborSearch& search) {
  constexpr std::size_t kMinCollinearCount = 3;
  const std::vector<std::size_t> axes = select_fractional_axes(search);
  if (axes.size() < kTestedAxisCount) return {};
  const auto get_class = [&](std::uint32_t row) {
    return static_cast<std::size_t>(examples.target(sample.sample_indices[row]));
  };
  std::vector<std::size_t> probe_counts(class_count), collinear_counts(class_count);
  for (const Probe& probe : search.probes) {
    std::vector<Displacement> displacements;
    for (const auto& [distance, row] : probe.neighbors) {
      Displacement displacement;
      for (std::size_t i = 0; i < displacement.size(); ++i)
        displacement[i] = double{search.points[axes[i]][row]} - search.points[axes[i]][probe.row];
      if (get_class(row) == get_class(probe.row) &&
          std::count(displacement.begin(), displacement.end(), 0) == 0)
        displacements.push_back(displacement);
    }
    ++probe_counts[get_class(probe.row)];
    collinear_counts[get_class(probe.row)] += has_parallel_pair(std::move(displacements));
  }
  std::vector<bool> is_interpolated(class_count);
  std::size_t unaffected_probe_count = 0;
  for (std::size_t k = 0; k < class_count; ++k) {
    is_interpolated[k] = collinear_counts[k] >= std::max(kMinCollinearCount, probe_counts[k] / 50);
    if (collinear_counts[k] == 0) unaffected_probe_count += probe_counts[k];
  }
  // Oversampling does not affect the largest class, whereas linearly dependent features affect all
  // classes.
  if (2 * class_count * unaffected_probe_count < search.probes.size()) return {};
  return is_interpolated;
}

/// Clusters `rows` by k-means, and pairs each with the previous row of its cluster.
std::vector<RowPair> pair_within_clusters(const Points& points,
                                          const std::vector<std::uint32_t>& rows,
                                          Executor& executor) {
  constexpr int kIterationCount = 6;
  const std::size_t cluster_count = std::clamp<std::size_t>(rows.size() / 200, 32, 128);
  const std::size_t dimension = points.size();
  std::vector<std::uint64_t> clusters(rows.size());
  std::vector<double> centers(cluster_count * dimension);
  for (std::size_t i = 0; i < centers.size(); ++i)
    centers[i] = points[i % dimension][rows[i / dimension * rows.size() / cluster_count]];
  for (int iteration = 0; iteration < kIterationCount; ++iteration) {
    parallel_for_blocks(executor, rows.size(), 1024, [&](Range block, std::size_t) {
      std::vector<double> distances;
      for (std::size_t i = block.begin; i < block.end; ++i) {
        distances.assign(cluster_count, 0);
        for (std::size_t axis = 0; axis < dimension; ++axis) {
          for (std::size_t cluster = 0; cluster < cluster_count; ++cluster) {
            const double difference = points[axis][rows[i]] - centers[cluster * dimension + axis];
            distances[cluster] += difference * difference;
          }
        }
        clusters[i] = std::min_element(distances.begin(), distances.end()) - distances.begin();
      }
    });
    std::vector<double> sizes(cluster_count);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      double* center = &centers[clusters[i] * dimension];
      const double size = ++sizes[clusters[i]];
      for (std::size_t axis = 0; axis < dimension; ++axis)
        center[axis] += (points[axis][rows[i]] - center[axis]) / size;
    }
  }
  std::vector<RowPair> pairs = pair_equal_keys(clusters, rows.size());
  for (RowPair& pair : pairs) pair = {rows[pair.first], rows[pair.second]};
  return pairs;
}

}  // namespace

std::vector<RowPair> find_interpolated_rows(const Examples& examples, std::size_t class_count,
                                            const FeatureSample& sample,
                                            const NeighborSearch& search, Executor& executor) {
  const std::vector<bool> is_interpolated =
      find_interpolated_classes(examples, class_count, sample, search);
  if (std::count(is_interpolated.begin(), is_interpolated.end(), true) == 0) return {};
  std::vector<std::vector<std::uint32_t>> rows_by_class(class_count);
  for (std::uint32_t i = 0; i < examples.size(); ++i)
    rows_by_class[static_cast<std::size_t>(examples.target(i))].push_back(i);
  const Points points = search.read_points(examples, executor);
  std::vector<RowPair> pairs;
  for (std::size_t k = 0; k < class_count; ++k) {
    if (!is_interpolated[k]) continue;
    const std::vector<RowPair> class_pairs =
        pair_within_clusters(points, rows_by_class[k], executor);
    pairs.insert(pairs.end(), class_pairs.begin(), class_pairs.end());
  }
  return pairs;
}

}  // namespace hornbeam
