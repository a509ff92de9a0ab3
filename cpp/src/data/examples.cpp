#include "data/examples.hpp"

#include <algorithm>
#include <cmath>

#include "util/check.hpp"
#include "util/key_index.hpp"

namespace hornbeam {
namespace {

/// Products of these limits, summed over all rows, do not overflow a double.
constexpr double kMaxTarget = 1e100;
constexpr double kMaxWeight = 1e50;

void index_groups(Examples& examples) {
  if (!examples.table.groups) return;
  require(is_numeric_array(examples.table.groups->type), "groups must be an array of numbers");
  std::vector<double> ids(examples.size());
  read_column(*examples.table.groups, examples.rows.indices(), {0, ids.size()}, ids.data());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    require(std::abs(ids[i]) < 0x1p53, "groups has ", ids[i], " at row ", examples.rows[i],
            ", but must be within 2^53 of 0");
  }
  KeyIndex<double> distinct_ids;
  examples.groups.resize(ids.size());
  distinct_ids.insert(ids.data(), ids.size(), examples.groups.data());
  for (std::uint32_t& group : examples.groups) --group;  // KeyIndex counts from 1
  examples.n_groups = distinct_ids.keys().size();
}

void check_target(double target, std::size_t n_classes, std::size_t row, std::string_view suffix) {
  require(!std::isnan(target), "y", suffix, " contains NaN, at row ", row,
          "; drop or impute that row");
  require(!std::isinf(target), "y", suffix, " contains infinity, at row ", row,
          "; drop that row or clip the target");
  if (n_classes == 0) {
    require(std::abs(target) <= kMaxTarget, "y", suffix, " is ", target, " at row ", row,
            ", beyond the limit of ", kMaxTarget, "; rescale it");
  } else {
    require(target >= 0 && target < static_cast<double>(n_classes) &&
                target == static_cast<std::int32_t>(target),
            "y", suffix, " is ", target, " at row ", row, "; expected a class index below ",
            n_classes);
  }
}

void set_distribution(Examples& examples) {
  const Shard* shard = examples.table.shard;
  if (!shard) return;
  require(!examples.table.groups, "groups cannot be distributed; omit it or fit on one machine");
  std::vector<Shard::Partition> partitions = shard->partitions;
  std::size_t sample_index = 0;
  std::size_t end_row = 0;
  for (Shard::Partition& partition : partitions) {
    const std::size_t first_sample = sample_index;
    end_row += partition.n_rows;
    while (sample_index < examples.size() && examples.rows[sample_index] < end_row) ++sample_index;
    partition.n_rows = sample_index - first_sample;
  }
  require(end_row == examples.table.features.n_rows(), "the partitions of the shard have ", end_row,
          " rows in total, but its table has ", examples.table.features.n_rows());
  examples.distribution = RowDistribution(shard->cluster, partitions);
  require(examples.global_size() <= kMaxRows, "X has ", examples.global_size(),
          " rows; the limit is ", kMaxRows);
}

}  // namespace

Examples select_examples(const LabelledTable& table, std::vector<std::uint32_t> rows) {
  const bool has_all_rows = rows.size() == table.features.n_rows();
  Examples examples{table, has_all_rows ? RowSet(rows.size()) : RowSet(std::move(rows)), {}};
  set_distribution(examples);
  if (table.weights) {
    std::vector<double> weights(examples.size());
    read_column(*table.weights, examples.rows.indices(), {0, weights.size()}, weights.data());
    const auto is_valid = [](double weight) { return weight > 0 && weight <= kMaxWeight; };
    require(std::all_of(weights.begin(), weights.end(), is_valid),
            "sample_weight changed while it was read; pass a copy that no other thread writes to");
    const auto is_one = [](double weight) { return weight == 1; };
    // A worker without rows still needs a non-empty array, to take the same branches as the others.
    if (weights.empty()) weights.push_back(1);
    if (examples.distribution.all_reduce_any(!std::all_of(weights.begin(), weights.end(), is_one)))
      examples.weights = std::move(weights);
  }
  index_groups(examples);
  return examples;
}

