// Each tree level takes four passes over the traversals: two of scalar loads, and two that the
// compiler vectorizes. On many processors, gather instructions are slower than the scalar loads.
#include "predict/engines/interleaved/interleaved_engine.hpp"

#include <cstring>

namespace hornbeam {
namespace {

/// Also visits the padding after `n_traversals`.
template <class Visit>
void for_each_lane(std::size_t n_traversals, const Visit& visit) {
  for (std::size_t i = 0, end = pad_traversal_count(n_traversals); i < end; ++i) visit(i);
}

/// Loads `out[i]` from `source + indices[i] * scale`, in bytes. The empty `asm` statements prevent
/// the compiler from vectorizing the loads.
template <std::size_t scale, class Element>
void gather_scalar(const void* source, const std::uint32_t* indices, std::size_t n_traversals,
                   Element* out) {
  for (std::size_t first = 0; first < n_traversals; first += kTraversalLanes) {
#pragma GCC unroll 16
    for (std::size_t lane = 0; lane < kTraversalLanes; ++lane) {
      std::size_t index = indices[first + lane];
      asm("" : "+r"(index));
      Element element;
      std::memcpy(&element, static_cast<const char*>(source) + index * scale, sizeof element);
      if constexpr (std::is_integral_v<Element>) asm("" : "+r"(element));
      out[first + lane] = element;
    }
  }
}

template <class Real>
class InterleavedTraverser {
  using Packed = PackedNode<Real>;
  using Bits = typename Packed::Bits;

 public:
  InterleavedTraverser(const InterleavedForest<Real>& forest, StridedMatrix matrix)
      : forest_(forest), matrix_(matrix), child_offset_bits_(forest.child_offset_bits) {}

  void traverse_trees(Range trees, bool has_categorical_splits, std::uint32_t* value_indices) {
    start_traversals(trees);
    while (n_traversals_ > 0) {
      gather_scalar<sizeof(Packed)>(forest_.nodes.data(), node_indices_, n_traversals_, nodes_);
      std::uint32_t n_unfinished = 0;
      for_each_lane(n_traversals_, [&](std::size_t i) {
        operands_[i] = nodes_[i].operand;
        fields_[i] = nodes_[i].fields;
        n_unfinished += fields_[i] != 0;
        value_offsets_[i] = row_offsets_[i] + get_feature_offset(fields_[i]);
      });
      if (n_unfinished == 0) {
        for (std::size_t i = 0; i < n_traversals_; ++i) write_result(i, value_indices);
        return;
      }
      // A finished traversal stays at its leaf, so compaction can wait until half have finished.
      if (2 * n_unfinished <= n_traversals_ && n_traversals_ > kTraversalLanes) {
        remove_finished(value_indices);
        continue;
      }
      gather_scalar<1>(matrix_.data, value_offsets_, n_traversals_, values_);
      has_categorical_splits ? advance_mixed_splits() : advance_threshold_splits();
    }
  }

  bool look_up_leaves(const TreeBatch& batch, std::uint32_t* value_indices) {
    const std::size_t n_trees = batch.trees.size(), stride = pad_traversal_count(n_trees);
    const Bits* operands = &forest_.condition_operands[batch.first_condition];
    const Bits* fields = &forest_.condition_fields[batch.first_condition];
    // Here `node_indices_` accumulates each tree's bit pattern of outcomes.
    Bits missing_flags = 0;
    for_each_lane(n_trees, [&](std::size_t i) { node_indices_[i] = 0; });
    for (std::size_t condition = 0; condition < batch.n_conditions; ++condition) {
      for_each_lane(n_trees,
                    [&](std::size_t i) { value_offsets_[i] = get_feature_offset(fields[i]); });
      gather_scalar<1>(matrix_.data, value_offsets_, n_trees, values_);
      for_each_lane(n_trees, [&](std::size_t i) {
        node_indices_[i] += node_indices_[i] + goes_right({operands[i], fields[i]}, values_[i]);
        missing_flags |= select_if_missing(values_[i], fields[i]);
      });
      operands += stride;
      fields += stride;
    }
    const std::size_t* table_offsets = &forest_.table_offsets[batch.trees.begin];
    for (std::size_t i = 0; i < n_trees; ++i)
      value_indices[i] = forest_.table_entries[table_offsets[i] + node_indices_[i]];
    return !(missing_flags & Packed::kHasMissingConflict);
  }

 private:
  /// Returns `bits` if `value` is NaN, and otherwise 0.
  static Bits select_if_missing(Bits value, Bits bits) {
    return bits & -Bits{bit_cast<Real>(value) != bit_cast<Real>(value)};
  }

  static std::uint32_t goes_right(const Packed& node, Bits value) {
    const std::uint32_t is_above = bit_cast<Real>(value) > bit_cast<Real>(node.operand);
    return is_above | (select_if_missing(value, node.fields) >= Packed::kMissingRight);
  }

  std::uint32_t get_feature_offset(Bits fields) const {
    const auto feature = static_cast<std::uint32_t>(fields << 2 >> (child_offset_bits_ + 2));
    return feature * matrix_.feature_stride;
  }

