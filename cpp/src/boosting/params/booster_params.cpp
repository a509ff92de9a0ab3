#include "boosting/params/booster_params.hpp"

#include "ensemble/training_setup.hpp"
#include "features/projection/feature_screening.hpp"

namespace hornbeam {
namespace {

/// The automatic `min_child_weight` of a loss whose Hessians vary. It bounds the Newton step of a
/// leaf whose Hessians are nearly 0.
constexpr double kDefaultMinHessian = 1e-3;

SplitRules make_split_rules(const BoostingTask& task, const LossOutput& output) {
  const BoostingParams& params = task.params;
  const double hessian_scale = task.regularization_unit * output.typical_hessian;
  const double default_min_hessian =
      task.objective.has_unit_hessians ? 0 : kDefaultMinHessian * hessian_scale;
  return {params.l2_regularization ? *params.l2_regularization / output.hessian_unit
                                   : task.compute_automatic_l2(output),
          params.min_child_weight ? *params.min_child_weight / output.hessian_unit
                                  : default_min_hessian,
          static_cast<double>(*params.min_samples_leaf),
          *params.l1_regularization / output.gradient_unit()};
}

/// Columns that are in no set form one more group. An encoded feature belongs to every group that
/// contains all of its source columns.
void add_interaction_groups(const std::vector<std::vector<std::int64_t>>& column_sets,
                            const Schema& schema, FeatureConstraints& constraints) {
  std::vector<std::vector<std::uint32_t>>& groups_by_feature = constraints.groups_by_feature;
  groups_by_feature.resize(schema.n_columns);
  for (std::uint32_t group = 0; group < column_sets.size(); ++group) {
    for (const std::int64_t column : column_sets[group]) {
      require(column >= 0 && column < schema.n_columns, "interaction_cst has column ", column,
              ", but X has ", schema.n_columns, " columns");
      std::vector<std::uint32_t>& groups = groups_by_feature[static_cast<std::size_t>(column)];
      if (groups.empty() || groups.back() != group) groups.push_back(group);
    }
  }
  for (std::vector<std::uint32_t>& groups : groups_by_feature) {
    if (groups.empty()) groups.push_back(static_cast<std::uint32_t>(column_sets.size()));
  }
  for (const CategoricalEncoding& encoding : schema.encodings) {
    const auto& first = groups_by_feature[encoding.columns[0]];
    const auto& last = groups_by_feature[encoding.columns.back()];
    std::vector<std::uint32_t> common_groups;
    std::set_intersection(first.begin(), first.end(), last.begin(), last.end(),
                          std::back_inserter(common_groups));
    groups_by_feature.insert(groups_by_feature.end(), encoding.encoded_features.size(),
                             common_groups);
  }
  constraints.groups.resize(column_sets.size() + 1);
  for (std::uint32_t feature = 0; feature < groups_by_feature.size(); ++feature) {
    for (const std::uint32_t group : groups_by_feature[feature])
      constraints.groups[group].push_back(feature);
  }
}

NewtonParams make_tree_params(const BoostingTask& task,
                              const std::vector<std::int8_t>& monotone_signs) {
  const BoostingParams& params = task.params;
  const Schema& schema = task.model.schema;
  NewtonParams tree;
  tree.growth = *params.growth;
  tree.max_depth = static_cast<std::size_t>(*params.max_depth);
  tree.max_leaves = static_cast<std::size_t>(*params.max_leaf_nodes);
  tree.min_samples_leaf = static_cast<std::size_t>(*params.min_samples_leaf);
  tree.enforces_min_hessian = params.min_child_weight > 0.0;
  if (*params.vector_leaves)
    tree.n_channels = std::min({task.model.n_outputs(), task.internal_params.max_split_targets,
                                get_max_channels(task.table(), params.oblique)});
  const std::size_t n_features = task.table().n_columns();
  const std::size_t features_per_node =
      scale_max_features(*params.max_features, schema, n_features);
  // With feature constraints, they sample each node's features and the splitter does not.
  const bool has_constraints =
      params.interaction_cst || *params.max_features_per_tree != schema.n_columns;
  tree.splitter = make_splitter_params(
      params, schema,
      {*params.max_bins, has_constraints ? n_features : features_per_node, *params.max_leaf_nodes});
  tree.splitter.threshold_options.is_random = *params.random_thresholds;
  if (params.oblique) {
    Executor serial_executor;
    tree.splitter.projection_bounds = find_projection_bounds(
        task.table(), task.training, task.model.class_counts(), serial_executor);
  }
  if (!monotone_signs.empty()) {
    // The splitter constrains mean gradients, which have the opposite sign of leaf values.
    tree.splitter.monotone_signs.resize(n_features);
    for (std::size_t i = 0; i < monotone_signs.size(); ++i)
      tree.splitter.monotone_signs[i] = static_cast<std::int8_t>(-monotone_signs[i]);
  }
  if (!has_constraints) return tree;

  FeatureConstraints& constraints = tree.feature_constraints.emplace();
  constraints.features_per_node = features_per_node;
  constraints.features_per_tree =
      scale_max_features(*params.max_features_per_tree, schema, n_features);
  if (params.interaction_cst) add_interaction_groups(*params.interaction_cst, schema, constraints);
  return tree;
}

}  // namespace

BoosterParams make_booster_params(const BoostingTask& task) {
  const BoostingParams& params = task.params;
  BoosterParams result;
  result.leaves.learning_rate = *params.learning_rate;
  result.leaves.monotone_signs =
      make_monotone_signs(params.monotonic_cst, params, task.model.schema);
  require(result.leaves.monotone_signs.empty() || task.model.link != Link::kSoftmax,
          "monotonic_cst needs numeric targets or two classes, but y has ", task.model.n_outputs(),
          " classes");
  for (const LossOutput& output : task.objective.outputs) {
    result.leaves.rules.push_back(make_split_rules(task, output));
    result.min_gains.push_back(*params.min_split_gain / output.gain_unit());
  }
  result.tree = make_tree_params(task, result.leaves.monotone_signs);
  result.key = RandomKey(params.random_state).fork(task.internal_params.member_index);
  return result;
}

}  // namespace hornbeam
