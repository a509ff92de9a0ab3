#include "ensemble/cart_task.hpp"

#include <algorithm>

#include "features/projection/feature_screening.hpp"
#include "features/schema/quantized_shard.hpp"
#include "features/schema/schema_builder.hpp"

namespace hornbeam {
namespace {

CartParams resolve_params(CartParams params, CartDefaults defaults, const Model& model) {
  const bool is_regression = model.classes.empty();
  params.criterion =
      params.criterion.value_or(is_regression ? Criterion::kSquaredError : Criterion::kGini);
  constexpr const char* kCriterionNames[] = {"gini", "entropy", "squared_error", "absolute_error",
                                             "poisson"};
  if ((params.criterion >= Criterion::kSquaredError) != is_regression) {
    throw_invalid_input("criterion='", kCriterionNames[static_cast<std::size_t>(*params.criterion)],
                        "' is not supported for ",
                        is_regression
                            ? "regression; use 'squared_error', 'absolute_error' or 'poisson'"
                            : "classification; use 'gini' or 'entropy'");
  }
  const std::int64_t n_columns = model.schema.n_columns;
  resolve_parameter(params.max_depth, "max_depth", defaults.max_depth, 1);
  resolve_parameter(params.max_features, "max_features", std::min(defaults.max_features, n_columns),
                    1, n_columns);
  resolve_parameter(params.max_bins, "max_bins", defaults.max_bins, 2);
  check_range(params.max_leaf_nodes, "max_leaf_nodes", 2);
  check_range(params.min_samples_split, "min_samples_split", 2);
  check_range(params.min_samples_leaf, "min_samples_leaf", 1);
  require(params.min_weight_fraction_leaf >= 0 && params.min_weight_fraction_leaf <= 0.5,
          "min_weight_fraction_leaf must be from 0 to 0.5; got ", params.min_weight_fraction_leaf);
  require(params.min_impurity_decrease >= 0, "min_impurity_decrease must be at least 0; got ",
          params.min_impurity_decrease);
  require(params.ccp_alpha >= 0, "ccp_alpha must be at least 0; got ", params.ccp_alpha);
  return params;
}

CartGrowerParams make_grower_params(const CartParams& params, const Model& model) {
  CartGrowerParams result;
  result.max_depth = static_cast<std::size_t>(*params.max_depth);
  result.max_leaf_nodes = static_cast<std::size_t>(params.max_leaf_nodes);
  result.min_samples_split = static_cast<std::size_t>(params.min_samples_split);
  result.min_samples_leaf = static_cast<std::size_t>(params.min_samples_leaf);
  result.min_weight_fraction_leaf = params.min_weight_fraction_leaf;
  result.min_impurity_decrease = params.min_impurity_decrease;
  result.ccp_alpha = params.ccp_alpha;
  const std::size_t features_per_node =
      scale_max_features(*params.max_features, model.schema, model.schema.n_features());
  result.splitter = make_splitter_params(
      params, model.schema, {*params.max_bins, features_per_node, params.max_leaf_nodes});
  result.splitter.threshold_options.is_random = params.random_cuts;
  result.splitter.monotone_signs = make_monotone_signs(params.monotonic_cst, params, model.schema);
  require(result.splitter.monotone_signs.empty() ||
              (model.classes.size() <= 1 && model.n_outputs() <= 1 + model.classes.size()),
          "monotonic_cst needs one target that is numeric or has two classes, but the model has ",
          model.n_outputs(), " outputs; set monotonic_cst=None");
  return result;
}

Examples make_cart_examples(const TrainingData& data, const Model& model, Criterion criterion) {
  require(!data.training.offsets && !data.training.groups,
          "the table has offsets or groups, which only gradient boosting supports; remove them");
  require(!data.training.shard,
          "the table is a shard, but only gradient boosting and forests can be distributed; pass "
          "the complete table");
  Examples examples = make_examples(data.training, model.class_counts(), "");
  for (std::size_t target = 0; model.classes.empty() && target < examples.n_targets(); ++target) {
    // This also rejects a target whose range is too small, for every criterion.
    const double mean = summarize_target(examples, 0, target).means[0];
    if (criterion != Criterion::kPoisson) continue;
    for (std::size_t i = 0; i < examples.size(); ++i) {
      require(examples.target(i, target) >= 0, "y is negative at row ", examples.rows[i], " (",
              examples.target(i, target), "); criterion='poisson' needs nonnegative targets");
    }
    require(mean > 0, "y is all zero; criterion='poisson' needs at least one positive target");
  }
  return examples;
}

/// Makes `examples` and `schema` refer to the features of `quantized`.
FeatureColumns load_quantized_features(const QuantizedShard& quantized, Examples& examples,
                                       Schema& schema) {
  FeatureColumns features = quantized.make_feature_columns();
  schema = quantized.schema;
  examples.table.features = features.view();
  return features;
}

BinningParams make_cart_binning_params(const CartParams& params, const Schema& schema,
                                       const QuantizedShard* quantized) {
  BinningParams binning =
      make_binning_params(schema, *params.max_bins, RandomKey(params.random_state));
  if (quantized) binning.edges = quantized->get_bin_edges();
  return binning;
}

Model make_initial_model(const TrainingData& data,
                         const std::map<std::uint32_t, Vocabulary>& vocabularies) {
  Model model = make_empty_model(data);
  model.schema.vocabularies = vocabularies;
  return model;
}

}  // namespace

CartTask::CartTask(const TrainingData& data, const CartParams& user_params, CartDefaults defaults,
                   Executor& executor, const QuantizedShard* quantized,
                   const std::map<std::uint32_t, Vocabulary>& vocabularies)
    : model(make_initial_model(data, vocabularies)),
      params(resolve_params(user_params, defaults, model)),
      examples(make_cart_examples(data, model, *params.criterion)),
      features(quantized ? load_quantized_features(*quantized, examples, model.schema)
                         : infer_schema(examples, params, model.schema, executor)),
      grower_params(make_grower_params(params, model)),
      table(features.view(), examples.rows,
            make_cart_binning_params(params, model.schema, quantized), executor) {
  table.build_sparse_row_index();
  if (params.oblique) {
    grower_params.splitter.projection_bounds =
        find_projection_bounds(table, examples, model.class_counts(), executor);
  }
  // A row-major copy is faster if deep nodes read several columns from each cache line of a row.
  constexpr std::int64_t kMaxColumnsPerSampledFeature = 12;
  constexpr std::int64_t kMaxShallowDepth = 5;
  if (*params.max_features * kMaxColumnsPerSampledFeature >= model.schema.n_columns &&
      params.max_depth > kMaxShallowDepth) {
    table.build_row_major_bins(executor);
  }
}

CartWorkspace::CartWorkspace(const CartTask& task, std::size_t n_workers)
    : records_(task.examples.size() * (task.examples.n_targets() + 1)),
      targets_{*task.params.criterion,
               task.examples.n_targets(),
               task.is_regression() ? 0 : task.model.n_outputs(),
               records_.data(),
               nullptr,
               {},
               {}},
      grower_(task.table, task.grower_params, n_workers) {
  const Examples& examples = task.examples;
  for (std::size_t i = 0; i < examples.size(); ++i) weight(i) = examples.weight(i);
  double class_offset = 0;
  for (std::size_t target = 0; target < examples.n_targets(); ++target) {
    for (std::size_t i = 0; i < examples.size(); ++i) {
      records_[i * (examples.n_targets() + 1) + 1 + target] =
          class_offset + examples.target(i, target);
    }
    if (!task.is_regression())
      class_offset += static_cast<double>(count_labels(task.model.classes[target]));
  }
}

}  // namespace hornbeam