  std::uint32_t get_child_offset(const Packed& node) const {
    return static_cast<std::uint32_t>(node.fields) & ((1u << child_offset_bits_) - 1);
  }

  void start_traversals(Range trees) {
    const std::uint32_t* roots = &forest_.roots[trees.begin];
    const std::size_t n_rows = matrix_.n_rows;
    n_traversals_ = trees.size() * n_rows;
    for_each_lane(n_traversals_,
                  [&](std::size_t i) { result_indices_[i] = static_cast<std::uint32_t>(i); });
    if (n_rows == 1) {
      std::memcpy(node_indices_, roots, std::min(n_traversals_, kMaxTraversals) * sizeof *roots);
      for_each_lane(n_traversals_, [&](std::size_t i) { row_offsets_[i] = 0; });
    } else {
      for (std::size_t tree = 0; tree < trees.size(); ++tree) {
        // Writes past this tree's traversals are overwritten by the next tree or by the padding.
        for_each_lane(n_rows, [&, root = roots[tree], first = tree * n_rows](std::size_t row) {
          node_indices_[first + row] = root;
          row_offsets_[first + row] = result_indices_[row] * matrix_.row_stride;
        });
      }
    }
    reset_padding();
  }

  void reset_padding() {
    for (std::size_t i = 0; i < kTraversalLanes; ++i)
      node_indices_[n_traversals_ + i] = row_offsets_[n_traversals_ + i] = 0;
  }

  void advance_threshold_splits() {
    for_each_lane(n_traversals_, [&](std::size_t i) {
      const Packed node{operands_[i], fields_[i]};
      node_indices_[i] +=
          get_child_offset(node) + (goes_right(node, values_[i]) & (node.fields != 0));
    });
  }

  /// Replaces each value by the index of the bit that selects the child, and then loads that bit.
  void advance_mixed_splits() {
    for_each_lane(n_traversals_, [&](std::size_t i) {
      const Packed node{operands_[i], fields_[i]};
      const Bits outcome = goes_right(node, values_[i]) & (node.fields != 0);
      const Bits categorical_mask = -Bits{(node.fields & Packed::kCategorical) != 0};
      values_[i] = ((node.operand + values_[i]) & categorical_mask) | (outcome & ~categorical_mask);
      node_indices_[i] += get_child_offset(node);
    });
    const std::uint8_t* bitsets = forest_.category_bitsets.data();
    for (std::size_t i = 0; i < n_traversals_; ++i)
      node_indices_[i] += bitsets[values_[i] / 8] >> values_[i] % 8 & 1;
  }

  void write_result(std::size_t traversal, std::uint32_t* value_indices) const {
    value_indices[result_indices_[traversal]] = static_cast<std::uint32_t>(operands_[traversal]);
  }

  void remove_finished(std::uint32_t* value_indices) {
    std::size_t n_unfinished = 0;
    for (std::size_t i = 0, end = n_traversals_; i < end; ++i) {
      write_result(i, value_indices);
      node_indices_[n_unfinished] = node_indices_[i];
      row_offsets_[n_unfinished] = row_offsets_[i];
      result_indices_[n_unfinished] = result_indices_[i];
      n_unfinished += fields_[i] != 0;
    }
    n_traversals_ = n_unfinished;
    reset_padding();
  }

  static constexpr std::size_t kCapacity = kMaxTraversals + kTraversalLanes;

  const InterleavedForest<Real>& forest_;
  const StridedMatrix matrix_;
  const int child_offset_bits_;
  std::size_t n_traversals_;
  // The state of each traversal. Offsets are in bytes from the start of the matrix.
  alignas(64) std::uint32_t node_indices_[kCapacity], row_offsets_[kCapacity],
      result_indices_[kCapacity];
  // The intermediate results of one level.
  alignas(64) std::uint32_t value_offsets_[kMaxTraversals];
  alignas(64) Packed nodes_[kMaxTraversals];
  alignas(64) Bits operands_[kMaxTraversals], fields_[kMaxTraversals], values_[kMaxTraversals];
};

template <class Real>
HORNBEAM_KERNEL void traverse_trees(const InterleavedForest<Real>& forest, Range trees,
                                    bool has_categorical_splits, StridedMatrix matrix,
                                    std::uint32_t* value_indices) {
  InterleavedTraverser<Real>(forest, matrix)
      .traverse_trees(trees, has_categorical_splits, value_indices);
}

template <class Real>
HORNBEAM_KERNEL bool look_up_leaves(const InterleavedForest<Real>& forest, const TreeBatch& batch,
                                    StridedMatrix matrix, std::uint32_t* value_indices) {
  return InterleavedTraverser<Real>(forest, matrix).look_up_leaves(batch, value_indices);
}

}  // namespace

template <SimdLevel>
InterleavedKernels InterleavedKernels::create() {
  return {{hornbeam::traverse_trees<float>, hornbeam::look_up_leaves<float>},
          {hornbeam::traverse_trees<double>, hornbeam::look_up_leaves<double>}};
}
template InterleavedKernels InterleavedKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
