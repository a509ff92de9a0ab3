// The types that all split searches share. A split is a condition for one node, together with its
// gain. A split candidate is a boundary between two ordered bins that a scan has scored.
#pragma once

#include <cstdint>
#include <memory>
#include <variant>

#include "hornbeam/model.hpp"
#include "tree/newton_gain.hpp"

namespace hornbeam {

/// The child that receives the rows with a missing value.
enum class MissingSide : std::uint8_t {
  kRight,
  kLeft,
  kUnseen,  ///< The node has no such rows, so the side is chosen later from the children's covers.
};

/// Sends a row left if its bin in `column` is at most `last_left_bin`.
struct BinCondition {
  std::uint32_t column = 0;
  std::uint32_t last_left_bin = 0;
  MissingSide missing = MissingSide::kUnseen;
};

/// The regularization of leaf values, and the minimum size of a child.
struct SplitRules {
  double l2 = 0;
  double min_hessian = 0;  ///< Outside gradient boosting, this is the minimum sum of weights.
  double min_samples_leaf = 1;
  double l1 = 0;
};

/// Element i is true if a node may be split on feature i.
using FeatureSet = std::vector<bool>;

/// The gain that indicates that no valid split was found.
constexpr double kNoGain = -1;

/// On real data, set splits tend to overfit on columns with more categories than this.
constexpr std::size_t kMaxSetSplitCategories = 64;

/// A permutation of the columns that breaks ties in gain. The lowest sort key wins.
struct TieOrder {
  std::uint32_t factor = 1;  ///< Must be odd, so that the sort keys are distinct.
  std::uint32_t offset = 0;

  std::uint32_t get_sort_key(std::uint32_t column) const { return column * factor + offset; }
};

struct SplitCandidate {
  double gain = kNoGain;
  BinCondition condition;
  std::uint32_t first_right_bin = 0;  ///< The lowest nonempty bin on the right, or 0 if none is.

  explicit operator bool() const { return gain >= 0; }
};

/// The rows that a split on a sparse column sends in the opposite direction from the zeros.
struct NonDefaultRows {
  std::vector<std::uint32_t> sample_indices;
  bool go_left;
};

/// The data that a split needs in addition to a column and a threshold. A CategoricalSplit here
/// lists all categories of the node, including those that take the default branch.
using SplitPayload = std::variant<CategoricalSplit, Projection, NonDefaultRows>;

struct Split {
  double gain = kNoGain;
  double gain_penalty = 0;  ///< Subtracted from `gain` when splits are compared.
  double threshold = 0;
  BinCondition condition;
  std::shared_ptr<const SplitPayload> payload;

  explicit operator bool() const { return gain >= 0; }

  const CategoricalSplit* categorical_split() const {
    return std::get_if<CategoricalSplit>(payload.get());
  }
  const Projection* projection() const { return std::get_if<Projection>(payload.get()); }
  const NonDefaultRows* non_default_rows() const {
    return std::get_if<NonDefaultRows>(payload.get());
  }
  std::uint32_t n_branches() const {
    return categorical_split() ? categorical_split()->n_branches : 2;
  }

  /// Replaces this split with `other` if that has the higher penalized gain.
  void update_best(Split&& other, TieOrder tie_order = {}) {
    const double net_gain = gain - gain_penalty;
    const double other_net_gain = other.gain - other.gain_penalty;
    const bool wins_tie =
        tie_order.get_sort_key(other.condition.column) < tie_order.get_sort_key(condition.column);
    if (other && (!*this || other_net_gain > net_gain || (other_net_gain == net_gain && wins_tie)))
      *this = std::move(other);
  }
};

}  // namespace hornbeam
