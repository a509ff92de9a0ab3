#include "tree/categorical/shared_category_set.hpp"

#include <array>

#include "tree/histogram/histogram.hpp"

namespace hornbeam {
namespace {

/// The residual sums of one channel over all nodes, indexed by category.
using PooledSums = std::array<BinSums, kGroupBins>;

/// Returns each category's score on the first principal component of the channels. The power
/// iteration starts from the channel in which the categories differ most.
std::array<double, kGroupBins> compute_component_scores(
    const std::vector<PooledSums>& channels, const std::vector<std::uint32_t>& categories) {
  std::vector<double> channel_gains;
  for (const PooledSums& sums : channels) {
    double& gain = channel_gains.emplace_back();
    for (const std::uint32_t category : categories)
      gain += sums[category].gradient * sums[category].gradient / sums[category].hessian;
  }
  const auto best_channel =
      std::max_element(channel_gains.begin(), channel_gains.end()) - channel_gains.begin();
  std::vector<double> loadings(channels.size());
  loadings[static_cast<std::size_t>(best_channel)] = 1;

  std::array<double, kGroupBins> scores{};
  for (int remaining_iterations = channels.size() > 1 ? 3 : 0;; --remaining_iterations) {
    for (const std::uint32_t category : categories) {
      double gradient = 0, hessian = 0;
      for (std::size_t i = 0; i < channels.size(); ++i) {
        gradient += loadings[i] * channels[i][category].gradient;
        hessian += loadings[i] * loadings[i] * channels[i][category].hessian;
      }
      scores[category] = hessian > 0 ? gradient / hessian : 0;
    }
    if (remaining_iterations == 0) return scores;
    for (std::size_t i = 0; i < channels.size(); ++i) {
      double gradient = 0, hessian = 0;
      for (const std::uint32_t category : categories) {
        gradient += scores[category] * channels[i][category].gradient;
        hessian += scores[category] * scores[category] * channels[i][category].hessian;
      }
      loadings[i] = hessian > 0 ? gradient / hessian : 0;
    }
  }
}

}  // namespace

CategorySet find_best_shared_set(const NodeCategories* histograms, std::size_t n_nodes,
                                 std::size_t n_channels, SplitRules rules) {
  CategorySet set;
  std::vector<BinSums> totals(n_nodes * n_channels);
  std::vector<PooledSums> pooled(n_channels);
  for (std::size_t i = 0; i < totals.size(); ++i) {
    for (const auto& [category, sums] : histograms[i]) totals[i] += sums;
    const double mean = totals[i].gradient / totals[i].hessian;
    for (const auto& [category, sums] : histograms[i])
      pooled[i % n_channels][category] +=
          {sums.gradient - mean * sums.hessian, sums.hessian, sums.count};
    if (i % n_channels == 0) set.n_rows += totals[i].count;
  }
  for (std::uint32_t category = 0; category < kGroupBins; ++category) {
    if (pooled[0][category].count > 0) set.categories.push_back(category);
  }
  const auto scores = compute_component_scores(pooled, set.categories);
  std::stable_sort(set.categories.begin(), set.categories.end(),
                   [&](auto a, auto b) { return scores[a] < scores[b]; });
  for (const std::uint32_t category : set.categories)
    set.weights.push_back(pooled[0][category].hessian);

  const std::size_t n_categories = set.categories.size();
  std::vector<double> prefix_gains(n_categories);
  BinSums sums_by_category[kGroupBins];
  for (std::size_t i = 0; i < totals.size(); ++i) {
    for (const auto& [category, sums] : histograms[i]) sums_by_category[category] = sums;
    const SplitGain compute_gain(totals[i], rules);
    BinSums prefix;
    for (std::size_t j = 0; j < n_categories; ++j) {
      prefix += std::exchange(sums_by_category[set.categories[j]], {});
      prefix_gains[j] += compute_gain(prefix);
    }
  }
  const auto best_gain = std::max_element(prefix_gains.begin(), prefix_gains.end());
  if (*best_gain > 0) set.gain = *best_gain;
  set.n_left = static_cast<std::size_t>(best_gain - prefix_gains.begin()) + 1;
  return set;
}

}  // namespace hornbeam
