// The running means of ordered target encoding (Prokhorenkova et al., 2018). The training rows are
// put in a seeded random order, in which a row's index is its *position*. A row's encoded value is
// computed only from earlier rows, or from earlier groups if the rows have groups, so it does not
// leak the row's own target. An *entry* is a category of one column, or a pair of categories.
#pragma once

#include <utility>
#include <vector>

#include "data/feature_columns.hpp"
#include "model/conditions.hpp"
#include "util/key_index.hpp"

namespace hornbeam {

/// The default smoothing: a mean is shrunk as if it had this many extra rows at the global mean.
constexpr double kPriorRows = 5;
/// `select_column_pairs` reads only this many leading positions.
constexpr std::size_t kMaxPairSelectionRows = 1 << 17;

struct OrderedRows {
  std::vector<std::uint32_t> rows;  ///< By position: the row index in the feature table.
  std::vector<double> weights;      ///< By position, divided by their mean. Empty if all are 1.
  /// By position: whether a group starts there. A group's rows are adjacent. Empty without groups.
  std::vector<bool> starts_group = {};
  /// If true, counts are of groups instead of rows, so they do not reveal duplicated rows.
  bool counts_groups = false;
  double prior_rows = kPriorRows;

  bool is_group_start(std::size_t position) const {
    return starts_group.empty() || starts_group[position];
  }

  double weight(std::size_t position) const { return weights.empty() ? 1 : weights[position]; }
};

/// The entry of each of the first `row_count` positions, for one column or a pair of `columns`.
struct EntryIndex {
  std::vector<std::uint32_t> entry_indices;  ///< By position.
  std::vector<std::uint32_t> counts;         ///< By entry.
  KeyIndex<std::uint64_t> pairs;             ///< Numbered from 1, in order of first occurrence.

  EntryIndex(const FeatureColumns& features, const std::vector<std::uint32_t>& columns,
             const OrderedRows& order, std::size_t row_count)
      : entry_indices(row_count) {
    const std::uint32_t* first_column = features.categories(columns.front());
    const std::uint32_t* second_column = features.categories(columns.back());
    if (columns.size() == 1) {
      for (std::size_t i = 0; i < row_count; ++i) entry_indices[i] = first_column[order.rows[i]];
    } else {
      std::vector<std::uint64_t> keys(row_count);
      for (std::size_t i = 0; i < row_count; ++i)
        keys[i] = pack_category_pair(first_column[order.rows[i]], second_column[order.rows[i]]);
      pairs.insert(keys.data(), row_count, entry_indices.data());
    }
    const std::size_t max_entry =
        row_count == 0 ? 0 : *std::max_element(entry_indices.begin(), entry_indices.end());
    counts.resize(max_entry + 1);
    if (order.counts_groups) {
      counts = count_groups(order);
    } else {
      for (const std::uint32_t entry : entry_indices) ++counts[entry];
    }
  }

  /// Returns the number of groups in which each entry occurs.
  std::vector<std::uint32_t> count_groups(const OrderedRows& order) const {
    std::vector<std::uint32_t> group_counts(counts.size());
    std::vector<std::uint32_t> last_groups(counts.size());
    std::uint32_t group = 0;
    for (std::size_t i = 0; i < entry_indices.size(); ++i) {
      const std::uint32_t entry = entry_indices[i];
      group += order.is_group_start(i);
      group_counts[entry] += std::exchange(last_groups[entry], group) != group;
    }
    return group_counts;
  }
};

struct RunningMean {
  double sum = 0;
  double weight = kPriorRows;

  float value() const { return static_cast<float>(sum / weight); }
};

/// Adds `centered_targets` to the `means` of their entries, in order. For each position it calls
/// `visit(position, mean)` with its entry's mean before the row, or the row's group, is added.
template <class Visit>
void update_running_means(const EntryIndex& entries, const OrderedRows& order,
                          const std::vector<float>& centered_targets, RunningMean* means,
                          const Visit& visit) {
  const std::size_t row_count = entries.entry_indices.size();
  for (std::size_t begin = 0, end = 0; begin < row_count; begin = end) {
    do {
      visit(end, means[entries.entry_indices[end]].value());
    } while (++end < row_count && !order.is_group_start(end));
    for (std::size_t i = begin; i < end; ++i) {
      RunningMean& mean = means[entries.entry_indices[i]];
      mean.sum += order.weight(i) * centered_targets[i];
      mean.weight += order.weight(i);
    }
  }
}

/// Like `update_running_means`, starting from the prior.
template <class Visit>
void compute_running_means(const EntryIndex& entries, const OrderedRows& order,
                           const std::vector<float>& centered_targets, const Visit& visit) {
  std::vector<RunningMean> means(entries.counts.size(), {0, order.prior_rows});
  update_running_means(entries, order, centered_targets, means.data(), visit);
}

}  // namespace hornbeam
