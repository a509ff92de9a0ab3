#include "boosting/validation/dependence/near_duplicates.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "util/portable_math.hpp"
#include "util/random.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMinMatchCount = 6;
constexpr double kFalseDiscoveryRate = 0.25;

/// A match is a probe whose nearest neighbor is within the radius. Returns the largest radius at
/// which chance explains at most `kFalseDiscoveryRate` of the matches. The number of independent
/// rows within a radius r is proportional to r^d, where the intrinsic dimension d is estimated from
/// the outer neighbors. `max_match_count` limits the radius, so that false matches remain rare at
/// the density of the full table.
std::optional<double> estimate_radius(const std::vector<Probe>& probes, double max_match_count) {
  const std::size_t neighbor_count = probes[0].neighbors.size();
  std::vector<float> nearest_distances;
  double log_ratio_sum = 0;
  for (const Probe& probe : probes) {
    nearest_distances.push_back(probe.neighbors[0].first);
    log_ratio_sum += portable_log(double{probe.neighbors.back().first} /
                                  probe.neighbors[neighbor_count / 4 - 1].first);
  }
  const double dimension = std::min(
      portable_log(4.0) * static_cast<double>(probes.size()) / log_ratio_sum, 1.0 * kMaxDimensions);
  double density = 0;
  for (const Probe& probe : probes) {
    density += static_cast<double>(neighbor_count) *
               portable_exp(-dimension * portable_log(double{probe.neighbors.back().first}));
  }
  std::sort(nearest_distances.begin(), nearest_distances.end());
  for (std::size_t match_count = probes.size(); match_count >= kMinMatchCount; --match_count) {
    const double false_match_count =
        kFalseDiscoveryRate * std::min(static_cast<double>(match_count), max_match_count);
    const double radius = portable_exp(portable_log(false_match_count / density) / dimension);
    if (nearest_distances[match_count - 1] <= radius) return radius;
  }
  return {};
}

/// Returns whether targets agree significantly better within `radius` than just beyond it. A smooth
/// target is similar in all nearby rows, but only copies also have the same noise.
bool has_shared_noise(const std::vector<Probe>& probes, double radius,
                      const std::vector<Axis>& axes, const FeatureSample& sample,
                      const TargetAgreement& agreement, double min_z_score) {
  std::vector<RowPair> inner_pairs, outer_pairs;
  std::size_t partly_equal_count = 0;
  for (const Probe& probe : probes) {
    const auto make_pair = [&](const auto& neighbor) {
      return RowPair(sample.sample_indices[probe.row], sample.sample_indices[neighbor.second]);
    };
    const auto is_outside = [&](const auto& neighbor) { return neighbor.first > radius; };
    const auto first_outer =
        std::find_if(probe.neighbors.begin(), probe.neighbors.end(), is_outside);
    if (first_outer == probe.neighbors.begin() || first_outer == probe.neighbors.end()) continue;
    inner_pairs.push_back(make_pair(probe.neighbors[0]));
    outer_pairs.push_back(make_pair(*first_outer));
    const auto is_equal = [&](const Axis& axis) {
      return axis.feature->codes[probe.row] == axis.feature->codes[probe.neighbors[0].second];
    };
    partly_equal_count += std::any_of(axes.begin(), axes.end(), is_equal);
  }
  // Rows that are equal in some features may be close because they belong to the same entity. They
  // are copies only if their targets are equal too.
  if (2 * partly_equal_count > inner_pairs.size() &&
      agreement.compute_equality(inner_pairs) < kMinEquality)
    return false;
  const double inner_noise = 1 - agreement.compute_correlation(inner_pairs);
  const double outer_noise = 1 - agreement.compute_correlation(outer_pairs);
  return inner_noise < 0.4 * outer_noise &&
         outer_noise - inner_noise >= min_z_score * agreement.compute_standard_error(inner_pairs);
}

