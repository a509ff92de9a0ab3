// Selects which projections gradient boosting precomputes. A projection is a linear combination of
// numeric features that is fitted before the first tree and then binned like any other feature.
#pragma once

#include <cstdint>

namespace hornbeam {

enum class ProjectionMode : std::uint8_t {
  kNone,
  kLinear,          ///< Linear fits of the target.
  kLinearAndPairs,  ///< Linear fits, and combinations of two features.
};

}  // namespace hornbeam
