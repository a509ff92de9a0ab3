// A switch for tests and benchmarks that overrides the choice between equivalent threshold scans.
// It changes the training time, never the model.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

#include "util/check.hpp"

namespace hornbeam {

enum class ForcedScan : std::uint8_t {
  kNone,
  kPairwise,   ///< Compares all pairs of rows in every node that is small enough.
  kHistogram,  ///< Builds a histogram wherever it fits in the memory limit.
  kSort,       ///< Sorts the rows in every double-precision scan.
};

/// Reads the environment variable HORNBEAM_SPLIT_SCAN. Call it once per fit.
inline ForcedScan read_forced_scan() {
  const char* variable = std::getenv("HORNBEAM_SPLIT_SCAN");
  const std::string name = variable ? variable : "";
  if (name == "pairwise") return ForcedScan::kPairwise;
  if (name == "histogram") return ForcedScan::kHistogram;
  if (name == "sort") return ForcedScan::kSort;
  require(name.empty(), "HORNBEAM_SPLIT_SCAN is '", name,
          "'; set it to pairwise, histogram or sort, or unset it");
  return ForcedScan::kNone;
}

}  // namespace hornbeam