/// Builds one random projection tree, and pairs the rows of each leaf that are within `radius`.
std::vector<RowPair> pair_rows_in_tree(const Points& points, double radius, RandomKey key) {
  constexpr std::size_t kMaxLeafSize = 32;
  const std::size_t row_count = points[0].size();
  std::vector<std::uint32_t> order(row_count);
  std::iota(order.begin(), order.end(), 0);
  std::vector<float> projections;
  std::size_t node_count = 1;
  for (; node_count * kMaxLeafSize < row_count; node_count *= 2) {
    projections.assign(row_count, 0);
    for (std::size_t axis = 0; axis < points.size(); ++axis) {
      const auto weight = static_cast<float>(key[node_count][axis].draw_uniform() - 0.5);
      for (std::size_t i = 0; i < row_count; ++i) projections[i] += weight * points[axis][i];
    }
    for (std::size_t node = 0; node < node_count; ++node) {
      const Range left = get_subrange(row_count, 2 * node_count, 2 * node);
      const Range right = get_subrange(row_count, 2 * node_count, 2 * node + 1);
      std::nth_element(order.begin() + left.begin, order.begin() + left.end,
                       order.begin() + right.end, [&](std::uint32_t a, std::uint32_t b) {
                         return std::pair(projections[a], a) < std::pair(projections[b], b);
                       });
    }
  }
  const auto is_near = [&](std::uint32_t first, std::uint32_t second) {
    float distance = 0;
    for (std::size_t axis = 0; axis < points.size() && distance <= radius; ++axis)
      distance += std::abs(points[axis][first] - points[axis][second]);
    return distance <= radius;
  };
  std::vector<RowPair> pairs;
  for (std::size_t node = 0; node < node_count; ++node) {
    const Range leaf = get_subrange(row_count, node_count, node);
    const auto begin = order.begin() + leaf.begin;
    const auto end = order.begin() + leaf.end;
    std::sort(begin, end);
    for (auto row = begin; row != end; ++row) {
      const auto neighbor =
          std::find_if(begin, row, [&](auto other) { return is_near(other, *row); });
      if (neighbor != row) pairs.emplace_back(*neighbor, *row);
    }
  }
  return pairs;
}

std::vector<RowPair> pair_near_rows(const Points& points, double radius, Executor& executor) {
  constexpr std::size_t kTreeCount = 8;
  std::vector<std::vector<RowPair>> pairs_by_tree(kTreeCount);
  parallel_for(executor, kTreeCount, [&](std::size_t tree, std::size_t) {
    pairs_by_tree[tree] = pair_rows_in_tree(points, radius, RandomKey(tree));
  });
  std::vector<RowPair> pairs;
  for (const std::vector<RowPair>& tree_pairs : pairs_by_tree)
    pairs.insert(pairs.end(), tree_pairs.begin(), tree_pairs.end());
  return pairs;
}

}  // namespace

std::vector<RowPair> find_near_duplicates(const Examples& examples, const FeatureSample& sample,
                                          const NeighborSearch& search,
                                          const TargetAgreement& agreement, Executor& executor) {
  // A probe's copy is in the sample with this probability.
  const double sampled_fraction =
      static_cast<double>(sample.size()) / static_cast<double>(examples.size());
  const auto find_radius = [&](const std::vector<Probe>& probes, double min_z_score) {
    const double max_match_count = static_cast<double>(probes.size()) * sampled_fraction;
    std::optional<double> radius;
    if (!probes.empty()) radius = estimate_radius(probes, max_match_count);
    if (radius && !has_shared_noise(probes, *radius, search.axes, sample, agreement, min_z_score))
      radius.reset();
    return radius;
  };
  // A fast test on a few probes rejects most tables. The others must pass a stricter test on more
  // probes.
  if (!find_radius(search.probes, 1.5)) return {};
  const std::optional<double> radius =
      find_radius(search.run_probes(8 * search.probes.size(), executor), 3);
  if (!radius) return {};
  return pair_near_rows(search.read_points(examples, executor), *radius, executor);
}

}  // namespace hornbeam
