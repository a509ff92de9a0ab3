// Selects the engine for each batch from the model, the table's layout and the number of rows.
// bench/engines.py compares this selection with every engine.
#pragma once

#include <string>

#include "predict/engines/generic/generic_engine.hpp"
#include "predict/engines/implicit/implicit_engine.hpp"
#include "predict/engines/interleaved/interleaved_engine.hpp"
#include "predict/engines/lazy_engine.hpp"
#include "predict/engines/quantized/quantized_engine.hpp"
#include "predict/engines/sparse/sparse_engine.hpp"

namespace hornbeam {

/// Owns the compiled engines of a model. It is thread-safe.
class EngineSelector {
 public:
  /// `trees` and `schema` must outlive the selector. The trees read the features of `schema`,
  /// followed by `n_shared_projections` others. `forced_name` is empty for automatic selection.
  EngineSelector(TreeSpan trees, const Schema& schema, std::size_t n_shared_projections,
                 std::string_view forced_name)
      : trees_(trees),
        schema_(schema),
        n_features_(schema.n_features() + n_shared_projections),
        has_only_raw_features_(schema.vocabularies.empty() && n_features_ == schema.n_columns),
        forced_name_(forced_name) {
    // Compiling a model of up to this size takes little time, so it is done at the first call.
    constexpr std::size_t kMaxEagerlyCompiledNodes = 1 << 19;
    const std::size_t n_nodes = count_nodes(trees);
    if (forced_name.empty() && n_nodes > kMaxEagerlyCompiledNodes)
      min_rows_to_compile_ = n_nodes / trees.size() / 4;
  }

  /// `table` is the caller's input, before the FeatureReader converts it.
  const Engine& select_engine(const TableView& table, Executor& executor) const {
    const Engine* engine = forced_name_.empty() ? get_fastest_engine(table, executor)
                                                : get_forced_engine(table, executor);
    return engine ? *engine : generic_;
  }

 private:
  /// A sparse matrix with a higher density is faster to process as a dense one.
  static bool has_low_density(const TableView& table) {
    constexpr std::size_t kMinElementsPerNonzero = 16;
    return table.sparse() && load_sparse_index(table.sparse()->row_offsets, table.n_rows()) *
                                     kMinElementsPerNonzero <=
                                 table.n_rows() * table.n_columns();
  }

  /// Whether the engines receive `table` unconverted, as a matrix with elements of `type`.
  bool is_matrix_of(DataType type, const TableView& table) const {
    return has_only_raw_features_ && table.column_stride() != 0 && table.is_numeric_matrix() &&
           table.column(0).type == type;
  }

  // The functions below return null if the engine is not compiled yet, or does not support the
  // model or the table.

  const Engine* get_fastest_engine(const TableView& table, Executor& executor) const {
    // With fewer rows, too many SIMD lanes of the quantized engine are unused.
    constexpr std::size_t kMinQuantizedRows = 40;
    // With fewer pairs of a row and a tree, the generic engine has the lowest overhead.
    constexpr std::size_t kMinInterleavedTraversals = 6;
    if (has_low_density(table)) return get_sparse_engine(table, executor);
    const QuantizedEngine* quantized =
        table.n_rows() >= kMinQuantizedRows ? get_quantized_engine(table, executor) : nullptr;
    if (quantized && !quantized->is_slower_than_implicit()) return quantized;
    if (table.n_rows() * trees_.size() < kMinInterleavedTraversals) return nullptr;
    if (const Engine* implicit = get_implicit_engine(table)) return implicit;
    if (quantized) return quantized;
    const InterleavedEngine* interleaved = get_interleaved_engine(table, executor);
    if (!interleaved || interleaved->can_amortize_copy()) return interleaved;
    const bool needs_no_copy =
        is_matrix_of(DataType::kFloat32, table) || is_matrix_of(DataType::kFloat64, table);
    return needs_no_copy ? interleaved : nullptr;
  }

  const Engine* get_forced_engine(const TableView& table, Executor& executor) const {
    if (forced_name_ == "quantized") return get_quantized_engine(table, executor);
    if (forced_name_ == "implicit") return get_implicit_engine(table);
    if (forced_name_ == "interleaved") return get_interleaved_engine(table, executor);
    if (forced_name_ == "sparse") return get_sparse_engine(table, executor);
    require(forced_name_ == "generic", "engine_name='", forced_name_,
            "' is unknown; expected generic, quantized, implicit, interleaved or sparse");
    return nullptr;
  }

  const Engine* get_sparse_engine(const TableView& table, Executor& executor) const {
    if (!table.sparse() || !has_only_raw_features_ || schema_.absent_is_missing) return nullptr;
    return sparse_.get_or_compile(table.n_rows(), 0, [&] {
      return std::all_of(trees_.begin(), trees_.end(), has_only_thresholds)
                 ? std::make_unique<SparseEngine>(trees_, n_features_, executor)
                 : nullptr;
    });
  }

  const QuantizedEngine* get_quantized_engine(const TableView& table, Executor& executor) const {
    return quantized_.get_or_compile(table.n_rows(), min_rows_to_compile_, [&] {
      return QuantizedEngine::compile(trees_, schema_, n_features_, executor);
    });
  }

  const Engine* get_implicit_engine(const TableView& table) const {
    // The rows must be contiguous, so the column stride determines the element type.
    const bool is_float32 = table.column_stride() == sizeof(float);
    if (!is_float32 && table.column_stride() != sizeof(double)) return nullptr;
    if (!is_matrix_of(is_float32 ? DataType::kFloat32 : DataType::kFloat64, table)) return nullptr;
    return implicit_[is_float32].get_or_compile(table.n_rows(), min_rows_to_compile_, [&] {
      return is_float32 ? ImplicitEngine<float>::compile(trees_, n_features_)
                        : ImplicitEngine<double>::compile(trees_, n_features_);
    });
  }

  const InterleavedEngine* get_interleaved_engine(const TableView& table,
                                                  Executor& executor) const {
    const bool is_float32 = is_matrix_of(DataType::kFloat32, table);
    return interleaved_[is_float32].get_or_compile(table.n_rows(), min_rows_to_compile_, [&] {
      return InterleavedEngine::compile(trees_, schema_, n_features_, is_float32, executor);
    });
  }

  TreeSpan trees_;
  const Schema& schema_;
  std::size_t n_features_;
  bool has_only_raw_features_;  // no feature is categorical or derived
  std::string forced_name_;
  std::size_t min_rows_to_compile_ = 0;
  GenericEngine generic_{trees_};
  mutable LazyEngine<SparseEngine> sparse_;
  mutable LazyEngine<QuantizedEngine> quantized_;
  // Element 0 compares doubles, and element 1 compares floats.
  mutable LazyEngine<Engine> implicit_[2];
  mutable LazyEngine<InterleavedEngine> interleaved_[2];
};

}  // namespace hornbeam
