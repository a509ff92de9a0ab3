#include "boosting/intervals/interval_fitting.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "boosting/core/training_run.hpp"
#include "boosting/intervals/interval_sample.hpp"
#include "ensemble/training_setup.hpp"
#include "hornbeam/predictor.hpp"
#include "model/interval_model.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kCrossFitCount = 4;
constexpr std::size_t kMaxConformityScores = 999;
constexpr std::size_t kMinScaleLeafRows = 40;
/// With fewer rows, intervals are centered on the prediction and are not clipped.
constexpr std::size_t kMinRowsForShape = 100;

/// Fits the intervals of one target.
class TargetIntervalFitter {
 public:
  TargetIntervalFitter(const IntervalSample& sample, std::size_t target_index, std::uint64_t seed)
      : sample_(sample), targets_(sample.targets[target_index]) {
    for (const ScaleFeature& feature : sample.features) {
      columns_.push_back(ColumnView::of(feature.codes.data()));
      columns_.back().is_categorical = feature.is_categorical;
    }
    const std::size_t outputs_per_target = sample.scores.size() / sample.targets.size();
    for (std::size_t k = 0; k < outputs_per_target; ++k)
      columns_.push_back(
          ColumnView::of(sample.scores[target_index * outputs_per_target + k].data()));
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      residuals_.push_back(targets_[i] - sample.predictions[target_index][i]);
      parts_.push_back(RandomKey(seed)[sample.group_keys[i]].draw_below(kCrossFitCount));
      mean_distance_ += sample.weights[i] * std::abs(residuals_[i]);
      total_weight_ += sample.weights[i];
    }
    mean_distance_ /= total_weight_;
    // The square root limits the influence of outliers. The gamma loss needs positive targets.
    constexpr double kMinMeanDistance = 1e-200, kDistanceFloor = 0.01;
    mean_distance_ = std::max(mean_distance_, kMinMeanDistance);
    for (const double residual : residuals_)
      root_distances_.push_back(std::sqrt(std::abs(residual) / mean_distance_ + kDistanceFloor));
  }

  bool has_finite_residuals() const { return std::isfinite(mean_distance_); }

  TargetIntervals fit(Executor& executor) const {
    TargetIntervals intervals;
    std::vector<double> scores(targets_.size());
    // The last job excludes no rows, and fits the final scale model.
    const auto run_job = [&](std::size_t part, std::size_t /*worker*/, Executor& job_executor) {
      Model scale_model = fit_scale_model(part, job_executor);
      if (part == kCrossFitCount) {
        restore_thresholds(scale_model);
        intervals.scale_model = std::move(scale_model);
        return;
      }
      std::vector<double> scales(scores.size());
      Predictor(std::move(scale_model)).predict(get_inputs(), Output::kResponse, scales.data());
      for (std::size_t i = 0; i < scores.size(); ++i) {
        if (parts_[i] == part) scores[i] = std::clamp(residuals_[i] / scales[i], -1e100, 1e100);
      }
    };
    train_trees_in_parallel(kCrossFitCount + 1, executor, run_job);
    intervals.center = find_center(scores);
    for (double& score : scores) score = std::abs(score - intervals.center);
    intervals.scores = compute_score_quantiles(scores);
    intervals.bounds = find_target_bounds();
    return intervals;
  }

 private:
  TableView get_inputs() const { return {targets_.size(), columns_}; }

  /// Returns the midpoint of the shortest range with 90% of `values`. Intervals around it are
  /// narrower than those around 0 if the residuals are skewed.
  static double find_center(std::vector<double> values) {
    if (values.size() < kMinRowsForShape) return 0;
    std::sort(values.begin(), values.end());
    const std::size_t length = values.size() * 9 / 10;
    std::size_t best = 0;
    for (std::size_t i = 1; i + length < values.size(); ++i) {
      if (values[i + length] - values[i] < values[best + length] - values[best]) best = i;
    }
    return (values[best] + values[best + length]) / 2;
  }

  static BoostingParams make_scale_params(std::size_t row_count) {
    BoostingParams params;
    params.loss = BoostingLoss::kGamma;
    // A small sample supports less variation in the scale.
    params.n_estimators = static_cast<std::int64_t>(
        std::clamp(0.6 * std::sqrt(static_cast<double>(row_count)), 10.0, 50.0));
    params.learning_rate = 0.12;
    params.max_leaf_nodes = 8;
    params.min_samples_leaf = kMinScaleLeafRows;
    params.l2_regularization = 20;
    params.max_bins = 64;
    params.target_statistics = false;
    return params;
  }

  Model fit_scale_model(std::size_t excluded_part, Executor& executor) const {
    std::vector<double> weights(targets_.size());
    std::size_t row_count = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (parts_[i] == excluded_part) continue;
      // The regularization assumes a mean weight of 1, and training rejects tiny weights.
      constexpr double kMinWeight = 1e-20;
      weights[i] = std::max(
          sample_.weights[i] / total_weight_ * static_cast<double>(weights.size()), kMinWeight);
      ++row_count;
    }
    Model scale_model;
    scale_model.schema.n_columns = static_cast<std::uint32_t>(columns_.size());
    scale_model.link = Link::kExp;
    scale_model.base_scores = {0};
    if (row_count >= 2 * kMinScaleLeafRows) {
      const LabelledTable table{get_inputs(),
                                {weights.size(), ColumnView::of(root_distances_.data())},
                                ColumnView::of(weights.data())};
      const BoostingTask task({table, {}, {}}, make_scale_params(row_count), {}, {}, {}, executor);
      TrainingRun run(task);
      while (!run.is_done()) run.grow_round(executor);
      scale_model = run.finish().model;
      // A column without values in these rows is still numeric at prediction.
      scale_model.schema.kinds.clear();
    }
    // The raw scores are logarithms, so doubling them reverses the square root.
    scale_model.base_scores[0] = 2 * scale_model.base_scores[0] + portable_log(mean_distance_);
    for (Tree& tree : scale_model.trees) {
      for (double& value : tree.leaf_values) value *= 2;
    }
    return scale_model;
  }

  /// Converts thresholds on the codes of numeric features to thresholds on their values.
  void restore_thresholds(Model& scale_model) const {
    for (Tree& tree : scale_model.trees) {
      for (Node& node : tree.nodes) {
        if (node.type != NodeType::kThreshold || node.operand >= sample_.features.size()) continue;
        const std::vector<double>& edges = sample_.features[node.operand].edges;
        if (node.threshold < 0) {
          node.threshold = -HUGE_VAL;
        } else if (node.threshold < static_cast<double>(edges.size())) {
          node.threshold = edges[static_cast<std::size_t>(node.threshold)];
        } else {
          node.threshold = HUGE_VAL;
        }
      }
    }
  }

  /// A new score is at most the i-th smallest of n scores with probability i / (n + 1).
  std::vector<double> compute_score_quantiles(const std::vector<double>& scores) const {
    std::vector<std::pair<double, double>> weighted_scores;
    for (std::size_t i = 0; i < scores.size(); ++i)
      weighted_scores.emplace_back(scores[i], sample_.weights[i]);
    std::sort(weighted_scores.begin(), weighted_scores.end());
    const auto row_count = static_cast<double>(scores.size());
    std::vector<double> quantiles(std::min(scores.size(), kMaxConformityScores));
    const double weight_step = total_weight_ * (row_count + 1) / row_count /
                               static_cast<double>(quantiles.size() + 1) * (1 - 1e-9);
    std::size_t index = 0;
    double cumulative_weight = weighted_scores[0].second;
    for (std::size_t i = 0; i < quantiles.size(); ++i) {
      while (cumulative_weight < weight_step * static_cast<double>(i + 1) &&
             index + 1 < scores.size())
        cumulative_weight += weighted_scores[++index].second;
      quantiles[i] = weighted_scores[index].first;
    }
    return quantiles;
  }

  /// An extreme that many rows share, such as a cap, is a limit of the target, and so is 0 if no
  /// target is negative. Any other extreme may be exceeded by new rows.
  ClipBounds find_target_bounds() const {
    constexpr std::size_t kMinRepeatCount = 5;
    ClipBounds bounds;
    if (targets_.size() < kMinRowsForShape) return bounds;
    const auto is_limit = [&](double value) {
      return static_cast<std::size_t>(std::count(targets_.begin(), targets_.end(), value)) >=
             std::max(targets_.size() / 100, kMinRepeatCount);
    };
    const auto [min_target, max_target] = std::minmax_element(targets_.begin(), targets_.end());
    if (*min_target >= 0) bounds.lower = 0;
    if (is_limit(*min_target)) bounds.lower = *min_target;
    if (is_limit(*max_target)) bounds.upper = *max_target;
    return bounds;
  }

  const IntervalSample& sample_;
  const std::vector<double>& targets_;
  std::vector<ColumnView> columns_;  // The inputs of the scale model.
  std::vector<double> residuals_;
  std::vector<double> root_distances_;  // The targets of the scale model.
  std::vector<std::size_t> parts_;      // The cross-fitting part of each row.
  double mean_distance_ = 0;
  double total_weight_ = 0;
};

