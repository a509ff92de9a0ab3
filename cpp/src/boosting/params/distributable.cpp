// Rejects the boosting settings that distributed training does not support. The rules come from the
// declarations of the parameters, losses and metrics, which must opt in.
#include "boosting/params/param_values.hpp"
#include "hornbeam/cluster.hpp"
#include "metric/metric_table.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// Throws unless `reason` is null. The `setting` parts name the parameter and its value.
template <class... Parts>
void reject_if_unsupported(const char* reason, const Parts&... setting) {
  require(!reason, setting..., " cannot be distributed: ", reason,
          "; change it, or train on one machine");
}

}  // namespace

void check_distributable(const BoostingParams& params) {
  if (params.loss) {
    const LossDescriptor& loss = get_loss_descriptor(*params.loss);
    reject_if_unsupported(loss.not_distributable_reason, "loss='", loss.name, "'");
  }
  if (params.custom_loss) reject_if_unsupported("it receives all rows at once", "a custom loss");
  BoostingParams::for_each_param([&](const char* name, auto field, const ParamSpec& spec) {
    if (has_default_value(params, field, spec)) return;
    const double max_value = spec.max_distributable_value;
    if (max_value == -Interval::kInfinity) {
      reject_if_unsupported(spec.not_distributable_reason, "a non-default value of ", name);
    } else if (get_numeric_value(params.*field) > max_value) {
      reject_if_unsupported(spec.not_distributable_reason, name, " above ", max_value);
    }
  });
  for (const Metric& metric : params.metrics) {
    if (metric.evaluate) reject_if_unsupported("it receives all rows at once", "a custom metric");
    const MetricDescriptor* descriptor = find_metric_descriptor(metric.name);
    if (descriptor && !descriptor->has_flag(kIsDistributable))
      reject_if_unsupported("it needs all rows at once", "metric='", metric.name, "'");
  }
}

}  // namespace hornbeam
