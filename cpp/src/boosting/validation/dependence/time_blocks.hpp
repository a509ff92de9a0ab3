// Divides a time series into contiguous blocks, and tests whether a random validation split would
// leak information. The test trains two pilot models, which are small boosted models.
#pragma once

#include "boosting/validation/dependence/time_order.hpp"
#include "hornbeam/boosting.hpp"

namespace hornbeam {

struct TimeBlocks {
  std::vector<std::uint32_t> blocks;  ///< The block of each example, from 0 in time order.
  /// The relative decrease in a pilot model's validation loss when it is also trained on rows that
  /// are adjacent in time to its validation rows.
  double leakage = 0;
};

/// Returns an empty result unless the leakage along `order` is significant. `groups[i]` is the
/// index of the example that represents the group of example `i`. No group is split across blocks.
std::optional<TimeBlocks> find_time_blocks(const TrainingData& data, const Examples& examples,
                                           const BoostingParams& params, TimeOrder order,
                                           const std::vector<std::uint32_t>& groups,
                                           Executor& executor);

}  // namespace hornbeam