/// Returns the factor by which the final model's errors are expected to be smaller than those of
/// the folds, which had fewer training rows. Held-out error exceeds its limit for infinite data by
/// about half of its difference from the training error, and that excess falls with the square root
/// of the row count.
double estimate_error_factor(const IntervalSample& sample, std::size_t target_index,
                             double omitted_fraction) {
  if (omitted_fraction == 0) return 1;
  const auto sum_errors = [&](const std::vector<double>& predictions) {
    double sum = 0;
    for (std::size_t i = 0; i < predictions.size(); ++i)
      sum += sample.weights[i] * std::abs(sample.targets[target_index][i] - predictions[i]);
    return sum;
  };
  const double relative_excess = 1 - sum_errors(sample.training_predictions[target_index]) /
                                         sum_errors(sample.predictions[target_index]);
  return relative_excess > 0 ? 1 - relative_excess / 2 * (1 - std::sqrt(1 - omitted_fraction)) : 1;
}

}  // namespace

bool supports_intervals(const BoostingParams& params, const TrainingData& data) {
  // The raw score of a custom loss need not be on the scale of the target.
  if (!data.classes.empty() || params.custom_loss) return false;
  const LossDescriptor& loss =
      get_loss_descriptor(params.loss.value_or(BoostingLoss::kSquaredError));
  return loss.task == LossTask::kRegression && !loss.estimates_quantiles;
}

void fit_intervals(const HeldOutRows& held_out, std::uint64_t seed, Model& model,
                   Executor& executor) {
  const IntervalSample sample = gather_interval_sample(held_out, model, executor);
  const auto intervals = std::make_shared<IntervalModel>();
  for (const ScaleFeature& feature : sample.features) intervals->features.push_back(feature.index);
  for (std::size_t target_index = 0; target_index < sample.targets.size(); ++target_index) {
    const TargetIntervalFitter fitter(sample, target_index, seed);
    if (!fitter.has_finite_residuals()) return;
    TargetIntervals& target = intervals->targets.emplace_back(fitter.fit(executor));
    if (model.link == Link::kLogistic)
      target.bounds = {std::max(target.bounds.lower, 0.0), std::min(target.bounds.upper, 1.0)};
    target.scale_model.base_scores[0] +=
        portable_log(estimate_error_factor(sample, target_index, held_out.omitted_fraction));
  }
  model.intervals = intervals;
}

}  // namespace hornbeam
