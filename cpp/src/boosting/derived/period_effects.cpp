#include "boosting/derived/period_effects.hpp"

#include "boosting/auto_config/calibration.hpp"
#include "boosting/auto_config/model_averaging.hpp"
#include "boosting/core/training_run.hpp"
#include "boosting/validation/validation_split.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

BoostingParams make_period_params(const BoostingParams& user_params, const Model& model,
                                  std::size_t row_count, std::optional<std::size_t> round_count) {
  constexpr double kMaxPeriodValidationRows = 20'000;
  BoostingParams params = user_params;
  disable_validation(params);
  params.learning_rate = params.learning_rate.value_or(0.15);
  // A lower learning rate needs more rounds for the same fit.
  params.n_estimators = round_count.value_or(
      static_cast<std::size_t>(std::clamp(30 / *params.learning_rate, 200.0, 3000.0)));
  params.max_leaf_nodes = 127;  // The effects of a period are local.
  params.vector_leaves = model.trees_per_round != model.n_outputs();
  if (params.target_statistics != true && !params.max_combinations) params.max_combinations = 0;
  if (round_count) return params;
  params.early_stopping = true;
  params.validation_fraction =
      std::min(0.1, kMaxPeriodValidationRows / static_cast<double>(row_count));
  return params;
}

/// Returns the largest value below the period of `column`, and the end of that period. The period
/// excludes placeholder dates such as 9999-12-31, since it would otherwise cover all new rows.
std::pair<double, double> find_training_period(const Examples& examples, std::uint32_t column) {
  std::vector<double> times(examples.size());
  read_rows(examples.table.features.column(column), examples.rows.as_row_list(), times.data());
  erase_matching(times, [](double time) { return !std::isfinite(time); });
  sort_and_deduplicate(times);
  if (times.empty()) return {0, 0};
  // A time is a placeholder if it is isolated by over twice the range of the central times.
  const std::size_t first_quartile = times.size() / 4,
                    last_quartile = times.size() - 1 - first_quartile;
  const double max_distance = 2 * (times[last_quartile] - times[first_quartile]);
  std::size_t first = first_quartile, last = last_quartile;
  while (first > 0 && times[first] - times[first - 1] <= max_distance) --first;
  while (last + 1 < times.size() && times[last + 1] - times[last] <= max_distance) ++last;
  return {std::nextafter(times[first], -HUGE_VAL), times[last]};
}

/// Puts two splits above the root of `tree`, which send the rows outside `period` to leaves of 0.
void restrict_to_period(Tree& tree, std::uint32_t column, std::pair<double, double> period) {
  constexpr std::uint32_t kNewNodeCount = 4, kNewLeafCount = 2;
  for (Node& node : tree.nodes) {
    node.index += node.is_leaf() ? kNewLeafCount : kNewNodeCount;
    if (node.is_leaf()) node.operand += kNewLeafCount;
  }
  const auto make_split = [&](double threshold, std::uint32_t first_child) {
    Node node;
    node.type = NodeType::kThreshold;
    node.operand = column;
    node.index = first_child;
    node.threshold = threshold;
    node.cover = tree.nodes[0].cover;
    return node;
  };
  const auto make_leaf = [](std::uint32_t index) {
    Node node;
    node.operand = node.index = index;
    return node;
  };
  // A missing time goes right at the root, to a leaf.
  tree.nodes.insert(tree.nodes.begin(), {make_split(period.second, 1), make_split(period.first, 3),
                                         make_leaf(0), make_leaf(1)});
  tree.leaf_values.insert(tree.leaf_values.begin(), kNewLeafCount * tree.n_outputs, 0);
}

}  // namespace

bool can_add_period_effects(const BoostingParams& params, std::uint32_t time_column) {
  const auto& signs = params.monotonic_cst;
  const auto& categorical = params.categorical_features;
  // Fitting in-sample residuals would undo the calibration of a distribution, and early stopping
  // with a custom loss would need the user's metric.
  return !params.growth && !params.max_depth && !params.max_leaf_nodes && !params.interaction_cst &&
         params.ordered != true && !params.custom_loss && !estimates_quantiles(params.loss) &&
         !estimates_std(params.loss) &&
         !(signs && time_column < signs->size() && (*signs)[time_column] != 0) &&
         std::count(categorical.begin(), categorical.end(), time_column) == 0;
}

std::optional<std::size_t> add_period_effects(const ValidationSetup& setup,
                                              const BoostingParams& user_params,
                                              std::uint32_t time_column,
                                              std::optional<std::size_t> round_count,
                                              BoostingResult& result, Executor& executor) {
  Model& model = result.model;
  const std::size_t output_count = model.n_outputs();
  TrainingData data = setup.data();
  const std::vector<double> scores = predict_training_scores(model, data.training, executor);
  data.training.offsets =
      TableView::row_major(scores.data(), scores.size() / output_count, output_count);
  if (setup.dependence().source == GroupSource::kTimeBlocks) {
    const std::vector<std::uint32_t>& groups = setup.dependence().repeated_row_groups;
    data.training.groups.reset();
    if (!groups.empty()) data.training.groups = ColumnView::of(groups.data());
  }
  InternalParams internal_params;
  internal_params.group_source = GroupSource::kRepeatedRows;
  internal_params.l2_factor = 10;
  BoostingResult effects;
  try {
    const BoostingTask task(
        data, make_period_params(user_params, model, setup.examples().size(), round_count),
        internal_params, {}, {}, executor);
    TrainingRun run(task);
    while (!run.is_done()) run.grow_round(executor);
    effects = run.finish();
  } catch (const ValidationSplitError&) {
    return {};
  }

  // The member's base scores apply only within the period too, so its first round absorbs them.
  std::vector<Tree>& trees = effects.model.trees;
  for (std::size_t index = 0; index < effects.model.trees_per_round; ++index) {
    Tree& tree = trees[index];
    for (std::size_t i = 0; i < tree.leaf_values.size(); ++i)
      tree.leaf_values[i] += effects.model.base_scores[tree.first_output + i % tree.n_outputs];
  }
  const std::pair<double, double> period = find_training_period(setup.examples(), time_column);
  for (Tree& tree : trees) restrict_to_period(tree, time_column, period);
  result.members.push_back(effects.members[0]);
  std::vector<Model> models;
  models.push_back(std::move(model));
  models.push_back(std::move(effects.model));
  result.model = merge_models(std::move(models), {1, 1});
  return result.members.back().n_rounds;
}

}  // namespace hornbeam
