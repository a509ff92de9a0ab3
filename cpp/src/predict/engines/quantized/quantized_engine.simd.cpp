#include "predict/engines/quantized/quantized_engine.hpp"

#include <xsimd/xsimd.hpp>

#include "predict/engines/quantized/accumulate_leaf_values.hpp"
#include "simd/byte_shuffle.hpp"

namespace hornbeam {
namespace {

ByteBatch broadcast_byte(RepeatedByte byte) {
  return xsimd::bitwise_cast<std::int8_t>(xsimd::batch<RepeatedByte>(byte));
}

/// A QuantizedCondition for the rows that start at `bins`, with its threshold in a register.
struct LoadedCondition {
  LoadedCondition(const QuantizedCondition& condition, const std::int8_t* bins)
      : column(bins + condition.column_offset),
        max_left_bin(broadcast_byte(condition.max_left_bin)) {}

  auto goes_right(std::size_t vector_index) const {
    return ByteBatch::load_aligned(column + vector_index * ByteBatch::size) > max_left_bin;
  }

  const std::int8_t* column;
  ByteBatch max_left_bin;
};

/// This many vectors of states stay in registers for all conditions or subtrees of a tree.
constexpr std::size_t kStateVectors = 4;
static_assert(kBlockRows % (kStateVectors * ByteBatch::size) == 0);

template <std::size_t n_vectors>
void update_states(const QuantizedCondition& condition, const std::int8_t* bins,
                   ByteBatch (&states)[n_vectors]) {
  const LoadedCondition loaded(condition, bins);
  for (std::size_t i = 0; i < n_vectors; ++i)
    states[i] = xsimd::incr_if(states[i] + states[i], loaded.goes_right(i));
}

template <std::size_t n_vectors>
void update_states(const TwoLevelSubtree& subtree, const std::int8_t* bins,
                   ByteBatch (&states)[n_vectors]) {
  const LoadedCondition root(subtree.root, bins), left(subtree.left, bins),
      right(subtree.right, bins);
  const ByteBatch state = broadcast_byte(subtree.state);
  const ByteBatch root_increment = broadcast_byte(subtree.root_increment);
  const ByteBatch left_increment = broadcast_byte(subtree.left_increment);
  const ByteBatch right_increment = broadcast_byte(subtree.right_increment);
  for (std::size_t i = 0; i < n_vectors; ++i) {
    const ByteBatch increment = xsimd::select(
        root.goes_right(i), root_increment + select_or_zero(right.goes_right(i), right_increment),
        select_or_zero(left.goes_right(i), left_increment));
    states[i] += select_or_zero(states[i] == state, increment);
  }
}

/// Step is QuantizedCondition or TwoLevelSubtree. A block with few rows uses fewer vectors.
template <std::size_t n_vectors = kStateVectors, class Step>
void apply_steps(const Step* steps, Range step_range, BinnedBlock block, std::int8_t* out) {
  if constexpr (n_vectors > 1) {
    if (block.n_rows <= n_vectors / 2 * ByteBatch::size)
      return apply_steps<n_vectors / 2>(steps, step_range, block, out);
  }
  for (std::size_t row = 0; row < block.n_rows; row += n_vectors * ByteBatch::size) {
    ByteBatch states[n_vectors];
    for (ByteBatch& state : states) state = ByteBatch(0);
    for (std::size_t i = step_range.begin; i < step_range.end; ++i)
      update_states(steps[i], block.bins + row, states);
    for (std::size_t i = 0; i < n_vectors; ++i)
      states[i].store_aligned(out + row + i * ByteBatch::size);
  }
}

/// This is less than kStateVectors because a level needs more registers for each vector.
constexpr std::size_t kLevelVectors = 2;

/// Finds the column and threshold of each row's node in a level.
void look_up_splits(const LevelNodeGroup* groups, std::size_t n_groups, const std::int8_t* states,
                    ByteBatch* columns, ByteBatch* max_left_bins) {
  ByteBatch indices[kLevelVectors];
  for (std::size_t i = 0; i < kLevelVectors; ++i) {
    indices[i] = ByteBatch::load_aligned(states + i * ByteBatch::size);
    columns[i] = shuffle_bytes(groups->columns, indices[i]);
    max_left_bins[i] = shuffle_bytes(groups->max_left_bins, indices[i]);
  }
  // After a row's own group its index is negative, for which the shuffle returns 0.
  for (std::size_t group = 1; group < n_groups; ++group) {
    for (std::size_t i = 0; i < kLevelVectors; ++i) {
      indices[i] -= 16;
      columns[i] ^= shuffle_bytes(groups[group].columns, indices[i]);
      max_left_bins[i] ^= shuffle_bytes(groups[group].max_left_bins, indices[i]);
    }
  }
}

/// Selects each row's bin from the column in `columns`, by blending four columns at a time.
void select_bins(const std::uint32_t* column_offsets, std::size_t n_columns,
                 const std::int8_t* bins, const ByteBatch* columns, ByteBatch* out) {
  const auto blend_four_columns = [&](const std::uint32_t* offsets, std::size_t i) {
    const auto load_bins = [&](int column) {
      return ByteBatch::load_aligned(bins + offsets[column] + i * ByteBatch::size);
    };
    const auto is_odd = (columns[i] & 1) == 1, is_upper = (columns[i] & 2) == 2;
    return xsimd::select(is_upper, xsimd::select(is_odd, load_bins(3), load_bins(2)),
                         xsimd::select(is_odd, load_bins(1), load_bins(0)));
  };
  for (std::size_t i = 0; i < kLevelVectors; ++i) out[i] = blend_four_columns(column_offsets, i);
  ByteBatch previous_column(3);
  for (std::size_t column = 4; column < n_columns; column += 4, previous_column += 4) {
    for (std::size_t i = 0; i < kLevelVectors; ++i) {
      out[i] = xsimd::select((columns[i] & 127) > previous_column,
                             blend_four_columns(column_offsets + column, i), out[i]);
    }
  }
}

void apply_levels(const QuantizedForest& forest, Range levels, BinnedBlock block,
                  std::int8_t* states) {
  std::memset(states, 0, kBlockRows);
  for (std::size_t level_index = levels.begin; level_index < levels.end; ++level_index) {
    const QuantizedLevel level = forest.levels[level_index];
    const LevelNodeGroup* groups = &forest.level_groups[level.first_group];
    const std::uint32_t* column_offsets = &forest.level_column_offsets[level.first_column];
    for (std::size_t row = 0; row < block.n_rows; row += kLevelVectors * ByteBatch::size) {
      ByteBatch columns[kLevelVectors], max_left_bins[kLevelVectors], bins[kLevelVectors];
      look_up_splits(groups, level.n_groups, states + row, columns, max_left_bins);
      select_bins(column_offsets, level.n_columns, block.bins + row, columns, bins);
      for (std::size_t i = 0; i < kLevelVectors; ++i) {
        // Where missing values go right, subtracting 1 wraps their bin around to the highest.
        const auto goes_right = xsimd::decr_if(bins[i], columns[i] < 0) > max_left_bins[i];
        const ByteBatch state = ByteBatch::load_aligned(states + row + i * ByteBatch::size);
        xsimd::incr_if(state + state, goes_right).store_aligned(states + row + i * ByteBatch::size);
      }
    }
  }
}

HORNBEAM_KERNEL void evaluate_top(const QuantizedForest& forest, const TreePlan& plan,
                                  BinnedBlock block, QuantizedKernels::States states) {
  auto* out = reinterpret_cast<std::int8_t*>(states);
  switch (plan.top) {
    case TopLayout::kLookupTable:
      return apply_steps(forest.table_conditions.data(), plan.top_steps, block, out);
    case TopLayout::kLevels: return apply_levels(forest, plan.top_steps, block, out);
    case TopLayout::kSubtrees:
      return apply_steps(forest.subtrees.data(), plan.top_steps, block, out);
  }
}

/// A traversal is one word, with the row in its low 8 bits and the node index above them. All
/// traversals advance one level at a time so that their loads overlap, and finished ones are
/// removed.
void traverse_tail_nodes(const TailNode* nodes, const std::uint32_t* roots, BinnedBlock block,
                         const std::uint8_t* states, std::uint32_t* __restrict value_indices) {
  std::uint32_t traversals[kBlockRows];
  for (std::uint32_t row = 0; row < block.n_rows; ++row) traversals[row] = roots[states[row]] | row;
  for (std::size_t n_active = block.n_rows; n_active > 0;
       n_active = remove_marked(traversals, n_active)) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < n_active; ++i) {
      const std::uint32_t row = traversals[i] & 0xff;
      const TailNode& node = nodes[traversals[i] >> 8];
      value_indices[row] = traversals[i] =
          ((node.transition + block.bins[node.column_offset + row]) & ~0xffu) | row;
    }
  }
  for (std::size_t row = 0; row < block.n_rows; ++row)
    value_indices[row] = (value_indices[row] & ~kRemoveBit) >> 8;
}