Examples make_examples(const LabelledTable& table, const std::vector<std::size_t>& class_counts,
                       std::string_view suffix, bool are_bounds) {
  const std::size_t n_rows = table.features.n_rows();
  require(n_rows > 0 || table.shard, "X", suffix, " has no rows");
  require(n_rows <= kMaxRows, "X", suffix, " has ", n_rows, " rows; the limit is ", kMaxRows);
  require(table.targets.n_rows() == n_rows, "y", suffix, " has ", table.targets.n_rows(),
          " rows, but X", suffix, " has ", n_rows);
  for (std::size_t target_index = 0; target_index < table.targets.n_columns(); ++target_index) {
    const ColumnView targets = table.targets.column(target_index);
    const std::size_t n_classes = class_counts.empty() ? 0 : class_counts[target_index];
    for (std::size_t row = 0; row < n_rows; ++row) {
      const double target = read_number(targets, row);
      if (!(are_bounds && target_index == 1 && target == HUGE_VAL))
        check_target(target, n_classes, row, suffix);
    }
  }
  if (!table.weights) {
    Examples examples{table, RowSet(n_rows)};
    set_distribution(examples);
    require(examples.global_size() > 0, "X", suffix, " has no rows");
    index_groups(examples);
    return examples;
  }

  std::vector<std::uint32_t> rows;
  double max_weight = 0;
  for (std::uint32_t row = 0; row < n_rows; ++row) {
    const double weight = read_number(*table.weights, row);
    require(weight >= 0 && weight <= kMaxWeight, "sample_weight", suffix, " is ", weight,
            " at row ", row, "; a weight must not be NaN, negative or above ", kMaxWeight);
    if (weight > 0) rows.push_back(row);
    max_weight = std::max(max_weight, weight);
  }
  Examples examples = select_examples(table, std::move(rows));
  require(examples.distribution.all_reduce_any(max_weight >= 1 / kMaxWeight), "sample_weight",
          suffix, " has no weight above zero; at least one must reach ", 1 / kMaxWeight);
  return examples;
}

double compute_mean_weight(const Examples& examples) {
  if (examples.weights.empty()) return 1;
  const auto add_weight = [&](double& sum, std::size_t sample_index) {
    sum += examples.weights[sample_index];
  };
  return examples.distribution.reduce_in_global_order(examples.size(), 0.0, add_weight) /
         static_cast<double>(examples.global_size());
}

TargetSummary summarize_target(const Examples& examples, std::size_t n_classes,
                               std::size_t target_index) {
  // Subtracting the first target avoids losing precision to a large mean, and keeps a constant
  // exact.
  const double origin = examples.distribution.gather_at_indices({0}, [&](std::size_t sample_index) {
    return examples.target(sample_index, target_index);
  })[0];
  // The sums for the means, followed by the range and the total weight.
  const std::size_t mean_count = std::max<std::size_t>(n_classes, 1);
  std::vector<double> sums(mean_count + 2);
  double& range = sums[mean_count];
  double& total_weight = sums[mean_count + 1];
  examples.distribution.scan_in_global_order(
      examples.size(), sums, [&](std::size_t sample_index, std::size_t) {
        const double target = examples.target(sample_index, target_index);
        const double weight = examples.weight(sample_index);
        total_weight += weight;
        if (n_classes) {
          sums[static_cast<std::size_t>(target)] += weight;
        } else {
          sums[0] += weight * (target - origin);
          range = std::max(range, std::abs(target - origin));
        }
      });
  TargetSummary summary{{sums.begin(), sums.end() - 2}};
  for (double& mean : summary.means) mean /= total_weight;
  if (n_classes == 0) summary.means[0] += origin;
  require(range == 0 || range >= 1 / kMaxTarget, "y varies by only ", range,
          ", under the limit of ", 1 / kMaxTarget, "; rescale it");
  if (range > 0) summary.scale = std::ldexp(1.0, std::ilogb(range));
  return summary;
}

}  // namespace hornbeam
