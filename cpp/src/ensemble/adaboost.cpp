// SAMME (Zhu, Zou, Rosset and Hastie, 2009) and AdaBoost.R2 (Drucker, 1997). In each round, both
// compute a loss in [0, 1] for each row, and reduce the weights of the rows with a low loss.
#include "hornbeam/adaboost.hpp"

#include <cmath>

#include "ensemble/absent_classes.hpp"
#include "ensemble/cart_input.hpp"
#include "ensemble/cart_task.hpp"
#include "ensemble/weighted_sampler.hpp"
#include "features/projection/feature_moments.hpp"
#include "objective/class_labels.hpp"
#include "predict/leaf_finder.hpp"
#include "util/portable_math.hpp"
#include "util/sum.hpp"

namespace hornbeam {
namespace {

/// This lower bound on normalized row weights gives every nonzero error a finite tree weight.
constexpr double kMinRowWeight = std::numeric_limits<double>::epsilon();
constexpr double kMaxLearningRate = 1000;
constexpr std::size_t kRowsPerTask = 4096;
constexpr std::size_t kMaxRetryCount = 32;

void normalize_weights(std::vector<double>& weights) {
  const double total =
      sum_unrolled<double>(weights.size(), [&](std::size_t i) { return weights[i]; });
  for (double& weight : weights) weight = std::max(weight / total, kMinRowWeight);
}

/// Replaces each leaf's class probabilities with the index of the most probable class.
void convert_probabilities_to_labels(Tree& tree) {
  std::vector<double> labels;
  for (auto row = tree.leaf_values.begin(); row != tree.leaf_values.end(); row += tree.n_outputs)
    labels.push_back(static_cast<double>(std::max_element(row, row + tree.n_outputs) - row));
  tree.leaf_values = std::move(labels);
  tree.n_outputs = 1;
}

/// Replaces each leaf's label with a vote, scaled so that the link gives SAMME's probabilities.
void convert_labels_to_votes(Model& model, const std::vector<double>& tree_weights,
                             double n_other_classes) {
  const std::size_t n_classes = model.n_outputs();
  const double total_weight = std::accumulate(tree_weights.begin(), tree_weights.end(), 0.0);
  model.link = n_classes == 2 ? Link::kSigmoid : Link::kSoftmax;
  if (n_classes == 2) model.base_scores.pop_back();
  for (std::size_t i = 0; i < tree_weights.size(); ++i) {
    // Multiples of 2^-48 add exactly, so the probabilities rank the classes as the votes do.
    const double unrounded_vote =
        tree_weights[i] / total_weight / (n_other_classes * n_other_classes);
    const double vote = std::ldexp(std::round(std::ldexp(unrounded_vote, 48)), -48);
    Tree& tree = model.trees[i];
    std::vector<double> values;
    for (const double label : tree.leaf_values) {
      if (n_classes == 2) {
        values.push_back(label == 1 ? 2 * vote : -2 * vote);
        continue;
      }
      for (std::size_t j = 0; j < n_classes; ++j)
        values.push_back(static_cast<double>(j) == label ? n_other_classes * vote : -vote);
    }
    tree.leaf_values = std::move(values);
    tree.n_outputs = static_cast<std::uint32_t>(model.n_outputs());
  }
}

/// Sets the workspace's weights to the counts of a bootstrap sample drawn by `row_weights`.
void resample_rows(const std::vector<double>& row_weights, RandomKey key,
                   CartWorkspace& workspace) {
  const WeightedSampler sampler(row_weights);
  for (std::size_t i = 0; i < row_weights.size(); ++i) workspace.weight(i) = 0;
  for (std::size_t i = 0; i < row_weights.size(); ++i)
    ++workspace.weight(sampler.draw_index(key[i]));
}

void convert_errors_to_losses(std::vector<double>& absolute_errors, AdaBoostLoss loss) {
  const double max_error = *std::max_element(absolute_errors.begin(), absolute_errors.end());
  if (max_error == 0) return;
  for (double& error : absolute_errors) {
    error /= max_error;
    if (loss == AdaBoostLoss::kSquare) error *= error;
    if (loss == AdaBoostLoss::kExponential) error = 1 - unchecked_exp(-error);
  }
}

void validate_inputs(const TrainingData& data, const AdaBoostParams& params) {
  check_range(params.n_estimators, "n_estimators", 1, kMaxEstimators);
  require(params.learning_rate >= 1e-100 && params.learning_rate <= kMaxLearningRate,
          "learning_rate must be above 0 and at most ", kMaxLearningRate, "; got ",
          params.learning_rate);
  const std::size_t n_targets = data.training.targets.n_columns();
  require(n_targets == 1, "y has ", n_targets,
          " columns, but AdaBoost supports one target; fit one model per target");
  if (data.classes.empty()) return;
  check_several_classes(data.classes[0], std::vector<bool>(count_labels(data.classes[0])),
                        "AdaBoost");
  require(!params.loss, "loss is set, but AdaBoost uses it only for regression; leave it unset");
}

}  // namespace

AdaBoostResult train_adaboost(const TrainingData& data, const AdaBoostParams& params,
                              Executor& executor) {
  validate_inputs(data, params);
  const bool is_regression = data.classes.empty();
  const CartInput input(data, params, executor);
  CartTask task(input.data(), input.adapt_params(params), {/*max_depth=*/is_regression ? 3 : 1},
                executor);
  const Examples& examples = task.examples;
  const std::size_t n_rows = examples.size();
  const FeatureTable features(examples.table.features);
  const std::vector<bool> is_absent_class = find_absent_classes(examples, task.model);
  const auto class_count = std::count(is_absent_class.begin(), is_absent_class.end(), false);
  if (!is_regression) check_several_classes(data.classes[0], is_absent_class, "AdaBoost");
  const double n_other_classes = is_regression ? 1 : static_cast<double>(class_count - 1);
  CartWorkspace workspace(task, executor.n_workers());
  std::vector<double> row_weights(n_rows), losses(n_rows);
  for (std::size_t i = 0; i < n_rows; ++i) row_weights[i] = examples.weight(i);

  AdaBoostResult result{task.model, {}, {}};
  std::size_t retry_count = 0;
  while (result.model.trees.size() < static_cast<std::size_t>(params.n_estimators)) {
    const std::size_t round = result.model.trees.size();
    const RandomKey key = RandomKey(params.random_state)[kRounds][round].fork(retry_count);
    normalize_weights(row_weights);
    if (is_regression) {
      resample_rows(row_weights, key[1], workspace);
    } else {
      for (std::size_t i = 0; i < n_rows; ++i) workspace.weight(i) = row_weights[i];
    }
    Tree tree = workspace.grow_tree(key[0], executor);
    if (!is_regression) convert_probabilities_to_labels(tree);

    const auto store_error = [&](std::size_t sample_index, const Node& leaf) {
      const double residual =
          std::abs(*tree.get_leaf_values(leaf) - workspace.first_target(sample_index));
      losses[sample_index] = is_regression ? residual : residual > 0;
    };
    parallel_for_blocks(executor, n_rows, kRowsPerTask, [&](Range block, std::size_t) {
      for_each_leaf(tree, features, examples.rows.indices(), block, store_error);
    });
    if (is_regression)
      convert_errors_to_losses(losses, params.loss.value_or(AdaBoostLoss::kLinear));
    const double error =
        sum_unrolled<double>(n_rows, [&](std::size_t i) { return row_weights[i] * losses[i]; });
    const double odds = n_other_classes * (1 - error) / error;
    const bool is_better_than_chance = odds > 1 + 1e-12;
    if (!is_better_than_chance && task.grower_params.max_depth > 1 &&
        (round == 0 || !is_regression) && retry_count < kMaxRetryCount) {
      // In a balanced design all root splits tie, and only some of them lead to an interaction.
      task.grower_params.splitter.should_shuffle_ties = true;
      ++retry_count;
      continue;
    }
    if (!is_better_than_chance && round > 0) break;
    require(is_better_than_chance || is_regression, "the first tree has a weighted error of ",
            error,
            ", which is no better than chance, so boosting cannot start; increase max_depth");

    // A tree without errors would have an infinite weight. A weight above the sum of the other
    // weights gives the same predictions.
    const bool is_last_round = error < 1e-300 || !is_better_than_chance;
    const double tree_weight =
        is_last_round ? std::accumulate(result.tree_weights.begin(), result.tree_weights.end(), 1.0)
                      : params.learning_rate * portable_log(odds);
    if (is_regression) tree.weight = tree_weight;
    result.model.trees.push_back(std::move(tree));
    result.tree_weights.push_back(tree_weight);
    result.tree_errors.push_back(error);
    if (is_last_round) break;
    const double max_loss = *std::max_element(losses.begin(), losses.end());
    parallel_for_blocks(executor, n_rows, kRowsPerTask, [&](Range block, std::size_t) {
      for (std::size_t i = block.begin; i < block.end; ++i)
        row_weights[i] *= unchecked_exp(tree_weight * (losses[i] - max_loss));
    });
  }
  if (is_regression) {
    result.model.aggregation = Aggregation::kWeightedMedian;
  } else {
    convert_labels_to_votes(result.model, result.tree_weights, n_other_classes);
  }
  exclude_absent_classes(is_absent_class, /*is_warm_start=*/false, result.model);
  compute_feature_moments(examples, result.model);
  input.attach_features(result.model);
  return result;
}

}  // namespace hornbeam
