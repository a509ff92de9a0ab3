#include "tree/categorical/category_set_splitter.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace hornbeam {

std::vector<CategoryGroup> make_category_groups(const CategorySet& set) {
  std::vector<CategoryGroup> groups(2);
  groups[0].categories.reserve(set.n_left);
  groups[1].categories.reserve(set.categories.size() - set.n_left);
  for (std::size_t i = 0; i < set.categories.size(); ++i) {
    CategoryGroup& group = groups[i >= set.n_left];
    group.categories.push_back(set.categories[i]);
    if (set.categories[i] != kMissingBin) group.present_weight += set.weights[i];
  }
  return groups;
}

Split make_multiway_split(std::uint32_t column, const std::vector<CategoryGroup>& groups,
                          double gain) {
  Split split;
  split.gain = gain;
  split.condition.column = column;
  CategoricalSplit payload{column, static_cast<std::uint8_t>(groups.size()), 0, {}, {}};
  std::vector<std::uint64_t> entries;  // Each is a category above an 8-bit branch, for sorting.
  for (std::uint8_t branch = 0; branch < groups.size(); ++branch) {
    if (groups[branch].present_weight > groups[payload.default_branch].present_weight)
      payload.default_branch = branch;
    for (const std::uint64_t category : groups[branch].categories) {
      entries.push_back(category << 8 | branch);
      if (category == kMissingBin)
        split.condition.missing = branch == 0 ? MissingSide::kLeft : MissingSide::kRight;
    }
  }
  std::sort(entries.begin(), entries.end());
  payload.categories.assign(entries.size(), 0);
  payload.branches.assign(entries.size(), 0);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    payload.categories[i] = static_cast<std::uint32_t>(entries[i] >> 8);
    payload.branches[i] = static_cast<std::uint8_t>(entries[i]);
  }
  split.payload = std::make_shared<const SplitPayload>(std::move(payload));
  return split;
}

Split make_set_split(std::uint32_t column, const CategorySet& set) {
  return set ? make_multiway_split(column, make_category_groups(set), set.gain) : Split();
}

void CategorySetSplitter::accumulate_categories(const RowContributions<double>& rows,
                                                const BinView& categories,
                                                const std::uint32_t* sample_indices) {
  const std::size_t n_rows = rows.n_rows;
  if (stats_indices_.size() < categories.n_bins) {
    stats_indices_.resize(categories.n_bins);
    accumulators_.resize(categories.n_bins);
  }
  row_categories_.resize(n_rows);
  node_categories_.resize(n_rows);
  std::uint32_t* __restrict row_categories = row_categories_.data();
  std::uint32_t* __restrict node_categories = node_categories_.data();
  Accumulator* __restrict accumulators = accumulators_.data();
  const BinView view = categories;
  for (std::size_t i = 0; i < n_rows; ++i) row_categories[i] = view[sample_indices[i]];
  std::size_t n_categories = 0;
  for (std::size_t i = 0; i < n_rows; ++i) {
    Accumulator& accumulator = accumulators[row_categories[i]];
    node_categories[n_categories] = row_categories[i];
    n_categories += accumulator.count++ == 0;
    accumulator.weight += rows.weights[i];
    accumulator.sum += rows.contributions[i];
  }
  stats_.resize(n_categories);
  for (std::uint32_t i = 0; i < n_categories; ++i) {
    const auto [weight, sum, count] = std::exchange(accumulators[node_categories[i]], {});
    stats_[i] = {node_categories[i], weight, sum, static_cast<double>(count), 0};
    stats_indices_[node_categories[i]] = i;
  }
}

/// Creates one entry for each pair of category and statistic, or one for each contribution of a row
/// if those are fewer.
void CategorySetSplitter::build_matrix(const RowContributions<double>& rows) {
  const std::size_t n_rows = rows.n_rows;
  const bool is_dense = stats_.size() * rows.n_sums <= n_rows * rows.n_contributions;
  matrix_.clear();
  for (std::uint32_t statistic = 1; is_dense && statistic <= rows.n_sums; ++statistic) {
    for (std::uint32_t i = 0; i < stats_.size(); ++i) matrix_.push_back({i, statistic, 0});
  }
  for (std::size_t offset = 0; offset < n_rows * rows.n_contributions; offset += n_rows) {
    for (std::size_t i = 0; i < n_rows; ++i) {
      const MatrixEntry entry{stats_indices_[row_categories_[i]],
                              rows.statistic_indices[offset + i], rows.contributions[offset + i]};
      if (is_dense) {
        matrix_[(entry.statistic - 1) * stats_.size() + entry.stats_index].value += entry.value;
      } else {
        matrix_.push_back(entry);
      }
    }
  }
}

