// The rows of a labeled table that a fit uses, which are those of positive weight. All later
// stages address them by *sample index*, the index among these rows, so an excluded row cannot
// affect the model.
#pragma once

#include <string_view>
#include <vector>

#include "collective/row_distribution.hpp"
#include "data/columns/read_column.hpp"
#include "hornbeam/training.hpp"

namespace hornbeam {

struct Examples {
  LabelledTable table;
  RowSet rows;
  std::vector<double> weights = {};  ///< By sample index. Empty if all are 1.
  /// By sample index, numbered in order of first occurrence. Empty if the rows have no groups.
  std::vector<std::uint32_t> groups = {};
  std::size_t n_groups = 0;
  RowDistribution distribution = {};

  std::size_t size() const { return rows.size(); }
  /// The number of examples on all workers.
  std::size_t global_size() const { return distribution.get_global_count(size()); }
  std::size_t n_targets() const { return table.targets.n_columns(); }
  double target(std::size_t sample_index, std::size_t target_index = 0) const {
    return read_number(table.targets.column(target_index), rows[sample_index]);
  }
  void read_targets(Range samples, std::size_t target_index, double* out) const {
    read_column(table.targets.column(target_index), rows.indices(), samples, out);
  }
  double weight(std::size_t sample_index) const {
    return weights.empty() ? 1 : weights[sample_index];
  }
  const double* weights_or_null() const { return weights.empty() ? nullptr : weights.data(); }
  double offset(std::size_t sample_index, std::size_t output) const {
    if (!table.offsets) return 0;
    return read_number(table.offsets->column(table.offsets->n_columns() > 1 ? output : 0),
                       rows[sample_index]);
  }
};

/// Validates the targets and weights, and selects the rows of positive weight. `class_counts` is
/// empty for regression. Error messages append `suffix` to the names X, y and sample_weight. If
/// `are_bounds`, the second target is an upper bound and may be infinite.
Examples make_examples(const LabelledTable& table, const std::vector<std::size_t>& class_counts,
                       std::string_view suffix, bool are_bounds = false);

/// `table` must have been validated by `make_examples`, and `rows` must ascend.
Examples select_examples(const LabelledTable& table, std::vector<std::uint32_t> rows);

double compute_mean_weight(const Examples& examples);

struct TargetSummary {
  std::vector<double> means;  ///< The weighted mean of the target, or of each class indicator.
  double scale = 1;           ///< A power of two near the range of the target.
};

/// `n_classes` is 0 for regression. Throws InvalidInput if squaring the range would underflow.
TargetSummary summarize_target(const Examples& examples, std::size_t n_classes,
                               std::size_t target_index = 0);

}  // namespace hornbeam
