// Defines the boosting settings that have no public parameter. The automatic configuration sets
// them, and their default values give standard gradient boosting.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "features/projection/projection_mode.hpp"

namespace hornbeam {

/// The origin of the training table's `groups`, if it has any.
enum class GroupSource : std::uint8_t {
  kUser,          ///< The user passed `groups` or `qid`.
  kRepeatedRows,  ///< Detected duplicates or entities.
  kTimeBlocks,    ///< Blocks of a detected time series, numbered from 0 in time order.
};

struct InternalParams {
  /// Multiplies the automatic value of `l2_regularization`.
  double l2_factor = 1;
  /// With vector leaves, gradients are projected to at most this many columns for split finding.
  std::size_t max_split_targets = 16;
  ProjectionMode projection_mode = ProjectionMode::kNone;
  GroupSource group_source = GroupSource::kUser;
  /// If true, the target encoding of a row excludes the other rows of its group.
  bool encodes_by_group = true;
  /// If true, the validation loss is that after the standard deviations are calibrated.
  bool calibrates_std = false;
  /// If set, the trees split only on this column.
  std::optional<std::uint32_t> single_column = {};
  /// If set, the trees do not split on this numeric column.
  std::optional<std::uint32_t> ignored_column = {};
  /// Whether to warn about categories of the validation set that differ only in spelling.
  bool checks_spelling = true;
  /// Selects the cross-validation fold that is held out.
  std::uint64_t fold_index = 0;
  /// Selects the random stream for growing trees, so that ensemble members are independent.
  std::uint64_t member_index = 0;
};

}  // namespace hornbeam
