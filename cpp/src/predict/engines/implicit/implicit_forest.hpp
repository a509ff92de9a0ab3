// Shallow trees, padded to complete binary trees and stored in an implicit array layout: the
// children of slot `i` are slots `2 * i` and `2 * i + 1`. A traversal step is then three loads, a
// comparison and an addition, with no branch and no prior binning. Values are compared as order
// keys, which are unsigned integers with the same order, so that the outcome is the carry flag.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "predict/tree_span.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {

/// The number of concurrent traversals that fit in registers. They are either one row in this many
/// trees, or this many rows in one tree.
constexpr std::size_t kImplicitTraversals = 10;
constexpr std::size_t kMaxImplicitFeatures = 2048;

template <class Real>
using OrderKey = std::make_unsigned_t<SameSizeInt<Real>>;

/// The key of -0.0 is one less than that of 0.0.
template <class Real>
OrderKey<Real> make_order_key(Real value) {
  constexpr int kSignBit = 8 * sizeof(Real) - 1;
  const auto bits = bit_cast<OrderKey<Real>>(value);
  return bits ^ (-(bits >> kSignBit) | OrderKey<Real>{1} << kSignBit);
}

/// Up to kImplicitTraversals trees of one output that share an array of slots. The root of tree `i`
/// is slot `kImplicitTraversals + i`.
struct ImplicitTreeGroup {
  std::size_t first_slot;
  std::uint32_t output;
  std::uint32_t n_trees;
  std::uint32_t depth;
};

template <class Real>
struct ImplicitForest {
  /// Returns nothing unless the trees are nearly complete, with threshold splits and scalar leaves.
  static std::optional<ImplicitForest> compile(TreeSpan trees, std::size_t n_features);

  std::size_t n_features;
  std::size_t n_trees;
  std::vector<ImplicitTreeGroup> groups;
  std::vector<OrderKey<Real>> thresholds;
  /// The index of the key that each slot tests, for a row without and with missing values. The
  /// latter has two copies of its keys. Missing values are lowest in the first and highest in the
  /// second.
  std::vector<std::uint16_t> key_indices[2];
  std::vector<double> leaf_values;
};

}  // namespace hornbeam
