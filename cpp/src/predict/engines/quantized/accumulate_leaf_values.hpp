// The quantized engine's kernels that add the values of the rows' leaves to their scores. Only
// quantized_engine.simd.cpp includes this file.
#pragma once

#include <cstring>

#include "predict/engines/quantized/quantized_engine.hpp"
#include "simd/table_lookup.hpp"

namespace hornbeam {
namespace {

using DoubleBatch = xsimd::batch<double>;

/// Vectorizes over the outputs of each row. `value_indices` has kBlockRows elements for each tree.
template <std::size_t n_trees, class Index>
void add_vector_leaves(const LeafValueArrays& arrays, const Index* value_indices,
                       std::size_t n_rows, double* __restrict scores, std::size_t row_stride) {
  // Adds as many outputs as the type of its first argument has lanes, and returns the next output.
  const auto add_outputs = [&, stride = arrays.stride](auto vector, std::size_t first_output) {
    using Vector = decltype(vector);
    const double* leaf_values[n_trees];
    for (std::size_t tree = 0; tree < n_trees; ++tree)
      leaf_values[tree] = arrays.by_tree[tree] + first_output;
    for (std::size_t row = 0; row < n_rows; ++row) {
      Vector sums, values;
      std::memcpy(&sums, scores + row * row_stride + first_output, sizeof sums);
      for (std::size_t tree = 0; tree < n_trees; ++tree) {
        std::memcpy(&values, leaf_values[tree] + value_indices[tree * kBlockRows + row] * stride,
                    sizeof values);
        sums += values;
      }
      std::memcpy(scores + row * row_stride + first_output, &sums, sizeof sums);
    }
    return first_output + sizeof(Vector) / sizeof(double);
  };
  using Double2 = double __attribute__((vector_size(16)));
  std::size_t output = 0;
  while (output + DoubleBatch::size <= arrays.n_outputs)
    output = add_outputs(DoubleBatch::register_type{}, output);
  if constexpr (DoubleBatch::size > 4) {
    using Double4 = double __attribute__((vector_size(DoubleBatch::size * 4)));
    if (output + 4 <= arrays.n_outputs) output = add_outputs(Double4{}, output);
  }
  while (output + 2 <= arrays.n_outputs) output = add_outputs(Double2{}, output);
  if (output < arrays.n_outputs) add_outputs(0.0, output);
}

/// For one output with contiguous `scores`. It processes two rows at a time.
template <std::size_t n_trees>
void add_scalar_leaves(const double* const* values_by_tree, const QuantizedKernels::States* states,
                       Range rows, double* __restrict scores) {
  using Double2 = xsimd::make_sized_batch_t<double, 2>;
  const double* leaf_values[n_trees];
  for (std::size_t tree = 0; tree < n_trees; ++tree) leaf_values[tree] = values_by_tree[tree];
  std::size_t row = rows.begin;
  for (; row + 2 <= rows.end; row += 2) {
    Double2 sums = Double2::load_unaligned(scores + row);
    for (std::size_t tree = 0; tree < n_trees; ++tree) {
      std::uint16_t state_pair;
      std::memcpy(&state_pair, &states[tree][row], sizeof state_pair);
      sums += Double2(leaf_values[tree][state_pair & 0xff], leaf_values[tree][state_pair >> 8]);
    }
    sums.store_unaligned(scores + row);
  }
  for (std::size_t tree = 0; tree < n_trees && row < rows.end; ++tree)
    scores[row] += leaf_values[tree][states[tree][row]];
}

/// As `add_scalar_leaves`, but holds each tree's values in `n_vectors` registers. It processes only
/// full vectors of rows, and returns the number of those rows.
template <std::size_t n_vectors = 2>
std::size_t add_leaves_from_registers(const LeafValueArrays& arrays,
                                      const QuantizedKernels::States* states, std::size_t n_rows,
                                      double* __restrict scores) {
  if constexpr (n_vectors * DoubleBatch::size < kMaxRegisterValues) {
    if (arrays.max_leaves > n_vectors * DoubleBatch::size)
      return add_leaves_from_registers<2 * n_vectors>(arrays, states, n_rows, scores);
  }
  n_rows -= n_rows % DoubleBatch::size;
  for (std::size_t tree = 0; tree < arrays.n_trees; ++tree) {
    DoubleBatch table[n_vectors];
    for (std::size_t i = 0; i < n_vectors; ++i)
      table[i] = DoubleBatch::load_aligned(arrays.by_tree[tree] + i * DoubleBatch::size);
    for (std::size_t row = 0; row < n_rows; row += DoubleBatch::size) {
      const DoubleBatch values =
          lookup_in_registers<n_vectors>(table, load_byte_indices(states[tree] + row));
      (DoubleBatch::load_unaligned(scores + row) + values).store_unaligned(scores + row);
    }
  }
  return n_rows;
}

/// The recursion turns `arrays.n_trees` into a constant, so that the loops over trees unroll.
template <std::size_t n_trees = QuantizedKernels::kMaxBatchTrees>
HORNBEAM_KERNEL void add_state_values(const LeafValueArrays& arrays,
                                      const QuantizedKernels::States* states, std::size_t n_rows,
                                      double* scores, std::size_t row_stride) {
  if constexpr (n_trees > 1) {
    if (arrays.n_trees < n_trees)
      return add_state_values<n_trees - 1>(arrays, states, n_rows, scores, row_stride);
  }
  if (row_stride > 1) {
    return add_vector_leaves<n_trees>(arrays, reinterpret_cast<const std::uint8_t*>(states), n_rows,
                                      scores, row_stride);
  }
  std::size_t n_processed_rows = 0;
  if constexpr (kHasRegisterLookup) {
    if (arrays.max_leaves <= kMaxRegisterValues)
      n_processed_rows = add_leaves_from_registers(arrays, states, n_rows, scores);
  }
  add_scalar_leaves<n_trees>(arrays.by_tree, states, {n_processed_rows, n_rows}, scores);
}

HORNBEAM_KERNEL void add_indexed_values(const LeafValueArrays& arrays,
                                        const std::uint32_t* value_indices, std::size_t n_rows,
                                        double* scores, std::size_t row_stride) {
  add_vector_leaves<1>(arrays, value_indices, n_rows, scores, row_stride);
}

}  // namespace
}  // namespace hornbeam
