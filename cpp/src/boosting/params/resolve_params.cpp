#include "boosting/params/resolve_params.hpp"

#include "boosting/params/param_values.hpp"
#include "data/binning/binned_table.hpp"
#include "ensemble/training_setup.hpp"
#include "objective/loss_table.hpp"

namespace hornbeam {
namespace {

constexpr std::int64_t kMaxSymmetricDepth = 16;

void check_declared_range(const char* name, std::optional<double> value, Interval range) {
  if (value && !range.contains(*value))
    throw_invalid_input(name, " must be ", describe_interval(range), "; got ", *value);
}

template <class Value>
void apply_declared_default(std::optional<Value>& value, const ParamSpec& spec) {
  if constexpr (std::is_scalar_v<Value>) {
    if (!value && spec.default_value) value = static_cast<Value>(*spec.default_value);
  }
}

/// A field that is not optional always has a value.
template <class Value>
void apply_declared_default(Value&, const ParamSpec&) {}

bool accepts_param(const LossDescriptor& loss, std::string_view name) {
  return std::count(loss.param_names.begin(), loss.param_names.end(), name) > 0;
}

/// Returns the losses that satisfy `predicate`, in the form "loss='a' or loss='b'".
template <class Predicate>
std::string list_losses(const Predicate& predicate) {
  std::string text;
  for (const LossDescriptor& loss : get_loss_table()) {
    if (predicate(loss))
      text += std::string(text.empty() ? "" : " or ") + "loss='" + loss.name + "'";
  }
  return text;
}

/// Chooses the default loss, and checks that the loss supports the targets and the parameters.
const LossDescriptor& select_loss(LossParams& params, bool has_classes, std::size_t n_targets) {
  if (!params.loss)
    params.loss = has_classes ? BoostingLoss::kLogLoss : BoostingLoss::kSquaredError;
  const LossDescriptor& loss = get_loss_descriptor(*params.loss);
  require((loss.task == LossTask::kClassification) == has_classes, "loss='", loss.name, "' is for ",
          get_loss_task(*params.loss), ", but y has ", has_classes ? "classes" : "no classes",
          "; choose another loss or leave it unset");
  require(!params.custom_loss || loss.is_replaceable_by_custom_loss,
          "custom_loss cannot replace loss='", loss.name, "'; leave loss unset");
  require(loss.task != LossTask::kSurvival || n_targets <= 2, "y has ", n_targets,
          " columns, but loss='", loss.name,
          "' needs one column of times, or two of lower and upper bounds");
  require(loss.task != LossTask::kRanking || n_targets == 1, "y has ", n_targets,
          " columns, but a ranker needs one column of relevance grades");
  LossParams::for_each_loss_param([&](const char* name, auto field, const ParamSpec&) {
    if (!(params.*field) || (accepts_param(loss, name) && !params.custom_loss)) return;
    const auto accepts = [name](const LossDescriptor& other) { return accepts_param(other, name); };
    throw_invalid_input(name, " needs ", list_losses(accepts), "; got ",
                        params.custom_loss ? "a custom loss" : loss.name);
  });
  return loss;
}

/// Rejects the parameters that would treat a mean and a standard deviation alike.
void check_std_params(const BoostingParams& params) {
  require(!*params.vector_leaves,
          "vector_leaves=True is not supported with loss='normal', whose two outputs have "
          "different units; omit it");
  const auto is_nonzero = [](auto sign) { return sign != 0; };
  const auto& signs = params.monotonic_cst;
  require(!signs || std::none_of(signs->begin(), signs->end(), is_nonzero),
          "monotonic_cst is not supported with loss='normal', because it would also constrain the "
          "standard deviation; omit it, or use loss='squared_error'");
}

void resolve_tree_shape(BoostingParams& params) {
  const bool is_limited_by_depth_only = params.max_depth.value_or(kNoLimit) != kNoLimit &&
                                        params.max_leaf_nodes.value_or(kNoLimit) == kNoLimit;
  if (!params.growth)
    params.growth = is_limited_by_depth_only ? Growth::kLevelWise : Growth::kLeafWise;
  const bool is_leaf_wise = params.growth == Growth::kLeafWise;
  if (!params.max_depth) params.max_depth = is_leaf_wise ? kNoLimit : 6;
  if (!params.max_leaf_nodes) params.max_leaf_nodes = is_leaf_wise ? 31 : kNoLimit;
  if (!params.min_samples_leaf) params.min_samples_leaf = kDefaultMinSamplesLeaf;
  if (params.growth == Growth::kSymmetric) {
    check_range(*params.max_depth, "max_depth of a symmetric tree", 1, kMaxSymmetricDepth);
    check_range(*params.max_bins, "max_bins of a symmetric tree", 2, kMaxByteBins);
    require(!params.multiway,
            "multiway=True is not supported with growth='symmetric', in which all "
            "nodes of a level have the same split; choose another growth");
  }
  require(!*params.ordered || params.growth == Growth::kSymmetric,
          "ordered=True needs growth='symmetric'");
  require(!params.interaction_cst || !params.oblique,
          "oblique=True can combine any columns, which would violate interaction_cst; omit one of "
          "them");
}

void resolve_sampling(BoostingParams& params, std::int64_t n_columns) {
  const bool samples_by_gradient = params.sampling == Sampling::kGradient;
  if (!params.subsample) params.subsample = samples_by_gradient ? 0.25 : 1;
  require(!samples_by_gradient || params.subsample < 1.0,
          "sampling='gradient' has no effect with subsample=1; set subsample below 1");
  resolve_parameter(params.max_features, "max_features", n_columns, 1, n_columns);
  resolve_parameter(params.max_features_per_tree, "max_features_per_tree", n_columns, 1, n_columns);
}

/// Each pair of columns gets `n_encoded_targets` features: one for each target, or for each class.
void resolve_target_encoding(BoostingParams& params, std::size_t n_encoded_targets) {
  require(params.target_statistics != false || params.max_combinations.value_or(0) == 0,
          "max_combinations has no effect with target_statistics=False; omit one of them");
  require(
      params.target_statistics != true || !params.multiway,
      "multiway=True has no effect with target_statistics=True, which encodes every categorical "
      "column as numbers; omit one of them");
  constexpr std::size_t kMaxPairFeatures = 16;
  if (!params.max_combinations)
    params.max_combinations = grows_stumps(params) ? 0 : kMaxPairFeatures / n_encoded_targets;
}

void resolve_early_stopping(BoostingParams& params, bool has_validation_set) {
  const bool has_stopping_param =
      params.validation_fraction || params.validation_split || params.n_iter_no_change;
  if (!params.early_stopping) params.early_stopping = has_validation_set || has_stopping_param;
  require(*params.early_stopping || !has_stopping_param,
          "validation_fraction, validation_split and n_iter_no_change have no effect with "
          "early_stopping=False; omit them, or enable early stopping");
  require(!has_validation_set || !(params.validation_fraction || params.validation_split),
          params.validation_fraction ? "validation_fraction" : "validation_split",
          " has no effect when X_val is given; omit one of them");
  require(!params.custom_loss || !params.metrics.empty() ||
              !(*params.early_stopping || has_validation_set),
          "a custom loss returns only derivatives, so validation needs a metric; set metric");
  if (!*params.early_stopping) return;
  if (!params.n_iter_no_change) params.n_iter_no_change = 10;
  if (has_validation_set) return;
  if (!params.validation_split) params.validation_split = ValidationSplit::kRandom;
  if (!params.validation_fraction) params.validation_fraction = 0.1;
}

/// Returns the maximum, over the features, of the number of rows outside the feature's largest bin.
/// The result is capped at `limit`.
std::size_t count_separable_rows(const BinnedTable& table, std::size_t limit) {
  std::size_t separable_count = 0;
  for (std::size_t index = 0; index < table.sparse().size(); ++index) {
    const auto& extent = table.sparse()[index];
    separable_count = std::max<std::size_t>(separable_count, extent.end - extent.begin);
  }
  for (const std::uint32_t column : table.splittable_columns()) {
    if (separable_count >= limit) break;
    const BinView bins = table.get_bin_views(table.n_rows())[column];
    if (bins.n_bins > limit + 1) return limit;
    std::vector<std::size_t> row_counts(bins.n_bins);
    for (std::size_t row = 0; row < table.n_rows(); ++row) ++row_counts[bins[row]];
    table.distribution().all_reduce(row_counts);
    const std::size_t largest_count = *std::max_element(row_counts.begin(), row_counts.end());
    separable_count = std::max(
        separable_count, table.distribution().get_global_count(table.n_rows()) - largest_count);
  }
  return std::min(separable_count, limit);
}

}  // namespace

BoostingParams resolve_params(BoostingParams params, const TrainingData& data,
                              bool has_validation_set) {
  const std::size_t n_targets = data.training.targets.n_columns();
  const std::size_t n_classes = data.classes.empty() ? 0 : count_labels(data.classes[0]);
  const LossDescriptor& loss = select_loss(params, !data.classes.empty(), n_targets);
  BoostingParams::for_each_param([&](const char* name, auto field, const ParamSpec& spec) {
    check_declared_range(name, get_numeric_value(params.*field), spec.range);
    apply_declared_default(params.*field, spec);
  });
  // The defaults of the parameters of other losses do not apply.
  LossParams::for_each_loss_param([&](const char* name, auto field, const ParamSpec&) {
    if (!accepts_param(loss, name)) (params.*field).reset();
  });
  if (loss.resolve_params) loss.resolve_params(params, n_targets);
  if (estimates_std(params.loss)) check_std_params(params);
  // With a `learning_rate` above 2, a squared-error step overshoots by more than the error that it
  // corrects.
  if (data.classes.empty())
    check_declared_range("learning_rate", params.learning_rate, {0, 2, /*excludes_min=*/true});
  resolve_tree_shape(params);
  resolve_sampling(params, static_cast<std::int64_t>(data.training.features.n_columns()));
  resolve_target_encoding(params, n_classes > 2                ? n_classes
                                  : is_survival(params.loss)   ? 1
                                  : estimates_std(params.loss) ? 2
                                                               : n_targets);
  resolve_early_stopping(params, has_validation_set);
  return params;
}

std::int64_t choose_min_samples_leaf(const BoostingParams& params, const BinnedTable& table) {
  // This allows one leaf for each combination of four binary factors.
  constexpr std::size_t kMinLeafCount = 16;
  const std::size_t row_count = table.distribution().get_global_count(table.n_rows());
  const auto sample_size =
      static_cast<std::size_t>(static_cast<double>(row_count) * *params.subsample);
  const std::size_t leaf_size = std::min(
      sample_size / kMinLeafCount, count_separable_rows(table, 2 * kDefaultMinSamplesLeaf) / 2);
  return std::max<std::int64_t>(1, static_cast<std::int64_t>(leaf_size));
}

}  // namespace hornbeam
