#include "hornbeam/forest.hpp"

#include <cmath>

#include "ensemble/cart_input.hpp"
#include "ensemble/out_of_bag.hpp"
#include "features/projection/feature_moments.hpp"
#include "features/schema/quantized_shard.hpp"

namespace hornbeam {
namespace {

/// On real datasets, these defaults give about 1% lower loss than the conventional ones: the square
/// root of the column count for classification, and all columns for regression.
std::int64_t compute_default_max_features(const TrainingData& data) {
  const auto n_columns = static_cast<double>(data.training.features.n_columns());
  return static_cast<std::int64_t>(data.classes.empty() ? std::ceil(n_columns * 3 / 5)
                                                        : std::sqrt(n_columns) + 1);
}

/// With few features, the trees put a row in a leaf with the same few training rows, and so the
/// quantiles of those targets are too close together. If all features are discrete, the rows of
/// other leaves are not similar enough to help.
bool is_low_dimensional(const BinnedTable& table) {
  // A continuous feature counts as 8 bits, and a binary or sparse one as 1.
  constexpr std::size_t kMinBitCount = 32;
  constexpr std::size_t kMaxDiscreteValueCount = 32;
  bool has_continuous_feature = false;
  std::size_t bit_count = table.sparse().size();
  for (const std::uint32_t column : table.splittable_columns()) {
    const std::size_t value_count =
        std::min<std::size_t>(table.bin_mapper(column).n_bins() - 1, kMaxByteBins);
    for (std::size_t capacity = 1; capacity < value_count; capacity *= 2) ++bit_count;
    has_continuous_feature |= value_count > kMaxDiscreteValueCount && !table.is_categorical(column);
  }
  return has_continuous_feature && bit_count < kMinBitCount;
}

void validate_warm_start(const Model& initial_model, const Model& model,
                         std::int64_t n_estimators) {
  require(initial_model.aggregation == Aggregation::kMean,
          "warm_start needs a forest, but the initial model does not average its trees; fit "
          "without warm_start");
  require(static_cast<std::int64_t>(initial_model.trees.size()) <= n_estimators,
          "n_estimators=", n_estimators, " must be at least the ", initial_model.trees.size(),
          " trees that warm_start keeps");
  check_warm_start_compatible(initial_model, model);
  for (std::size_t column = 0; column < model.schema.n_columns; ++column) {
    if (initial_model.schema.kind(column) == model.schema.kind(column)) continue;
    throw_invalid_input(
        "warm_start needs column ", model.schema.label(column),
        " to have the same data type as in the first fit; convert it, or fit without warm_start");
  }
  require(initial_model.schema.vocabularies == model.schema.vocabularies,
          "warm_start needs the categorical_features and categories of the first fit; restore "
          "them, or fit without warm_start");
}

void add_trees(const CartTask& task, const Bagging& bagging, Range tree_indices,
               std::vector<Tree>& trees, Executor& executor) {
  struct alignas(64) Worker {
    std::optional<CartWorkspace> workspace;
    std::vector<std::uint32_t> counts;
  };
  std::vector<Worker> workers(executor.n_workers() + 1);
  const std::size_t n_existing = trees.size();
  trees.resize(n_existing + tree_indices.size());
  const auto train_tree = [&](std::size_t i, std::size_t worker_index, Executor& tree_executor) {
    const std::size_t tree_index = tree_indices.begin + i;
    auto& [workspace, counts] = workers[worker_index];
    if (!workspace) workspace.emplace(task, tree_executor.n_workers());
    bagging.draw_bag(tree_index, counts);
    bagging.assign_weights(counts, *workspace);
    trees[n_existing + i] = workspace->grow_tree(bagging.get_tree_key(tree_index), tree_executor);
  };
  train_trees_in_parallel(tree_indices.size(), executor, train_tree);
}

/// Appends the trees of all other workers to `model` on the worker of rank 0.
void gather_trees(const RowDistribution& distribution, Model& model) {
  const std::string local_trees =
      distribution.worker_rank() == 0 || model.trees.empty() ? "" : model.to_bytes();
  std::vector<std::string_view> messages(distribution.world_size());
  messages[0] = local_trees;
  for (const std::string_view bytes : distribution.all_to_all(messages)) {
    if (bytes.empty()) continue;
    for (Tree& tree : Model::from_bytes(bytes).trees) model.trees.push_back(std::move(tree));
  }
}

Forest grow_forest(const TrainingData& data, const ForestParams& params, const ForestExtras& extras,
                   const DerivedFeatures& derived, const QuantizedShard* quantized,
                   const RowDistribution& distribution, Executor& executor) {
  const CartDefaults defaults{kNoLimit, kMaxByteBins, compute_default_max_features(data)};
  CartTask task(
      data, params, defaults, executor, quantized,
      extras.initial_model ? extras.initial_model->schema.vocabularies : Schema().vocabularies);
  // Monotone constraints bound the values of the leaves, but not the quantiles of their targets.
  task.grower_params.should_store_samples =
      task.is_regression() && task.grower_params.splitter.monotone_signs.empty();
  task.grower_params.should_sample_neighbors = task.grower_params.should_store_samples &&
                                               task.grower_params.min_samples_leaf == 1 &&
                                               is_low_dimensional(task.table);
  task.grower_params.splitter.should_shuffle_ties = true;
  const Bagging bagging(task, params, extras.groups);

  Forest forest{task.model, {}, bagging.compute_digest()};
  forest.model.aggregation = Aggregation::kMean;
  if (extras.initial_model) {
    validate_warm_start(*extras.initial_model, task.model, params.n_estimators);
    forest.model.trees = extras.initial_model->trees;
    if (extras.initial_bag_digest != forest.bag_digest) forest.bag_digest = 0;
  }
  if (params.oob_score || params.oob_importance) {
    require(bagging.has_out_of_bag_rows(),
            "oob_score and oob_importance need rows that are out of bag, but every tree is trained "
            "on all rows; set bootstrap=True or reduce max_samples");
    require(forest.bag_digest != 0,
            "out-of-bag results need the same rows, weights, groups, sampling and random_state as "
            "every earlier warm_start fit; restore them, or set oob_score=False and "
            "oob_importance=False");
  }
  Range tree_indices = get_subrange(static_cast<std::size_t>(params.n_estimators),
                                    distribution.world_size(), distribution.worker_rank());
  if (extras.initial_model) tree_indices.begin = extras.initial_model->trees.size();
  add_trees(task, bagging, tree_indices, forest.model.trees, executor);
  gather_trees(distribution, forest.model);
  if (distribution.worker_rank() != 0) return forest;
  compute_feature_moments(task.examples, forest.model);
  if (params.oob_score) {
    score_out_of_bag(forest, task.examples, bagging, executor);
    forest.model.evaluations = {
        {"out-of-bag", task.is_regression() ? "r2" : "accuracy", forest.out_of_bag.scores.back()}};
  }
  if (params.oob_importance)
    compute_out_of_bag_importances(forest, task.examples, bagging, derived, executor);
  return forest;
}

/// Every worker receives all rows as bins, and then trains its own range of the trees.
Forest grow_distributed_forest(const TrainingData& data, const ForestParams& params,
                               const DerivedFeatures& derived, Executor& executor) {
  const Model model = make_empty_model(data);
  const Examples local_examples = make_examples(data.training, model.class_counts(), "");
  std::optional<std::int64_t> max_bins = params.max_bins;
  resolve_parameter(max_bins, "max_bins", kMaxByteBins, 2);
  const QuantizationJob job{local_examples,
                            local_examples,
                            model.schema,
                            params,
                            static_cast<std::size_t>(*max_bins),
                            RandomKey(params.random_state)[kBinEdges]};
  const GatheredTable gathered(data.training, *quantize_shard(job, executor));
  return grow_forest({gathered.get_labeled_table(), data.classes, data.column_names}, params, {},
                     derived, &gathered.features, local_examples.distribution, executor);
}

}  // namespace

Forest train_forest(const TrainingData& data, const ForestParams& user_params, Executor& executor,
                    const ForestExtras& user_extras) {
  check_range(user_params.n_estimators, "n_estimators", 1, kMaxEstimators);
  ForestExtras extras = user_extras;
  if (data.training.shard) {
    check_distributable(user_params);
    require(!extras.initial_model && !extras.groups, extras.initial_model ? "warm_start" : "groups",
            " cannot be distributed; omit it, or train on one machine");
  }
  const CartInput input(data, user_params, executor, extras.groups, extras.initial_model);
  const ForestParams params = input.adapt_params(user_params);
  extras.initial_model = input.initial_model();
  Forest forest =
      data.training.shard
          ? grow_distributed_forest(input.data(), params, input.features(), executor)
          : grow_forest(input.data(), params, extras, input.features(), nullptr, {}, executor);
  input.attach_features(forest.model);
  return forest;
}

}  // namespace hornbeam
