#include "boosting/derived/calendar_selection.hpp"

#include "boosting/derived/time_splits.hpp"
#include "features/derived/derived_table.hpp"
#include "features/derived/row_sample.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

/// The pilot models of one set of columns, one for each split.
class PilotValidation {
 public:
  PilotValidation(const TrainingData& data, const std::vector<std::uint32_t>& omitted_columns,
                  const BoostingParams& params, const std::vector<PilotSplit>& splits,
                  Executor& executor)
      : data_(data), features_(data.training.features) {
    for (const std::uint32_t column : omitted_columns)
      features_.set_column(column, make_all_missing_view());
    data_.training.features = features_.view();
    for (const PilotSplit& split : splits) {
      const PilotModel& pilot = pilots_.emplace_back(data_, params, split, executor);
      for (const double loss : pilot.compute_batch_losses(executor)) losses_.push_back(loss);
    }
  }

  const std::vector<double>& losses() const { return losses_; }

  /// Returns, for each of `columns`, the decrease in loss from a permutation to its true values.
  std::vector<LossDecrease> measure_importances(const std::vector<std::uint32_t>& columns,
                                                Executor& executor) const {
    std::vector<std::vector<double>> permuted_losses(columns.size());
    for (const PilotModel& pilot : pilots_) {
      const auto losses = pilot.compute_permuted_losses(columns, executor);
      for (std::size_t i = 0; i < columns.size(); ++i)
        permuted_losses[i].insert(permuted_losses[i].end(), losses[i].begin(), losses[i].end());
    }
    std::vector<LossDecrease> importances;
    for (const std::vector<double>& losses : permuted_losses)
      importances.emplace_back(losses, losses_);
    return importances;
  }

 private:
  TrainingData data_;
  FeatureColumns features_;
  std::deque<PilotModel> pilots_;
  std::vector<double> losses_;
};

/// Whether the last of `losses`, the batch losses of forward validation, is far above those of all
/// earlier splits.
bool is_last_loss_extreme(std::vector<double> losses) {
  if (losses.size() <= kPilotBatchCount) return true;
  const double last_loss = losses.back();
  losses.resize(losses.size() - kPilotBatchCount);
  if (contains_if(losses, [](double loss) { return std::isnan(loss); })) return true;
  std::sort(losses.begin(), losses.end());
  const double median = losses[losses.size() / 2];
  return last_loss - median > 2 * (losses.back() - median);
}

/// Runs the tests on a local sample of the training rows, which is widened by all candidates.
class CalendarValidator {
 public:
  CalendarValidator(const ValidationSetup& setup, const BoostingParams& user_params,
                    const DerivedFeaturePlan& plan, std::optional<std::uint32_t> time_column,
                    Executor& executor)
      : executor_(executor),
        sample_(make_sample(setup, plan)),
        data_(make_sampled_data(setup.data(), sample_)),
        examples_(select_examples(data_.training, make_indices<std::uint32_t>(sample_.size()))),
        params_(make_pilot_params(data_, user_params)),
        widened_({data_, examples_, params_, {plan.calendar, {}}}, executor),
        splitter_(examples_, get_times(setup, plan, time_column)) {}

  /// Returns the batch losses of forecasts without `omitted_columns`.
  std::vector<double> compute_forecast_losses(
      const std::vector<std::uint32_t>& omitted_columns) const {
    return validate_without(omitted_columns, splitter_.make_forward_splits()).losses();
  }

