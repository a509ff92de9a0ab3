#include "boosting_callbacks.hpp"

namespace hornbeam::python {
namespace {

using ColumnMajorArray = py::array_t<double, py::array::f_style | py::array::forcecast>;

constexpr double kProgressIntervalSeconds = 0.25;

/// Passes copies of the arrays, because `function` may keep or modify them.
py::object call_with_rows(py::handle function, const ScoredRows& rows) {
  const auto copy_column = [&](const auto* values) -> py::object {
    if (!values) return py::none();
    return py::array(rows.n_rows, values);
  };
  return function(ColumnMajorArray({rows.n_rows, rows.n_targets}, rows.targets),
                  ColumnMajorArray({rows.n_rows, rows.n_outputs}, rows.scores),
                  copy_column(rows.weights), copy_column(rows.groups));
}

CustomLoss make_custom_loss(py::handle function, GilRelease& released_gil) {
  return [function, &released_gil](const ScoredRows& rows, double* gradients, double* hessians) {
    released_gil.call_with_gil([&] {
      const auto [gradient_array, hessian_array] =
          call_with_rows(function, rows).cast<std::pair<ColumnMajorArray, ColumnMajorArray>>();
      const auto n_values = static_cast<py::ssize_t>(rows.n_rows * rows.n_outputs);
      if (gradient_array.size() != n_values || hessian_array.size() != n_values)
        throw py::value_error(
            "the custom loss must return one gradient and one Hessian for each score");
      std::copy_n(gradient_array.data(), n_values, gradients);
      std::copy_n(hessian_array.data(), n_values, hessians);
    });
  };
}

py::object call_with_progress(py::handle function, const Progress& progress,
                              std::optional<double> training_loss) {
  py::dict metrics;
  for (const MetricHistory& history : progress.history)
    metrics[py::str(history.name)] = history.values.back();
  if (training_loss) metrics["training loss"] = *training_loss;
  return function(progress.round, progress.n_rounds, progress.seconds, metrics);
}

}  // namespace

void install_callbacks(const BoostingCallbacks& callbacks, GilRelease& released_gil,
                       BoostingParams& params, BoostingControl& control) {
  if (!callbacks.loss.is_none())
    params.custom_loss = make_custom_loss(callbacks.loss, released_gil);
  for (const auto& [name, function_or_none, greater_is_better] : callbacks.metrics) {
    Metric& metric = params.metrics.emplace_back(Metric{name, {}, greater_is_better});
    if (function_or_none.is_none()) continue;
    metric.evaluate = [function = py::handle(function_or_none),
                       &released_gil](const ScoredRows& rows) {
      return released_gil.call_with_gil(
          [&] { return call_with_rows(function, rows).cast<double>(); });
    };
  }
  control.on_round = [&callbacks, &released_gil, next_update_time = callbacks.progress_delay](
                         const Progress& progress) mutable {
    const bool should_stop = !callbacks.on_round.is_none() && released_gil.call_with_gil([&] {
      return call_with_progress(callbacks.on_round, progress, {}).cast<bool>();
    });
    // A progress bar that is already visible always shows the last round.
    const bool completes_bar =
        progress.round == progress.n_rounds && next_update_time > callbacks.progress_delay;
    if (callbacks.show_progress.is_none() ||
        (progress.seconds < next_update_time && !completes_bar))
      return should_stop;
    next_update_time = progress.seconds + kProgressIntervalSeconds;
    std::optional<double> training_loss;
    if (progress.history.empty() && progress.compute_training_loss)
      training_loss = progress.compute_training_loss();
    released_gil.call_with_gil(
        [&] { call_with_progress(callbacks.show_progress, progress, training_loss); });
    return should_stop;
  };
}

}  // namespace hornbeam::python
