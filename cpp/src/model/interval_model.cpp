#include "model/interval_model.hpp"

#include <cmath>

#include "model/conditions.hpp"
#include "model/error_context.hpp"

namespace hornbeam {
namespace {

void validate_interval_features(const Model& model) {
  // Prediction reads only the features that the model's own trees need.
  std::vector<bool> is_read(model.schema.n_features());
  for (const Tree& tree : model.trees) {
    for (const Node& node : tree.nodes)
      for_each_split_feature(tree, node, [&](std::uint32_t feature) { is_read[feature] = true; });
  }
  for (const std::uint32_t feature : model.intervals->features) {
    require(feature < model.schema.n_unencoded_features() && is_read[feature], "feature ", feature,
            " is not a column or derived feature that a split of the model reads");
    is_read[feature] = false;  // Rejects a duplicate.
  }
}

void validate_target_intervals(const TargetIntervals& target, std::size_t input_count) {
  const Schema& schema = target.scale_model.schema;
  require(schema.n_columns == input_count && schema.kinds.empty(), "the scale model has ",
          schema.n_columns, " columns; expected ", input_count, " columns without kinds");
  target.scale_model.validate();
  require(std::isfinite(target.center), "center must be finite; got ", target.center);
  require(!target.scores.empty(), "the list of conformity scores is empty");
  double previous_score = 0;
  for (const double score : target.scores) {
    require(score >= previous_score && std::isfinite(score),
            "conformity scores must be finite, non-negative and ascending; got ", score, " after ",
            previous_score);
    previous_score = score;
  }
  const auto [lower, upper] = target.bounds;
  require(lower <= upper && lower < HUGE_VAL && upper > -HUGE_VAL, "the target bounds [", lower,
          ", ", upper, "] contain no finite value");
}

}  // namespace

void validate_intervals(const Model& model) try {
  if (!model.intervals) return;
  const IntervalModel& intervals = *model.intervals;
  require(model.classes.empty() && model.link != Link::kAscending &&
              model.prediction_type == PredictionType::kTargets,
          "the model must predict numeric targets");
  const std::size_t target_count = intervals.targets.size();
  const std::size_t expected_count = model.link == Link::kNormal ? 1 : model.n_outputs();
  require(target_count == expected_count, "there are ", target_count, " targets; expected ",
          expected_count);
  validate_interval_features(model);
  for_each_with_location(intervals.targets, "target", [&](const auto& target, std::size_t) {
    validate_target_intervals(target, intervals.features.size() + model.n_outputs() / target_count);
  });
} catch (const InvalidInput& error) {
  throw_invalid_input("prediction intervals: ", error.what());
}

}  // namespace hornbeam
