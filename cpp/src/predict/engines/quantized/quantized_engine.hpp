// The engine that evaluates a QuantizedForest. It bins each block of rows once, by the model's own
// thresholds, and is the fastest engine for all but small batches.
#pragma once

#include <memory>

#include "predict/engines/engine.hpp"
#include "predict/engines/quantized/precomputed_conditions.hpp"
#include "predict/engines/quantized/quantized_forest.hpp"
#include "predict/engines/row_prefetcher.hpp"

namespace hornbeam {

/// The bin columns of one block. Each has kBlockRows bytes, of which the first `n_rows` are valid.
struct BinnedBlock {
  std::int8_t* bins;
  std::size_t n_rows;
  bool can_use_lookup_tables;
};

/// The leaf values of several trees that are added to the same outputs.
struct LeafValueArrays {
  const double* const* by_tree;
  std::size_t n_trees;
  std::size_t max_leaves;  ///< Over those trees.
  std::size_t stride;      ///< Between the values of consecutive leaves.
  std::size_t n_outputs;   ///< The number of values to add for each leaf.
};

struct QuantizedKernels {
  static constexpr std::size_t kMaxBatchTrees = 8;
  using States = std::uint8_t[kBlockRows];

  ByteVectorInfo vector_info;
  /// Writes both copies of a bin column from kBlockRows `bins`. Returns whether any is missing.
  bool (*write_bin_column)(const std::uint8_t* bins, std::int8_t* first_copy,
                           std::int8_t* second_copy);
  void (*evaluate_top)(const QuantizedForest&, const TreePlan&, BinnedBlock, States);
  /// Continues from the states of `evaluate_top`, and writes each row's leaf value index.
  void (*evaluate_tail)(const QuantizedForest&, const QuantizedTree&, const TreePlan&, BinnedBlock,
                        const States, std::uint32_t* value_indices);
  /// For each of up to kMaxBatchTrees trees, adds the leaf values at each row's state to `scores`.
  void (*add_state_values)(const LeafValueArrays&, const States* states, std::size_t n_rows,
                           double* scores, std::size_t row_stride);
  /// For one tree, adds the leaf values at each row's value index to `scores`.
  void (*add_indexed_values)(const LeafValueArrays&, const std::uint32_t* value_indices,
                             std::size_t n_rows, double* scores, std::size_t row_stride);

  template <SimdLevel>
  static QuantizedKernels create();
};

class QuantizedEngine final : public Engine {
 public:
  /// Returns null if the engine does not support `trees`, which must outlive it.
  static std::unique_ptr<const QuantizedEngine> compile(TreeSpan trees, const Schema& schema,
                                                        std::size_t n_features, Executor& executor);
  QuantizedEngine(QuantizedForest forest, std::optional<PrecomputedConditions> conditions,
                  std::size_t n_features);

  bool is_slower_than_implicit() const { return forest_.is_slower_than_implicit; }
  std::string_view name() const override { return "quantized"; }
  std::size_t max_rows() const override { return max_rows_; }
  void add_scores(const TableView& features, ScoreMatrix scores, PredictionContext& context,
                  const CancellationCheck& check_cancelled) const override;

 private:
  std::size_t block_bytes() const { return std::max(2 * forest_.second_copy_offset(), kBlockRows); }
  BinnedBlock bin_block(const TableView& features, Range rows, std::int8_t* out) const;
  void add_tree_batch(const QuantizedTree* trees, std::size_t n_trees, BinnedBlock block,
                      const ConditionInputs& inputs, ScoreMatrix scores,
                      RowPrefetcher& prefetcher) const;

  const QuantizedKernels& kernels_ = get_kernels<QuantizedKernels>();
  QuantizedForest forest_;
  std::optional<PrecomputedConditions> conditions_;
  std::size_t n_feature_columns_;  // the bin columns of `conditions_` follow these
  std::size_t max_rows_;
};

}  // namespace hornbeam
