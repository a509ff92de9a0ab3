// Evaluates the condition of a BinaryNode for a block of rows, giving a mask with one bit per row.
// Include it only from *.simd.cpp files, which are compiled once per instruction set.
#pragma once

#include <xsimd/xsimd.hpp>

#include "explain/shap/shap_kernels.hpp"
#include "model/conditions.hpp"

namespace hornbeam {
namespace {

using Doubles = xsimd::batch<double>;
using Words = xsimd::batch<std::uint32_t>;
static_assert(FeatureArrays::kPadding % Doubles::size == 0);

/// Converts the bits of `bits` from `first_bit` on to a mask for the lanes of a `Batch`.
template <class Batch = Doubles>
typename Batch::batch_bool_type make_lane_mask(std::uint64_t bits, std::size_t first_bit) {
  return Batch::batch_bool_type::from_mask(bits >> first_bit & ((1u << Batch::size) - 1));
}

inline std::uint64_t compare_with_threshold(const BinaryNode& node, const double* values,
                                            std::size_t n_rows) {
  const Doubles threshold(node.threshold);
  std::uint64_t right_rows = 0;
  for (std::size_t row = 0; row < n_rows; row += Doubles::size) {
    const Doubles batch = Doubles::load_aligned(values + row);
    right_rows |= (batch > threshold).mask() << row |
                  (((batch != batch).mask() << row) & -std::uint64_t{!node.missing_left});
  }
  return right_rows;
}

/// Returns the mask of the rows that go right, for up to kRowsPerMask rows from `first_row` on.
inline std::uint64_t compute_right_mask(const BinarizedTree& tree, const BinaryNode& node,
                                        const ShapBlock& block, std::size_t first_row) {
  const std::size_t n_rows = std::min(kRowsPerMask, block.stride() - first_row);
  if (node.type == BinarySplitType::kThreshold)
    return compare_with_threshold(node, block.get_input(node.operand) + first_row, n_rows);
  if (node.type == BinarySplitType::kProjection) {
    alignas(64) double values[kRowsPerMask];
    evaluate_projection_batch(
        tree.source->projections[node.operand],
        [&](std::uint32_t feature) { return block.get_feature(feature) + first_row; }, n_rows,
        values);
    return compare_with_threshold(node, values, n_rows);
  }
  std::uint64_t right_rows = 0;
  if (node.type == BinarySplitType::kCategoryMask) {
    const double* categories = block.get_input(node.operand) + first_row;
    for (std::uint64_t row = 0; row < n_rows; ++row)
      right_rows |= (node.right_categories >> static_cast<std::int64_t>(categories[row]) & 1)
                    << row;
    return right_rows;
  }
  const CategoricalSplit& split = tree.source->categorical_splits[node.operand];
  const double* categories = block.get_feature(split.column) + first_row;
  for (std::size_t row = 0; row < n_rows; ++row) {
    const std::uint32_t branch = find_branch(split, static_cast<std::uint32_t>(categories[row]));
    right_rows |= std::uint64_t{branch >= node.first_right_branch} << row;
  }
  return right_rows;
}

}  // namespace
}  // namespace hornbeam
