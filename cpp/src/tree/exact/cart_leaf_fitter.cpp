#include "tree/exact/cart_leaf_fitter.hpp"

#include <algorithm>

namespace hornbeam {
namespace {

/// A leaf's targets are sampled down to this many. Over a forest that is plenty for any quantile.
constexpr double kMostSamples = 8;
constexpr std::size_t kRowsPerNeighborSample = 4;

/// Halfway between two values where they divide the weight exactly, as for a plain median.
double weighted_median(const SplitTargets& objective, RowSpan rows, std::size_t target) {
  std::vector<std::pair<double, double>> items;
  for (const std::uint32_t rank : rows) {
    items.emplace_back(objective.get_record(rank)[1 + target], objective.get_record(rank)[0]);
  }
  std::sort(items.begin(), items.end());
  double weight = 0, below = 0;
  for (const auto& item : items) weight += item.second;
  const double slack = weight * 1e-12;
  std::size_t i = 0;
  while ((below += items[i].second) < weight / 2 - slack) ++i;
  return below > weight / 2 + slack ? items[i].first : items[i].first / 2 + items[i + 1].first / 2;
}

}  // namespace

double compute_leaf_value(const SplitTargets& objective, RowSpan rows, std::size_t target) {
  // Measured from one of the targets, a large offset costs no digits and a constant stays exact.
  const double origin = objective.get_record(*rows.begin())[1 + target];
  if (rows.size == 1) return origin;
  if (objective.criterion == Criterion::kAbsoluteError)
    return weighted_median(objective, rows, target);
  double weight = 0, sum = 0;
  for (const std::uint32_t rank : rows) {
    const double* record = objective.get_record(rank);
    weight += record[0];
    sum += record[0] * (record[1 + target] - origin);
  }
  return origin + sum / weight;
}

CartLeafFitter::CartLeafFitter(const SplitTargets& objective, Tree& tree, bool keeps_samples)
    : targets_(objective),
      tree_(tree),
      should_store_samples_(keeps_samples),
      pure_value_rows_(objective.n_classes) {
  tree.n_outputs =
      static_cast<std::uint32_t>(objective.n_classes ? objective.n_classes : objective.n_targets);
  if (objective.n_classes == 0) tree.leaf_values.reserve(tree.n_leaves() * tree.n_outputs);
  if (keeps_samples) tree.leaf_sample_ends.reserve(tree.n_leaves());
}

bool CartLeafFitter::is_pure(RowSpan rows) const {
  const double* first = targets_.get_record(*rows.begin()) + 1;
  return std::all_of(rows.begin() + 1, rows.end(), [&](std::uint32_t rank) {
    return std::equal(first, first + targets_.n_targets, targets_.get_record(rank) + 1);
  });
}

double* CartLeafFitter::append_value_row(Node& leaf) {
  leaf.operand = n_value_rows_++;
  for (std::size_t k = 0; k < tree_.n_outputs; ++k) tree_.leaf_values.push_back(0);
  return &tree_.leaf_values[tree_.leaf_values.size() - tree_.n_outputs];
}

void CartLeafFitter::fit_leaf(Node& leaf, RowSpan rows, RowSpan neighborhood, LeafBounds bounds,
                              RandomKey key) {
  double weight = 0;
  for (const std::uint32_t rank : rows) weight += *targets_.get_record(rank);
  leaf.cover = weight;
  if (targets_.n_classes) return fit_class_probabilities(leaf, rows, bounds);
  double* values = append_value_row(leaf);
  for (std::size_t t = 0; t < targets_.n_targets; ++t) {
    values[t] = std::clamp(compute_leaf_value(targets_, rows, t), bounds.low, bounds.high);
  }
  if (!should_store_samples_) return;
  if (neighborhood.size > rows.size) {
    for (std::size_t i = 0; i < ceil_divide(rows.size, kRowsPerNeighborSample); ++i)
      add_neighbor_sample(rows, neighborhood, key[i]);
  } else if (!is_pure(rows)) {
    add_samples(rows, weight, key);
  }
  tree_.leaf_sample_ends.push_back(
      static_cast<std::uint32_t>(tree_.leaf_samples.size() / tree_.n_outputs));
}

void CartLeafFitter::fit_class_probabilities(Node& leaf, RowSpan rows, LeafBounds bounds) {
  const bool is_bounded = bounds.low > 0 || bounds.high < 1;
  if (targets_.n_targets == 1 && !is_bounded && is_pure(rows)) {
    const auto label = static_cast<std::size_t>(targets_.get_record(*rows.begin())[1]);
    if (pure_value_rows_[label] == 0) {
      append_value_row(leaf)[label] = 1;
      pure_value_rows_[label] = n_value_rows_;
    }
    leaf.operand = pure_value_rows_[label] - 1;
    return;
  }
  double* shares = append_value_row(leaf);
  for (const std::uint32_t rank : rows) {
    const double* record = targets_.get_record(rank);
    for (std::size_t t = 1; t <= targets_.n_targets; ++t)
      shares[static_cast<std::size_t>(record[t])] += record[0];
  }
  for (std::size_t k = 0; k < targets_.n_classes; ++k) shares[k] /= leaf.cover;
  if (!is_bounded) return;
  shares[1] = std::clamp(shares[1], bounds.low, bounds.high);
  shares[0] = 1 - shares[1];
}

/// Adds the targets of one row near the leaf. The rows are in the order of their leaves, so near
/// positions have similar features. Weights decide among a few uniformly drawn rows.
void CartLeafFitter::add_neighbor_sample(RowSpan rows, RowSpan neighborhood, RandomKey key) {
  constexpr std::size_t kDrawCount = 4;
  constexpr auto kMaxDistance = static_cast<std::ptrdiff_t>(kNeighborCount);
  const std::uint32_t* first =
      rows.begin() - std::min(rows.begin() - neighborhood.begin(), kMaxDistance);
  const std::uint32_t* last = rows.end() + std::min(neighborhood.end() - rows.end(), kMaxDistance);
  const double* chosen = nullptr;
  double total_weight = 0;
  for (std::size_t i = 0; i < kDrawCount; ++i) {
    const double* record =
        targets_.get_record(first[key[2 * i].draw_below(static_cast<std::uint64_t>(last - first))]);
    total_weight += record[0];
    if (key[2 * i + 1].draw_uniform() * total_weight <= record[0]) chosen = record;
  }
  tree_.leaf_samples.insert(tree_.leaf_samples.end(), chosen + 1, chosen + 1 + targets_.n_targets);
}

/// One draw from each equal stretch of the rows' weight, so a few whole weights are kept exactly.
void CartLeafFitter::add_samples(RowSpan rows, double weight, RandomKey key) {
  const double n = weight < kMostSamples && weight > 1 && weight == static_cast<int>(weight)
                       ? weight
                       : kMostSamples;
  const std::uint32_t* row = rows.begin();
  double passed = *targets_.get_record(*row);
  for (int i = 0; i < n; ++i) {
    const double point = (i + key[i].draw_uniform()) * (weight / n);
    while (passed <= point && row + 1 != rows.end()) passed += *targets_.get_record(*++row);
    const double* targets = targets_.get_record(*row) + 1;
    tree_.leaf_samples.insert(tree_.leaf_samples.end(), targets, targets + targets_.n_targets);
  }
}

}  // namespace hornbeam
