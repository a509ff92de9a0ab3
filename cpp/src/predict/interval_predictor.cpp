#include "predict/interval_predictor.hpp"

#include <algorithm>
#include <cmath>

#include "util/gradual_underflow.hpp"
#include "util/parallel.hpp"

namespace hornbeam {
namespace {

void check_has_intervals(const Model& model) {
  if (model.intervals) return;
  require(model.classes.empty(), "a classifier has no prediction intervals; use predict_proba");
  require(model.prediction_type == PredictionType::kTargets,
          "a ranking or survival model has no prediction intervals; they need a regression loss, "
          "such as loss='squared_error'");
  require(model.link != Link::kAscending,
          "a model of quantiles has no separate prediction intervals; use the columns of predict "
          "as the bounds, or fit with loss='squared_error'");
  throw_invalid_input(
      "this model has no prediction intervals, which are calibrated on held-out rows during "
      "training; fit GradientBoostingRegressor with n_estimators='auto', early stopping enabled, "
      "a built-in loss and enough rows to hold some out, or fit a regression "
      "forest. Imported models, and boosted models from earlier versions, must be trained again");
}

/// Returns infinity if there were too few calibration rows to guarantee `coverage`.
double find_conformity_score(const std::vector<double>& scores, double coverage) {
  // The tolerance keeps a product such as 0.55 * 100 from rounding up to the next score.
  const double position = std::ceil(coverage * static_cast<double>(scores.size() + 1) - 1e-9);
  const std::size_t index = static_cast<std::size_t>(std::max(position, 1.0)) - 1;
  return index < scores.size() ? scores[index] : HUGE_VAL;
}

}  // namespace

IntervalPredictor::IntervalPredictor(const Model& model, const FeatureReader& reader)
    : model_(model), reader_(reader) {
  check_has_intervals(model);
  for (const TargetIntervals& target : model.intervals->targets)
    scale_predictors_.emplace_back(
        std::shared_ptr<const Model>(model.intervals, &target.scale_model));
}

void IntervalPredictor::write_intervals(const TableView& table, PointPredictions predictions,
                                        double coverage, double* out, Executor& executor) const {
  constexpr std::size_t kRowsPerTask = 1024;
  const IntervalModel& intervals = *model_.intervals;
  const std::size_t target_count = intervals.targets.size();
  const std::size_t output_count = model_.n_outputs();
  const std::size_t outputs_per_target = output_count / target_count;
  const std::size_t feature_count = intervals.features.size();
  const std::size_t input_count = feature_count + outputs_per_target;
  parallel_for_blocks(executor, table.n_rows(), kRowsPerTask, [&](Range rows, std::size_t) {
    const GradualUnderflowScope gradual_underflow;
    const std::size_t row_count = rows.size();
    FeatureReader::Buffers buffers;
    const TableView features = reader_.read_features(table, rows, buffers);
    std::vector<double> inputs(input_count * row_count);  // Column-major.
    const TableView input_table(row_count, input_count, ColumnView::of(inputs.data()),
                                static_cast<std::ptrdiff_t>(row_count * sizeof(double)));
    for (std::size_t i = 0; i < feature_count; ++i) {
      read_column(features.column(intervals.features[i]), nullptr, {0, row_count},
                  &inputs[i * row_count]);
    }
    double* const target_scores = &inputs[feature_count * row_count];
    std::vector<double> scales(row_count);
    for (std::size_t target_index = 0; target_index < target_count; ++target_index) {
      const double* source =
          predictions.raw_scores + rows.begin * output_count + target_index * outputs_per_target;
      for (std::size_t k = 0; k < outputs_per_target; ++k) {
        for (std::size_t i = 0; i < row_count; ++i)
          target_scores[k * row_count + i] = source[i * output_count + k];
      }
      const TargetIntervals& target = intervals.targets[target_index];
      const double score = find_conformity_score(target.scores, coverage);
      scale_predictors_[target_index].predict(input_table, Output::kResponse, scales.data());
      for (std::size_t i = 0; i < row_count; ++i) {
        const std::size_t index = (rows.begin + i) * target_count + target_index;
        const auto compute_bound = [&](double sign) {
          const double bound =
              predictions.responses[index] + (target.center + sign * score) * scales[i];
          // An infinite score, scale or prediction can give NaN, which means an unbounded side.
          return target.bounds.clip(std::isnan(bound) ? sign * HUGE_VAL : bound);
        };
        out[2 * index] = compute_bound(-1);
        out[2 * index + 1] = compute_bound(1);
      }
    }
  });
}

}  // namespace hornbeam