HORNBEAM_KERNEL void evaluate_tail(const QuantizedForest& forest, const QuantizedTree& tree,
                                   const TreePlan& plan, BinnedBlock block,
                                   const QuantizedKernels::States states,
                                   std::uint32_t* value_indices) {
  if (plan.tail == TailLayout::kNodes) {
    return traverse_tail_nodes(tree.tail_nodes.data(), &forest.tail_roots[plan.first_tail_root],
                               block, states, value_indices);
  }
  const std::size_t n_conditions = plan.n_tail_conditions;
  alignas(64) QuantizedKernels::States outcomes;
  apply_steps(forest.table_conditions.data(),
              {plan.top_steps.end, plan.top_steps.end + n_conditions}, block,
              reinterpret_cast<std::int8_t*>(outcomes));
  for (std::size_t row = 0; row < block.n_rows; ++row)
    value_indices[row] = std::uint32_t{states[row]} << n_conditions | outcomes[row];
}

HORNBEAM_KERNEL bool write_bin_column(const std::uint8_t* __restrict bins,
                                      std::int8_t* __restrict first_copy,
                                      std::int8_t* __restrict second_copy) {
  std::uint8_t min_bin = UINT8_MAX;
  for (std::size_t i = 0; i < kBlockRows; ++i) {
    first_copy[i] = static_cast<std::int8_t>(bins[i] ^ 0x80);
    second_copy[i] = static_cast<std::int8_t>((bins[i] - 1) ^ 0x80);
    min_bin = bins[i] < min_bin ? bins[i] : min_bin;
  }
  return min_bin == kMissingBin;
}

}  // namespace

template <SimdLevel>
QuantizedKernels QuantizedKernels::create() {
  return {{ByteBatch::size, kHasByteShuffle},
          hornbeam::write_bin_column,
          hornbeam::evaluate_top,
          hornbeam::evaluate_tail,
          hornbeam::add_state_values<>,
          hornbeam::add_indexed_values};
}
template QuantizedKernels QuantizedKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
