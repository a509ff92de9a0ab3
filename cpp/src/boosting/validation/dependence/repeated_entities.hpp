// Finds rows that describe the same entity, such as several visits of one customer. The features
// that are constant within an entity are its attributes.
#pragma once

#include <optional>

#include "boosting/validation/dependence/feature_sample.hpp"
#include "boosting/validation/dependence/row_links.hpp"

namespace hornbeam {

struct RepeatedEntities {
  std::vector<std::uint32_t> columns;  ///< The columns of the attributes.
  std::vector<RowPair> pairs;
  /// If false, the targets within an entity are correlated but not equal.
  bool has_equal_targets = false;
  /// Whether most repeated rows belong to entities with at most `kMaxSmallEntitySize` rows.
  bool has_small_groups = false;
  /// The attribute that is only an id: a high-cardinality category, or consecutive integers.
  std::optional<std::uint32_t> id_column;
};

/// Detects entities if two disjoint sets of columns identify the same small groups of rows, within
/// which the targets are correlated; or if the target is constant for each value of one id column.
RepeatedEntities find_repeated_entities(const Examples& examples, const FeatureSample& sample,
                                        const TargetAgreement& agreement, Executor& executor);

}  // namespace hornbeam
