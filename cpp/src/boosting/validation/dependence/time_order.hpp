// Finds the orderings of the rows under which a table could be a time series.
#pragma once

#include <optional>
#include <vector>

#include "boosting/validation/dependence/feature_sample.hpp"

namespace hornbeam {

struct TimeOrder {
  /// The column that contains the time. If it is empty, the time is the row index.
  std::optional<std::uint32_t> column;
  /// Whether dependence between rows with equal times counts as autocorrelation. It does not for an
  /// unsorted date column, because that date may be an attribute of an entity.
  bool includes_ties = true;
};

/// Returns the candidates, most likely first: timestamp columns, Unix times, a sorted row number,
/// and the row order if the features are autocorrelated along it. A table that is only sorted by a
/// feature or by the target has no candidate.
std::vector<TimeOrder> find_time_orders(const Examples& examples, const ConditionParams& conditions,
                                        Executor& executor);

}  // namespace hornbeam
