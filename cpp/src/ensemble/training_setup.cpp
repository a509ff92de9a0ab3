#include "ensemble/training_setup.hpp"

#include <numeric>

namespace hornbeam {

void check_range(std::int64_t value, const char* name, std::int64_t min_value,
                 std::int64_t max_value) {
  require(value >= min_value, name, " must be at least ", min_value, "; got ", value);
  require(value != kNoLimit || max_value == kNoLimit, name, " must be limited to at most ",
          max_value, "; got None");
  require(value <= max_value, name, " must be at most ", max_value, "; got ", value);
}

void resolve_parameter(std::optional<std::int64_t>& value, const char* name,
                       std::int64_t default_value, std::int64_t min_value, std::int64_t max_value) {
  value = value.value_or(default_value);
  check_range(*value, name, min_value, max_value);
}

Model make_empty_model(const TrainingData& data) {
  const std::size_t n_columns = data.training.features.n_columns();
  const std::size_t n_targets = data.training.targets.n_columns();
  require(n_columns > 0, "X has no columns");
  require(n_columns <= kMaxColumns, "X has ", n_columns, " columns; the limit is ", kMaxColumns);
  require(n_targets > 0, "y has no columns");
  require(n_targets <= kMaxTargets, "y has ", n_targets, " columns; the limit is ", kMaxTargets);
  require(data.classes.empty() || data.classes.size() == n_targets, "y has ", n_targets,
          " columns, but there are ", data.classes.size(), " lists of classes");
  Model model;
  model.schema.n_columns = static_cast<std::uint32_t>(n_columns);
  model.schema.names = data.column_names;
  model.classes = data.classes;
  const std::vector<std::size_t> class_counts = model.class_counts();
  const std::size_t n_classes =
      std::accumulate(class_counts.begin(), class_counts.end(), std::size_t{0});
  require(n_classes <= kMaxClasses, "y has ", n_classes, " classes; the limit is ", kMaxClasses);
  model.base_scores.resize(class_counts.empty() ? n_targets : n_classes);
  model.validate();
  return model;
}

void check_warm_start_compatible(const Model& initial_model, const Model& model) {
  require(initial_model.schema.n_columns == model.schema.n_columns &&
              initial_model.schema.names == model.schema.names,
          "warm_start needs the columns of the first fit; pass the same columns or set "
          "warm_start=False");
  require(initial_model.classes == model.classes && initial_model.n_outputs() == model.n_outputs(),
          "warm_start needs the targets and classes of the first fit; pass the same ones or set "
          "warm_start=False");
}

std::vector<std::int8_t> make_monotone_signs(
    const std::optional<std::vector<std::int64_t>>& monotonic_cst,
    const ConditionParams& conditions, const Schema& schema) {
  if (!monotonic_cst) return {};
  require(monotonic_cst->size() == schema.n_columns, "monotonic_cst has ", monotonic_cst->size(),
          " values, but X has ", schema.n_columns, " columns");
  for (const std::int64_t sign : *monotonic_cst) check_range(sign, "monotonic_cst", -1, 1);
  const auto unconstrained_count =
      static_cast<std::size_t>(std::count(monotonic_cst->begin(), monotonic_cst->end(), 0));
  if (unconstrained_count == monotonic_cst->size()) return {};
  for (const auto& [column, vocabulary] : schema.vocabularies) {
    require((*monotonic_cst)[column] == 0, "monotonic_cst constrains column ", schema.label(column),
            ", which is categorical and so has no order; set its constraint to 0");
  }
  require(!conditions.oblique || unconstrained_count >= 2 + schema.vocabularies.size(),
          "oblique=True needs two numeric columns that monotonic_cst does not constrain; remove a "
          "constraint or set oblique=False");
  return {monotonic_cst->begin(), monotonic_cst->end()};
}

SplitterParams make_splitter_params(const ConditionParams& conditions, const Schema& schema,
                                    SplitSearchLimits limits) {
  const std::size_t numeric_count = schema.n_columns - schema.vocabularies.size();
  require(!conditions.multiway || !schema.vocabularies.empty(),
          "multiway=True needs a categorical column, but X has none; list one in "
          "categorical_features or set multiway=False");
  require(!conditions.oblique || numeric_count >= 2,
          "oblique=True needs at least two numeric columns, but X has ", numeric_count,
          " feature(s) of that type; set oblique=False");
  SplitterParams params;
  params.threshold_options.is_exact = limits.max_bins == kNoLimit;
  params.threshold_options.forced_scan = read_forced_scan();
  params.max_features = limits.max_features;
  if (conditions.multiway) {
    params.max_branches = std::min(kMaxBranches, static_cast<std::size_t>(limits.max_leaf_nodes));
  }
  params.oblique = conditions.oblique;
  return params;
}

BinningParams make_binning_params(const Schema& schema, std::int64_t max_bins, RandomKey seed_key) {
  BinningParams params{static_cast<std::size_t>(max_bins), {}, seed_key[kBinEdges]};
  for (const auto& [column, vocabulary] : schema.vocabularies)
    params.n_categories[column] = vocabulary.size();
  return params;
}

}  // namespace hornbeam
