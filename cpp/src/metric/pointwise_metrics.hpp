// The metrics that are weighted means of a value for each row. Most reuse the kernels of a loss.
#pragma once

#include "metric/metric_table.hpp"

namespace hornbeam {

MetricFunction make_log_loss_metric(const MetricContext& context);
/// For multilabel targets, the accuracy is averaged over the labels.
MetricFunction make_accuracy_metric(const MetricContext& context);
MetricFunction make_rmse_metric(const MetricContext& context);
MetricFunction make_mae_metric(const MetricContext& context);
/// Uses the levels in `quantile`, or 0.5 if the loss has none.
MetricFunction make_pinball_metric(const MetricContext& context);
MetricFunction make_poisson_deviance_metric(const MetricContext& context);
MetricFunction make_gamma_deviance_metric(const MetricContext& context);
/// Uses `tweedie_power`, or 1.5 if the loss has none.
MetricFunction make_tweedie_deviance_metric(const MetricContext& context);

}  // namespace hornbeam