  /// Returns the candidates that help a model without `omitted_columns`.
  std::vector<CalendarFeature> select_features(std::vector<std::uint32_t> omitted_columns,
                                               bool allows_annual_features) const {
    const std::vector<CalendarFeature>& candidates = widened_.features().calendar;
    std::vector<std::uint32_t> short_columns, annual_columns;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      (is_annual(candidates[i]) ? annual_columns : short_columns)
          .push_back(static_cast<std::uint32_t>(get_first_column() + i));
    }
    // Between blocks, an annual feature would help merely by interpolating the time.
    omit_useless_columns(short_columns, splitter_.make_blocked_splits(), omitted_columns);
    if (allows_annual_features) {
      omit_useless_columns(annual_columns, splitter_.make_forward_splits(), omitted_columns);
    } else {
      omitted_columns.insert(omitted_columns.end(), annual_columns.begin(), annual_columns.end());
    }
    std::vector<CalendarFeature> features;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (!contains_value(omitted_columns, get_first_column() + i))
        features.push_back(candidates[i]);
    }
    return features;
  }

 private:
  /// The index of the first candidate among the columns of the widened table.
  std::size_t get_first_column() const { return data_.training.features.n_columns(); }

  /// Adds to `omitted_columns` those of `tested_columns` that do not help on `splits`.
  void omit_useless_columns(const std::vector<std::uint32_t>& tested_columns,
                            const std::vector<PilotSplit>& splits,
                            std::vector<std::uint32_t>& omitted_columns) const {
    constexpr double kMinImportanceTStatistic = 2, kMinGainTStatistic = 1;
    if (tested_columns.empty() || splits.empty()) return;
    std::vector<std::uint32_t> all_columns = omitted_columns;
    all_columns.insert(all_columns.end(), tested_columns.begin(), tested_columns.end());
    const std::vector<LossDecrease> importances =
        validate_without(omitted_columns, splits).measure_importances(tested_columns, executor_);
    for (std::size_t i = 0; i < tested_columns.size(); ++i) {
      if (!importances[i].is_significant(kMinImportanceTStatistic))
        omitted_columns.push_back(tested_columns[i]);
    }
    if (omitted_columns.size() == all_columns.size()) return;
    // A model can rely on a feature that it would be better without, so retraining must confirm it.
    const std::vector<double> baseline_losses = validate_without(all_columns, splits).losses();
    const LossDecrease gain(baseline_losses, validate_without(omitted_columns, splits).losses());
    if (!gain.is_significant(kMinGainTStatistic)) omitted_columns = all_columns;
  }

  static RowSample make_sample(const ValidationSetup& setup, const DerivedFeaturePlan& plan) {
    constexpr std::size_t kMinSize = 2000, kMaxSize = 40'000, kMaxValues = 1 << 20;
    auto columns = make_indices<std::uint32_t>(setup.data().training.features.n_columns());
    erase_matching(columns, [&](std::uint32_t i) { return contains_value(plan.text_columns, i); });
    return {setup.examples(), columns, std::clamp(kMaxValues / columns.size(), kMinSize, kMaxSize)};
  }

  static TrainingData make_sampled_data(TrainingData data, const RowSample& sample) {
    data.training = sample.table();
    data.training.groups.reset();
    return data;
  }

  ColumnView get_times(const ValidationSetup& setup, const DerivedFeaturePlan& plan,
                       std::optional<std::uint32_t> time_column) const {
    if (time_column) return sample_.column(*time_column);
    if (setup.dependence().source == GroupSource::kTimeBlocks) return *sample_.table().groups;
    return sample_.column(plan.calendar[0].columns[0]);
  }

  PilotValidation validate_without(const std::vector<std::uint32_t>& columns,
                                   const std::vector<PilotSplit>& splits) const {
    return {widened_.data(), columns, params_, splits, executor_};
  }

  Executor& executor_;
  const RowSample sample_;
  const TrainingData data_;
  const Examples examples_;
  const BoostingParams params_;
  const DerivedTable widened_;
  const TimeSplitter splitter_;
};

}  // namespace

// After an InvalidInput, either the splits are too small for the loss, or the fit itself will
// report the error.
CalendarSelection select_calendar_features(const ValidationSetup& setup,
                                           const BoostingParams& params,
                                           const DerivedFeaturePlan& plan,
                                           std::optional<std::uint32_t> tested_column,
                                           Executor& executor) try {
  if (plan.calendar.empty() && !tested_column) return {};
  const CalendarValidator validator(setup, params, plan, tested_column, executor);
  if (!tested_column) return {validator.select_features({}, /*allows_annual_features=*/true)};
  const std::vector<double> losses = validator.compute_forecast_losses({*tested_column});
  if (is_last_loss_extreme(losses))
    return {validator.select_features({}, /*allows_annual_features=*/false)};
  // A full model memorizes much more than a pilot does, so the timestamp has to prove useful.
  constexpr double kMinTimeTStatistic = 2;
  const LossDecrease gain(losses, validator.compute_forecast_losses({}));
  if (gain.is_significant(kMinTimeTStatistic))
    return {validator.select_features({}, /*allows_annual_features=*/true)};
  return {validator.select_features({*tested_column}, /*allows_annual_features=*/true),
          /*should_hide_time=*/true};
} catch (const InvalidInput&) {
  return {plan.calendar};
}

bool has_recent_shift(const ValidationSetup& setup, const BoostingParams& params,
                      const DerivedFeaturePlan& plan, std::uint32_t time_column,
                      Executor& executor) try {
  const CalendarValidator validator(setup, params, plan, time_column, executor);
  return is_last_loss_extreme(validator.compute_forecast_losses({time_column}));
} catch (const InvalidInput&) {
  return false;
}

}  // namespace hornbeam
