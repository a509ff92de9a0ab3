#include "predict/engines/quantized/quantized_engine.hpp"

#include <algorithm>

namespace hornbeam {
namespace {

/// If the tail nodes of all trees exceed this size, they are evicted from the cache between blocks.
/// Each tree is then applied to several blocks before the next tree.
constexpr std::size_t kCacheBytes = 1 << 20;
constexpr std::size_t kMaxBinBytes = 4 << 20;

}  // namespace

std::unique_ptr<const QuantizedEngine> QuantizedEngine::compile(TreeSpan trees,
                                                                const Schema& schema,
                                                                std::size_t n_features,
                                                                Executor& executor) {
  std::optional<PrecomputedConditions> conditions;
  if (!std::all_of(trees.begin(), trees.end(), has_only_thresholds)) {
    conditions = PrecomputedConditions::compile(trees, schema, n_features, executor);
    if (!conditions) return nullptr;
    trees = conditions->trees();
  }
  const ByteVectorInfo vector_info = get_kernels<QuantizedKernels>().vector_info;
  auto forest = QuantizedForest::compile(trees, n_features, vector_info, executor);
  if (!forest) return nullptr;
  return std::make_unique<QuantizedEngine>(std::move(*forest), std::move(conditions), n_features);
}

QuantizedEngine::QuantizedEngine(QuantizedForest forest,
                                 std::optional<PrecomputedConditions> conditions,
                                 std::size_t n_features)
    : forest_(std::move(forest)),
      conditions_(std::move(conditions)),
      n_feature_columns_(
          std::count_if(forest_.bin_columns.begin(), forest_.bin_columns.end(),
                        [&](const BinColumn& column) { return column.feature < n_features; })) {
  std::size_t tail_bytes = 0;
  for (const QuantizedTree& tree : forest_.trees)
    tail_bytes += tree.tail_nodes.size() * sizeof(TailNode);
  // Every tree reads the bins, so they should fit in cache. Large trees get more blocks per call,
  // to amortize loading their nodes.
  const std::size_t bin_bytes =
      std::clamp(4 * tail_bytes / (forest_.trees.size() + 1), kCacheBytes, kMaxBinBytes);
  const std::size_t n_blocks =
      tail_bytes > kCacheBytes && !conditions_ ? bin_bytes / block_bytes() : 1;
  max_rows_ = std::clamp(n_blocks * kBlockRows, kBlockRows, kMaxTaskRows);
}

BinnedBlock QuantizedEngine::bin_block(const TableView& features, Range rows,
                                       std::int8_t* out) const {
  // The padding after the last row must not count as missing.
  alignas(64) std::uint8_t bins[kBlockRows];
  std::fill_n(bins, kBlockRows, kMissingBin + 1);
  BlockBinner binner(features, {nullptr, rows});
  BinnedBlock block{out, rows.size(), true};
  for (std::size_t i = 0; i < n_feature_columns_; ++i) {
    const BinColumn& column = forest_.bin_columns[i];
    binner.find_bins(column.feature, column.edges, bins);
    const bool has_missing =
        kernels_.write_bin_column(bins, out, out + forest_.second_copy_offset());
    if (has_missing && column.has_missing_conflict) block.can_use_lookup_tables = false;
    out += kBlockRows;
  }
  return block;
}

/// All `trees` must have the same outputs. The values of consecutive trees without a tail are added
/// in one pass over the scores.
void QuantizedEngine::add_tree_batch(const QuantizedTree* trees, std::size_t n_trees,
                                     BinnedBlock block, const ConditionInputs& inputs,
                                     ScoreMatrix scores, RowPrefetcher& prefetcher) const {
  const std::size_t first_output = trees->source->first_output;
  const std::size_t n_outputs = trees->source->n_outputs, n_padded = pad_output_count(n_outputs);
  double* out = scores.output(first_output);
  alignas(64) QuantizedKernels::States states[QuantizedKernels::kMaxBatchTrees];
  const double* leaf_values[QuantizedKernels::kMaxBatchTrees];
  LeafValueArrays pending{leaf_values, 0, 0, n_padded,
                          first_output + n_padded <= scores.row_stride ? n_padded : n_outputs};
  const auto flush_pending = [&] {
    if (pending.n_trees > 0)
      kernels_.add_state_values(pending, states, block.n_rows, out, scores.row_stride);
    pending.n_trees = pending.max_leaves = 0;
  };
  for (const QuantizedTree* tree = trees; tree != trees + n_trees; ++tree) {
    const TreePlan& plan = block.can_use_lookup_tables ? tree->fastest_plan : tree->fallback_plan;
    const std::size_t slot = pending.n_trees;
    prefetcher.prefetch_next_lines();
    if (conditions_) {
      conditions_->evaluate_conditions(*tree->source, inputs,
                                       block.bins + n_feature_columns_ * kBlockRows);
    }
    kernels_.evaluate_top(forest_, plan, block, states[slot]);
    leaf_values[slot] = &forest_.leaf_values[plan.first_value];
    if (plan.tail == TailLayout::kNone) {
      ++pending.n_trees;
      pending.max_leaves = std::max(pending.max_leaves, plan.n_leaves);
      continue;
    }
    flush_pending();
    std::uint32_t value_indices[kBlockRows];
    kernels_.evaluate_tail(forest_, *tree, plan, block, states[slot], value_indices);
    LeafValueArrays tree_values{leaf_values + slot, 1, 0, n_padded, pending.n_outputs};
    if (plan.tail == TailLayout::kNodes) {
      leaf_values[slot] = tree->source->leaf_values.data();
      tree_values.stride = tree_values.n_outputs = n_outputs;
    }
    kernels_.add_indexed_values(tree_values, value_indices, block.n_rows, out, scores.row_stride);
  }
  flush_pending();
}

void QuantizedEngine::add_scores(const TableView& features, ScoreMatrix scores,
                                 PredictionContext& context,
                                 const CancellationCheck& check_cancelled) const {
  const std::size_t n_rows = features.n_rows(), n_blocks = ceil_divide(n_rows, kBlockRows);
  if (conditions_) conditions_->read_inputs(features, context.condition_inputs);
  auto* bins = context.get_engine_scratch<std::int8_t>(n_blocks * block_bytes());
  BinnedBlock blocks[kMaxTaskRows / kBlockRows];
  for (std::size_t i = 0; i < n_blocks; ++i) {
    const Range rows{i * kBlockRows, std::min(n_rows, (i + 1) * kBlockRows)};
    blocks[i] = bin_block(features, rows, bins + i * block_bytes());
  }
  const std::vector<QuantizedTree>& trees = forest_.trees;
  RowPrefetcher prefetcher;
  if (n_rows == kBlockRows && !trees.empty())
    prefetcher = RowPrefetcher(features, {n_rows, n_rows + kBlockRows}, trees.size());
  for (std::size_t first = 0, end; first < trees.size(); first = end) {
    // A batch has trees with the same outputs, and ends after the first one with tail nodes.
    const std::size_t max_end = std::min(trees.size(), first + QuantizedKernels::kMaxBatchTrees);
    end = first + 1;
    while (end < max_end && trees[end - 1].fastest_plan.tail != TailLayout::kNodes &&
           has_same_outputs(*trees[end].source, *trees[first].source)) {
      ++end;
    }
    if (n_blocks > 1) check_cancelled();
    for (std::size_t i = 0; i < n_blocks; ++i) {
      add_tree_batch(&trees[first], end - first, blocks[i], context.condition_inputs,
                     scores.skip_rows(i * kBlockRows), prefetcher);
    }
  }
}

}  // namespace hornbeam
