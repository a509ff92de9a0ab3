// The table of built-in metrics. A metric reads either raw scores or responses, which are the
// scores after the link function. docs/developer/extending.md shows how to add one.
#pragma once

#include "objective/loss_table.hpp"

namespace hornbeam {

/// The arguments of a metric's factory.
struct MetricContext {
  const char* name;
  const LossParams& params;
  const Model& model;
  const Examples& examples;
  std::string_view suffix;  ///< Appended to y in error messages.
  std::size_t cutoff;       ///< The k of "name@k", or SIZE_MAX.
};

/// Flags of a metric. Each one opts out of a safe default.
enum MetricFlag : unsigned {
  kGreaterIsBetter = 1 << 0,
  kReadsRawScores = 1 << 1,  ///< It never needs responses.
  kDependsOnOrderOnly = 1
      << 2,                   ///< It needs responses only after a softmax, which can reorder rows.
  kIsDistributable = 1 << 3,  ///< It reduces its sums over all workers.
  kAcceptsCutoff = 1 << 4,    ///< Its name may end in "@k".
  kAcceptsMultipleQuantiles = 1 << 5,
};

struct MetricDescriptor {
  const char* name;
  LossTask task;
  MetricFunction (*make_function)(const MetricContext&);
  unsigned flags = 0;

  bool has_flag(MetricFlag flag) const { return flags & flag; }
};

/// Returns the metric called `name`, ignoring any "@k", or null if there is none.
const MetricDescriptor* find_metric_descriptor(std::string_view name);

/// A metric that is bound to a set of examples.
struct BoundMetric {
  MetricFunction evaluate;
  bool greater_is_better = false;
  bool needs_responses = false;
};

/// Rejects a metric that does not support the task or the targets. `params` must be resolved.
/// Messages name y with `suffix` appended.
BoundMetric bind_metric(const Metric& metric, const LossParams& params, const Model& model,
                        const Examples& examples, std::string_view suffix);

}  // namespace hornbeam
