// The metrics that depend only on the order of the scores. Except in NDCG, scores that are equal in
// single precision count as ties.
#pragma once

#include "metric/metric_table.hpp"

namespace hornbeam {

/// ROC AUC or average precision, as a macro average over the labels, or over the classes one versus
/// the rest. An output is skipped if all rows, or none, are positive for it.
MetricFunction make_auc_metric(const MetricContext& context);

/// Harrell's concordance index: among the pairs of rows whose order in time is known, the fraction
/// that the scores put in that order.
MetricFunction make_concordance_metric(const MetricContext& context);

MetricFunction make_ndcg_metric(const MetricContext& context);

}  // namespace hornbeam
