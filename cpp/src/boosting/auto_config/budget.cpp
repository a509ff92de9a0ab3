#include "boosting/auto_config/budget.hpp"

#include <algorithm>
#include <cmath>

#include "objective/objective.hpp"

namespace hornbeam {
namespace {

/// The limit on the histogram updates in one boosting round, summed over the ensemble members.
constexpr double kMaxWorkPerRound = 12e6;
/// The limit on the model file size is `kBaseModelBytes + kModelBytesPerRow * row_count`.
constexpr double kBaseModelBytes = 20e6;
constexpr double kModelBytesPerRow = 4000;

/// Estimates the cost of one round of one member, in histogram updates. Split finding is counted as
/// additional rows, and the passes over the gradients as additional columns.
double estimate_round_work(const TableSize& size, bool has_vector_leaves) {
  constexpr double kRowsPerTree = 3000, kMinColumns = 16, kColumnsPerOutput = 2;
  const auto n_outputs = static_cast<double>(size.output_count);
  const double n_columns = std::max(static_cast<double>(size.column_count), kMinColumns);
  const double n_split_targets = std::min<double>(n_outputs, kDefaultSplitTargetCount);
  const double work_per_row = has_vector_leaves
                                  ? n_columns * n_split_targets + kColumnsPerOutput * n_outputs
                                  : n_columns * n_outputs;
  return (static_cast<double>(size.row_count) + kRowsPerTree) * work_per_row;
}

double estimate_round_bytes(const TableSize& size, bool has_vector_leaves) {
  constexpr double kLeafCount = 64, kBytesPerLeaf = 32;
  const auto n_outputs = static_cast<double>(size.output_count);
  return kLeafCount *
         (kBytesPerLeaf * (has_vector_leaves ? 1 : n_outputs) + sizeof(double) * n_outputs);
}

/// Counts the rows of the rarer of two classes, or its groups if `should_count_groups` is true.
double count_minority_class(const Examples& examples, bool should_count_groups) {
  std::vector<double> counts(2);
  std::vector<bool> is_counted(should_count_groups ? 2 * examples.n_groups : 0);
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const auto label = static_cast<std::size_t>(examples.target(i));
    if (should_count_groups) {
      const std::size_t index = std::size_t{2} * examples.groups[i] + label;
      if (is_counted[index]) continue;
      is_counted[index] = true;
    }
    ++counts[label];
  }
  examples.distribution.all_reduce(counts);
  return std::min(counts[0], counts[1]);
}

}  // namespace

TableSize measure_table(const TrainingData& data, const Examples& examples,
                        const BoostingParams& params) {
  const std::size_t class_count = data.classes.size() == 1 ? count_labels(data.classes[0]) : 0;
  TableSize size{examples.global_size(), data.training.features.n_columns(), class_count,
                 is_survival(params.loss) ? 1 : examples.n_targets(),
                 static_cast<double>(examples.global_size())};
  if (params.quantile) size.output_count = std::max(params.quantile->size(), size.output_count);
  if (class_count > 2) size.output_count = class_count;
  const bool has_groups = !examples.groups.empty() && !is_ranking(params.loss);
  if (has_groups) size.effective_row_count = static_cast<double>(examples.n_groups);
  if (class_count == 2)
    size.effective_row_count =
        std::min(size.effective_row_count, 20 * count_minority_class(examples, has_groups));
  return size;
}

Budget compute_budget(const TableSize& size, bool has_vector_leaves) {
  constexpr double kMaxRateFactor = 2.4, kMinSampledRows = 60'000;
  constexpr double kRoundsPerMember = 500, kMinRounds = 100;
  constexpr int kMaxDepthReduction = 3;
  const auto row_count = static_cast<double>(size.row_count);
  const double max_run_count = kMaxWorkPerRound / estimate_round_work(size, has_vector_leaves);
  double max_total_rounds = (kBaseModelBytes + kModelBytesPerRow * row_count) /
                            estimate_round_bytes(size, has_vector_leaves);
  Budget budget{};
  // At a given model size, many small trees are more accurate than a few large ones.
  while (max_total_rounds < kRoundsPerMember && budget.depth_reduction < kMaxDepthReduction) {
    ++budget.depth_reduction;
    max_total_rounds *= 2;
  }
  max_total_rounds = std::max(max_total_rounds, kMinRounds);
  // The member count is limited first by the training time and then by the model size.
  const double fractional_member_count = std::min<double>(max_run_count, kMaxMemberCount);
  const double max_member_count = std::max(std::round(fractional_member_count), 1.0);
  const double member_count =
      std::clamp(std::floor(max_total_rounds / kRoundsPerMember), 1.0, max_member_count);

  budget.is_large = max_member_count == 1;
  budget.member_count = static_cast<std::size_t>(member_count);
  budget.max_fold_count = static_cast<std::size_t>(std::max(max_run_count / 3, 1.0));
  // The learning rate compensates for rounding the member count, so training time is continuous.
  budget.rate_factor = std::min(max_member_count / fractional_member_count, kMaxRateFactor);
  // Sampling more than half of the rows saves no time.
  const double fraction =
      std::max({kMinSampledRows / row_count, max_run_count / 4, kMinRowFraction});
  budget.row_fraction = fraction <= 0.5 ? fraction : 1;
  budget.max_member_rounds = std::floor(max_total_rounds / member_count);
  return budget;
}

}  // namespace hornbeam
