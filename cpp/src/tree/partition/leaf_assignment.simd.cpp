#include "tree/partition/leaf_assignment.hpp"

#include <xsimd/xsimd.hpp>

#include "data/binning/binned_table.hpp"

namespace hornbeam {
namespace {

using Bytes = xsimd::batch<std::uint8_t>;
constexpr std::size_t kBatchVectors = 8;
constexpr std::size_t kBatchRows = kBatchVectors * Bytes::size;
constexpr std::size_t kPrefetchDistance = 512;
static_assert(kBatchRows <= BinnedColumns::kPaddingBytes);

HORNBEAM_KERNEL void assign_leaves(const LeafAssignmentStep* steps, std::size_t n_steps,
                                   std::uint8_t root_leaf, Range rows,
                                   std::uint32_t* __restrict leaf_indices) {
  for (std::size_t first = rows.begin; first < rows.end; first += kBatchRows) {
    Bytes states[kBatchVectors];
    for (Bytes& state : states) state = Bytes(root_leaf);
    for (const LeafAssignmentStep* step = steps; step != steps + n_steps; ++step) {
      // There are more columns than the hardware prefetcher can track.
      for (std::size_t offset = 0; step->should_prefetch && offset < kBatchRows; offset += 64)
        __builtin_prefetch(step->bins + first + kPrefetchDistance + offset);
      // This is the negation of `goes_left`, with both sides offset by 128, because only signed
      // bytes compare in one instruction on every instruction set.
      const Bytes shift(static_cast<std::uint8_t>(step->threshold.shift + 128));
      const xsimd::batch<std::int8_t> last_left(
          static_cast<std::int8_t>(step->threshold.last_left - 128));
      const Bytes parent_leaf(step->parent_leaf);
      const Bytes right_leaf(step->right_leaf);
#pragma GCC unroll 8
      for (std::size_t i = 0; i < kBatchVectors; ++i) {
        const Bytes bins = Bytes::load_unaligned(step->bins + first + i * Bytes::size) - shift;
        const auto goes_right = xsimd::batch_bool_cast<std::uint8_t>(
            xsimd::bitwise_cast<std::int8_t>(bins) > last_left);
        states[i] = xsimd::select(goes_right & (states[i] == parent_leaf), right_leaf, states[i]);
      }
    }
    alignas(64) std::uint8_t batch_leaves[kBatchRows];
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kBatchVectors; ++i)
      states[i].store_aligned(batch_leaves + i * Bytes::size);
    const std::size_t batch_size = std::min(kBatchRows, rows.end - first);
    for (std::size_t i = 0; i < batch_size; ++i) leaf_indices[first + i] = batch_leaves[i];
  }
}

}  // namespace

template <SimdLevel>
LeafAssignmentKernels LeafAssignmentKernels::create() {
  return {hornbeam::assign_leaves};
}
template LeafAssignmentKernels LeafAssignmentKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
