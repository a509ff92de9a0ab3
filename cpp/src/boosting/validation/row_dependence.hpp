// Detects training rows that are not independent. Such rows would leak their targets to one another
// through a random validation split or through target encoding. docs/user-guide/validation.md
// describes the statistical tests.
#pragma once

#include <string>
#include <vector>

#include "boosting/auto_config/internal_params.hpp"
#include "data/examples.hpp"
#include "hornbeam/boosting.hpp"

namespace hornbeam {

struct RowDependence {
  GroupSource source = GroupSource::kUser;
  /// The group of each row of the table. It is empty if the rows are independent.
  std::vector<std::uint32_t> groups;
  /// The id column of repeated entities, if the model should learn an effect for each id.
  std::optional<std::uint32_t> entity_id_column;
  /// With time blocks: the column that orders them, unless it is the row order, and the groups of
  /// repeated rows that `groups` would hold without the blocks.
  std::optional<std::uint32_t> time_column;
  std::vector<std::uint32_t> repeated_row_groups;
  std::string reason;  ///< The value of `validation_reason_`.
};

/// Tests `examples`, the training rows of `data`, for duplicates, repeated entities, interpolation
/// and autocorrelation. If `is_split_automatic` is false, the groups affect only target encoding,
/// so autocorrelation is not tested, and nothing is tested unless a feature will be encoded.
RowDependence detect_row_dependence(const TrainingData& data, const Examples& examples,
                                    const BoostingParams& params, bool is_split_automatic,
                                    Executor& executor);

}  // namespace hornbeam
