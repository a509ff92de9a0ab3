#include "metric/metric_table.hpp"

#include <charconv>

#include "metric/order_metrics.hpp"
#include "metric/pointwise_metrics.hpp"
#include "objective/custom_functions.hpp"
#include "predict/output/link.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

constexpr MetricDescriptor kMetrics[] = {
    {"log_loss", LossTask::kClassification, make_log_loss_metric,
     kReadsRawScores | kIsDistributable},
    {"accuracy", LossTask::kClassification, make_accuracy_metric,
     kGreaterIsBetter | kReadsRawScores | kIsDistributable},
    {"roc_auc", LossTask::kClassification, make_auc_metric, kGreaterIsBetter | kDependsOnOrderOnly},
    {"average_precision", LossTask::kClassification, make_auc_metric,
     kGreaterIsBetter | kDependsOnOrderOnly},
    {"rmse", LossTask::kRegression, make_rmse_metric, kIsDistributable},
    {"mae", LossTask::kRegression, make_mae_metric, kIsDistributable},
    {"pinball", LossTask::kRegression, make_pinball_metric,
     kIsDistributable | kAcceptsMultipleQuantiles},
    {"poisson_deviance", LossTask::kRegression, make_poisson_deviance_metric,
     kReadsRawScores | kIsDistributable},
    {"gamma_deviance", LossTask::kRegression, make_gamma_deviance_metric,
     kReadsRawScores | kIsDistributable},
    {"tweedie_deviance", LossTask::kRegression, make_tweedie_deviance_metric,
     kReadsRawScores | kIsDistributable},
    {"concordance", LossTask::kSurvival, make_concordance_metric,
     kGreaterIsBetter | kReadsRawScores},
    {"ndcg", LossTask::kRanking, make_ndcg_metric,
     kGreaterIsBetter | kReadsRawScores | kAcceptsCutoff},
};

/// Returns k for "name@k", SIZE_MAX if there is no "@", and 0 if k is invalid.
std::size_t parse_cutoff(std::string_view name) {
  const std::size_t separator = name.find('@');
  if (separator == name.npos) return SIZE_MAX;
  const char* end = name.data() + name.size();
  std::size_t cutoff = 0;
  const bool is_number = std::from_chars(name.data() + separator + 1, end, cutoff).ptr == end;
  return is_number && cutoff < SIZE_MAX ? cutoff : 0;
}

[[noreturn]] void throw_unsupported_metric(std::string_view name, BoostingLoss loss) {
  std::string names;
  for (const MetricDescriptor& metric : kMetrics) {
    if (metric.task != get_loss_descriptor(loss).task) continue;
    names += (names.empty() ? "'" : ", '") + std::string(metric.name) + "'";
    if (metric.has_flag(kAcceptsCutoff))
      names += " (or with a cutoff, as in '" + std::string(metric.name) + "@10')";
  }
  throw_invalid_input("metric='", name, "' is not supported for ", get_loss_task(loss),
                      "; choose from ", names);
}

}  // namespace

const MetricDescriptor* find_metric_descriptor(std::string_view name) {
  for (const MetricDescriptor& metric : kMetrics) {
    if (metric.name == (metric.has_flag(kAcceptsCutoff) ? name.substr(0, name.find('@')) : name))
      return &metric;
  }
  return nullptr;
}

BoundMetric bind_metric(const Metric& metric, const LossParams& params, const Model& model,
                        const Examples& examples, std::string_view suffix) {
  if (metric.evaluate)
    return {make_custom_metric_function(metric, examples, count_response_outputs(model)),
            metric.greater_is_better, true};
  const LossTask task = get_loss_descriptor(*params.loss).task;
  const MetricDescriptor* descriptor = find_metric_descriptor(metric.name);
  const std::size_t cutoff = parse_cutoff(metric.name);
  if (!descriptor || descriptor->task != task || cutoff == 0)
    throw_unsupported_metric(metric.name, *params.loss);
  require(!params.quantile || params.quantile->size() == 1 ||
              descriptor->has_flag(kAcceptsMultipleQuantiles),
          "metric='", metric.name, "' does not support multiple quantiles; use metric='pinball'");
  const bool reads_raw_scores =
      descriptor->has_flag(kReadsRawScores) ||
      (descriptor->has_flag(kDependsOnOrderOnly) && model.link != Link::kSoftmax);
  return {descriptor->make_function({descriptor->name, params, model, examples, suffix, cutoff}),
          descriptor->has_flag(kGreaterIsBetter), !reads_raw_scores};
}

}  // namespace hornbeam
