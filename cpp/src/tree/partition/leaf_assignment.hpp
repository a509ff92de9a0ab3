// Assigns rows to the leaves of a small tree without branches, by evaluating every split for a
// vector of rows. The state of a row is one byte: the index of the leftmost leaf under the node
// that the row has reached.
#pragma once

#include <cstdint>

#include "simd/dispatch.hpp"
#include "tree/missing_routing.hpp"
#include "util/parallel.hpp"

namespace hornbeam {

constexpr std::size_t kMaxVectorizedLeaves = 256;

/// One split. It changes the state of a row from `parent_leaf` to `right_leaf` if the row goes
/// right.
struct LeafAssignmentStep {
  const std::uint8_t* bins;
  BinThreshold<std::uint8_t> threshold;
  std::uint8_t parent_leaf;
  std::uint8_t right_leaf;
  bool should_prefetch;  ///< True for the first step that reads each column.
};

struct LeafAssignmentKernels {
  /// `steps` must list each parent before its children. `leaf_indices` is indexed by sample index.
  void (*assign_leaves)(const LeafAssignmentStep* steps, std::size_t n_steps,
                        std::uint8_t root_leaf, Range rows, std::uint32_t* leaf_indices);

  template <SimdLevel>
  static LeafAssignmentKernels create();
};

}  // namespace hornbeam
