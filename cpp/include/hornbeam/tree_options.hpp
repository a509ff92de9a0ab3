// The enumerations that select how a tree is grown. The learners' parameters and the tree growers
// both use them.
#pragma once

#include <cstdint>

namespace hornbeam {

/// The impurity that a CART split minimizes.
enum class Criterion : std::uint8_t { kGini, kEntropy, kSquaredError, kAbsoluteError, kPoisson };

/// The order in which gradient boosting splits the nodes of a tree.
enum class Growth : std::uint8_t { kLevelWise, kLeafWise, kSymmetric };

}  // namespace hornbeam
