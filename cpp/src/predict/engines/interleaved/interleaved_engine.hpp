// The engine that evaluates an InterleavedForest. It is used for small batches of trees that the
// implicit engine does not support, and for models with too many features or thresholds to bin.
#pragma once

#include <memory>

#include "predict/engines/engine.hpp"
#include "predict/engines/interleaved/interleaved_forest.hpp"
#include "simd/dispatch.hpp"

namespace hornbeam {

/// A matrix of floats or doubles, with strides in bytes. The element of a categorical feature
/// contains the bits of an integer category.
struct StridedMatrix {
  const char* data;
  std::uint32_t row_stride;
  std::uint32_t feature_stride;
  std::size_t n_rows;

  StridedMatrix slice_rows(Range rows) const {
    return {data + rows.begin * row_stride, row_stride, feature_stride, rows.size()};
  }
};

/// Both kernels write the leaf value index of each traversal, by tree and then by row.
template <class Real>
struct TypedInterleavedKernels {
  void (*traverse_trees)(const InterleavedForest<Real>&, Range trees, bool has_categorical_splits,
                         StridedMatrix, std::uint32_t* value_indices);
  /// For one row and a batch with lookup tables. Returns false if they are invalid for the row.
  bool (*look_up_leaves)(const InterleavedForest<Real>&, const TreeBatch&, StridedMatrix,
                         std::uint32_t* value_indices);
};

struct InterleavedKernels : TypedInterleavedKernels<float>, TypedInterleavedKernels<double> {
  template <SimdLevel>
  static InterleavedKernels create();
};

class InterleavedEngine : public Engine {
 public:
  /// Returns null if the engine does not support `trees`, which must outlive it. If `is_float32` is
  /// true, it accepts only matrices of floats.
  static std::unique_ptr<const InterleavedEngine> compile(TreeSpan trees, const Schema& schema,
                                                          std::size_t n_features, bool is_float32,
                                                          Executor& executor);

  std::string_view name() const override { return "interleaved"; }

  /// The engine copies the features that it uses, unless they are a matrix of its own type. This
  /// returns whether there are enough trees per feature to amortize that copy.
  virtual bool can_amortize_copy() const = 0;
};

}  // namespace hornbeam