/// With several target statistics, the sort key is the score on their first principal component
/// (Coppersmith, Hong and Hosking, 1999), which is found by power iteration.
void CategorySetSplitter::set_keys_to_component_scores(const RowContributions<double>& rows,
                                                       RandomKey key) {
  const int n_iterations = stats_.size() == 2 ? 1 : rows.n_rows < 256 ? 4 : 12;
  build_matrix(rows);
  loadings_.resize(1 + rows.n_sums);
  for (std::size_t i = 1; i <= rows.n_sums; ++i) loadings_[i] = key[i].draw_uniform() - 0.5;
  for (int iteration = 1;; ++iteration) {
    double node_sum = 0;
    for (std::size_t i = 1; i <= rows.n_sums; ++i) node_sum += loadings_[i] * rows.totals[i];
    for (CategoryStats& stats : stats_) stats.sum = 0;
    for (const MatrixEntry& entry : matrix_)
      stats_[entry.stats_index].sum += loadings_[entry.statistic] * entry.value;
    for (CategoryStats& stats : stats_)
      stats.sort_key = stats.sum / stats.weight - node_sum / rows.totals[0];
    if (iteration == n_iterations) return;
    std::fill(loadings_.begin(), loadings_.end(), 0);
    for (const MatrixEntry& entry : matrix_)
      loadings_[entry.statistic] += stats_[entry.stats_index].sort_key * entry.value;
    double max_magnitude = std::numeric_limits<double>::min();
    for (const double loading : loadings_)
      max_magnitude = std::max(max_magnitude, std::abs(loading));
    for (double& loading : loadings_) loading /= max_magnitude;
  }
}

void CategorySetSplitter::set_keys_to_means() {
  for (CategoryStats& stats : stats_) stats.sort_key = stats.sum / stats.weight;
}

void CategorySetSplitter::sort_categories() {
  std::sort(stats_.begin(), stats_.end(), [](const CategoryStats& a, const CategoryStats& b) {
    return a.sort_key != b.sort_key ? a.sort_key < b.sort_key : a.category < b.category;
  });
}

/// Sorts the categories by their means, and scans them as the bins of a histogram whose missing bin
/// is empty.
SplitCandidate CategorySetSplitter::scan_by_mean(const RowContributions<double>& rows,
                                                 OrderedScan& scan) {
  set_keys_to_means();
  sort_categories();
  const std::size_t stride = rows.n_statistics();
  sorted_histogram_.assign((1 + stats_.size()) * stride + 1, 0);
  double* bin = sorted_histogram_.data();
  for (const CategoryStats& stats : stats_) {
    bin += stride;
    bin[0] = stats.weight;
    bin[1] = stats.sum;
    bin[2] = stats.count;  // If `stride` is 2, this is overwritten or is in the padding element.
  }
  return scan.find_best_split(rows, sorted_histogram_.data(), 1 + stats_.size());
}

const CategorySet& CategorySetSplitter::make_result(const SplitCandidate& candidate) {
  result_.gain = candidate.gain;
  result_.n_left = candidate.condition.last_left_bin;
  result_.categories.clear();
  result_.weights.clear();
  result_.n_rows = 0;
  for (const CategoryStats& stats : stats_) {
    result_.categories.push_back(stats.category);
    result_.weights.push_back(stats.weight);
    result_.n_rows += stats.count;
  }
  return result_;
}

const CategorySet& CategorySetSplitter::find_best_set(ThresholdFinder& finder,
                                                      const BinView& categories, RandomKey key) {
  const RowContributions<double>& rows = finder.node().get_50_bit();
  accumulate_categories(rows, categories, finder.node().sample_indices());
  if (stats_.size() < 2) return make_result({});
  if (finder.options().is_random) {
    for (CategoryStats& stats : stats_) stats.sort_key = key[0][stats.category].draw_uniform();
  } else if (rows.n_sums > 1) {
    set_keys_to_component_scores(rows, key[0]);
  } else if (finder.is_absolute_error()) {
    set_keys_to_means();
  } else {
    return make_result(scan_by_mean(rows, finder.ordered_scan()));
  }

  // Replaces each row's category with its 1-based sort position, and searches that as a numeric
  // column.
  sort_categories();
  for (std::uint32_t i = 0; i < stats_.size(); ++i) stats_indices_[stats_[i].category] = 1 + i;
  for (std::uint32_t& category : row_categories_) category = stats_indices_[category];
  const auto view = BinView::from_32_bit_bins(row_categories_.data(),
                                              static_cast<std::uint32_t>(1 + stats_.size()));
  const std::uint32_t column = 0;
  return make_result(finder.find_best_split({&view, &column, 1, nullptr, key[1]}));
}

const CategorySet& CategorySetSplitter::find_best_set(const BinSums* histogram,
                                                      std::size_t n_categories, SplitRules rules,
                                                      OrderedScan& scan) {
  BinSums total;
  stats_.clear();
  for (std::uint32_t category = 0; category < n_categories; ++category) {
    const BinSums& sums = histogram[category];
    if (sums.count == 0) continue;
    stats_.push_back({category, sums.hessian, sums.gradient, sums.count, 0});
    total += sums;
  }
  double totals[] = {total.hessian, total.gradient, total.count};
  RowContributions<double> rows;
  rows.totals = totals;
  rows.rules = rules;
  return make_result(stats_.size() < 2 ? SplitCandidate() : scan_by_mean(rows, scan));
}

}  // namespace hornbeam
