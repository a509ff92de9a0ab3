#include "boosting/validation/dependence/row_links.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "features/schema/vocabularies.hpp"
#include "util/random.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMaxComparedTargets = 8;
constexpr std::size_t kMaxComparedPairs = 1 << 15;

}  // namespace

std::vector<RowPair> pair_equal_keys(const std::vector<std::uint64_t>& keys,
                                     std::size_t max_group_size) {
  constexpr std::uint32_t kNoRow = UINT32_MAX;
  KeyCounts<std::uint64_t> distinct;
  std::vector<std::uint32_t> codes(keys.size());
  distinct.add_keys(keys.data(), keys.size(), codes.data());
  std::vector<std::uint32_t> previous_rows(distinct.counts.size(), kNoRow);
  std::vector<RowPair> pairs;
  for (std::uint32_t row = 0; row < codes.size(); ++row) {
    const std::uint32_t previous = std::exchange(previous_rows[codes[row]], row);
    if (previous != kNoRow && distinct.counts[codes[row]] <= max_group_size)
      pairs.emplace_back(previous, row);
  }
  return pairs;
}

TargetAgreement::TargetAgreement(const Examples& examples, bool has_classes)
    : examples_(examples),
      has_classes_(has_classes),
      scales_(std::min(examples.n_targets(), kMaxComparedTargets)) {
  std::vector<RowPair> pairs(std::min(4 * examples.size(), kMaxComparedPairs));
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const RandomKey key = RandomKey()[i];
    pairs[i] = RowPair(key[0].draw_below(examples.size()), key[1].draw_below(examples.size()));
  }
  for (std::size_t target = 0; target < scales_.size(); ++target) {
    for (const auto& [first, second] : pairs) {
      const double difference = examples.target(first, target) - examples.target(second, target);
      // The upper bound of a censored time is infinite.
      if (std::isfinite(difference))
        scales_[target] += std::abs(difference) / static_cast<double>(pairs.size());
    }
  }
  random_pairs_ = compute_mean_distance(pairs);
}

TargetAgreement::Distance TargetAgreement::compute_mean_distance(
    const std::vector<RowPair>& pairs) const {
  constexpr double kMaxScaledDifference = 3;
  const std::size_t pair_count = std::min(pairs.size(), kMaxComparedPairs);
  const double weight = 1 / static_cast<double>(pair_count * scales_.size());
  Distance mean;
  for (std::size_t i = 0; i < pair_count; ++i) {
    const auto [first, second] = pairs[i * pairs.size() / pair_count];
    for (std::size_t target = 0; target < scales_.size(); ++target) {
      const double left = examples_.target(first, target);
      const double right = examples_.target(second, target);
      if (left == right) continue;
      const double difference =
          has_classes_ ? 1
                       : std::min(std::abs(left - right) / scales_[target], kMaxScaledDifference);
      mean.mismatch_rate += weight;
      mean.squared_difference += weight * difference * difference;
    }
  }
  return mean;
}

double TargetAgreement::compute_equality(const std::vector<RowPair>& pairs) const {
  if (pairs.empty() || random_pairs_.mismatch_rate == 0) return 0;
  return 1 - compute_mean_distance(pairs).mismatch_rate / random_pairs_.mismatch_rate;
}

double TargetAgreement::compute_correlation(const std::vector<RowPair>& pairs) const {
  if (pairs.empty() || random_pairs_.mismatch_rate == 0) return 0;
  return 1 - compute_mean_distance(pairs).squared_difference / random_pairs_.squared_difference;
}

double TargetAgreement::compute_standard_error(const std::vector<RowPair>& pairs) const {
  return 1 / std::sqrt(compute_effective_count(pairs.size()) + 1);
}

RowGroups::RowGroups(std::size_t row_count)
    : parents_(row_count), sizes_(row_count, 1), group_count_(row_count) {
  std::iota(parents_.begin(), parents_.end(), 0);
}

void RowGroups::link_pairs(const std::vector<RowPair>& pairs, std::size_t max_group_size) {
  for (const auto& [first, second] : pairs) {
    const auto [root, child] = std::minmax({find_root(first), find_root(second)});
    if (root == child || std::size_t{sizes_[root]} + sizes_[child] > max_group_size) continue;
    parents_[child] = root;
    sizes_[root] += sizes_[child];
    --group_count_;
  }
}

std::vector<std::uint32_t> RowGroups::choose_representatives() {
  const RandomKey key(1);
  std::vector<std::uint32_t> root_representatives(parents_.size());
  std::vector<std::uint32_t> representatives(parents_.size());
  for (std::uint32_t row = 0; row < parents_.size(); ++row) {
    // A root is the lowest index of its group, so it is visited first.
    const std::uint32_t root = find_root(row);
    if (root == row || key[row].bits() < key[root_representatives[root]].bits())
      root_representatives[root] = row;
  }
  for (std::uint32_t row = 0; row < parents_.size(); ++row)
    representatives[row] = root_representatives[find_root(row)];
  return representatives;
}

std::uint32_t RowGroups::find_root(std::uint32_t index) {
  while (parents_[index] != index) {
    parents_[index] = parents_[parents_[index]];
    index = parents_[index];
  }
  return index;
}

}  // namespace hornbeam
