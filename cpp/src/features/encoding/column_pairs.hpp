// Selects the pairs of categorical columns that are target-encoded together, as one column whose
// categories are the combinations of theirs.
#pragma once

#include "features/encoding/ordered_rows.hpp"

namespace hornbeam {

/// An encoded feature is informative if its correlation with the target reaches this z-score.
constexpr double kMinZScore = 3;

using ColumnList = std::vector<std::uint32_t>;

struct PairCandidateColumn {
  std::uint32_t column;
  bool is_target_encoded;  ///< Also true if it will be encoded provided that it is informative.
};

/// Returns up to `max_pair_count` pairs of `columns`, each with at least one target-encoded column.
/// Forward selection adds a pair while its target mean or its count significantly improves a linear
/// regression of `centered_targets` on the single columns and the pairs selected so far.
std::vector<ColumnList> select_column_pairs(const FeatureColumns& features,
                                            std::vector<PairCandidateColumn> columns,
                                            const OrderedRows& order,
                                            const std::vector<float>& centered_targets,
                                            std::size_t max_pair_count, Executor& executor);

}  // namespace hornbeam
