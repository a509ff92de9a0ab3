#include "metric/pointwise_metrics.hpp"

#include "objective/pointwise_loss.hpp"
#include "predict/output/link.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

MetricFunction make_mean_loss_function(const MetricContext& context, BoostingLoss loss,
                                       LossSettings settings) {
  const Model& model = context.model;
  const LossKernels kernels = get_loss_descriptor(loss).select_kernels(context.params, model.link);
  const std::size_t n_outputs = count_response_outputs(model);
  const std::size_t n_terms = model.link == Link::kSoftmax ? 1 : n_outputs;
  return PointwiseLoss{kernels, std::vector(n_terms, settings), n_outputs}.make_loss_function(
      context.examples);
}

MetricFunction make_deviance_function(const MetricContext& context, BoostingLoss loss,
                                      double power) {
  require(context.model.link == Link::kExp, "metric='", context.name,
          "' needs predictions above 0; use loss='poisson', 'gamma' or 'tweedie'");
  check_target_range(context.examples, get_loss_descriptor(loss).target_range, context.suffix,
                     "metric", context.name);
  return make_mean_loss_function(context, loss, {1, power});
}

}  // namespace

MetricFunction make_log_loss_metric(const MetricContext& context) {
  return make_mean_loss_function(context, BoostingLoss::kLogLoss, {});
}

MetricFunction make_accuracy_metric(const MetricContext& context) {
  return [&examples = context.examples, n_outputs = context.model.n_outputs()](const double* scores,
                                                                               Executor& executor) {
    const std::size_t n_rows = examples.size();
    const std::size_t n_targets = examples.n_targets();
    const auto compute_block_mean = [&](Range samples) {
      WeightedMean mean;
      double targets[kLossBlockRows];
      for (std::size_t t = 0; t < n_targets; ++t) {
        examples.read_targets(samples, t, targets);
        for (std::size_t i = samples.begin; i < samples.end; ++i) {
          // A binary target has one score, and a multiclass target has one for each class.
          std::size_t predicted = n_outputs == n_targets && scores[t * n_rows + i] > 0;
          for (std::size_t k = 1; n_outputs > n_targets && k < n_outputs; ++k)
            predicted = scores[k * n_rows + i] > scores[predicted * n_rows + i] ? k : predicted;
          mean.add(static_cast<double>(predicted) == targets[i - samples.begin],
                   examples.weight(i));
        }
      }
      return mean;
    };
    const WeightedMean local_mean =
        compute_blockwise_mean(executor, n_rows, kLossBlockRows, compute_block_mean);
    return examples.distribution.all_reduce_sum(local_mean).value();
  };
}

MetricFunction make_rmse_metric(const MetricContext& context) {
  return [compute_mse = make_mean_loss_function(context, BoostingLoss::kSquaredError, {})](
             const double* responses, Executor& executor) {
    return std::sqrt(compute_mse(responses, executor));
  };
}

MetricFunction make_mae_metric(const MetricContext& context) {
  return make_mean_loss_function(context, BoostingLoss::kAbsoluteError, {2, 0.5});
}

MetricFunction make_pinball_metric(const MetricContext& context) {
  const std::vector<double> levels = context.params.quantile.value_or(std::vector{0.5});
  PointwiseLoss loss{
      get_loss_kernels<BoostingLoss::kQuantile>(), {}, count_response_outputs(context.model)};
  for (std::size_t k = 0; k < loss.n_outputs; ++k)
    loss.settings.push_back({1, levels[k % levels.size()]});
  return loss.make_loss_function(context.examples);
}

MetricFunction make_poisson_deviance_metric(const MetricContext& context) {
  return make_deviance_function(context, BoostingLoss::kPoisson, 1);
}

MetricFunction make_gamma_deviance_metric(const MetricContext& context) {
  return make_deviance_function(context, BoostingLoss::kGamma, 2);
}

MetricFunction make_tweedie_deviance_metric(const MetricContext& context) {
  return make_deviance_function(context, BoostingLoss::kTweedie,
                                context.params.tweedie_power.value_or(1.5));
}

}  // namespace hornbeam
