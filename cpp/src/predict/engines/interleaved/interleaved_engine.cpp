#include "predict/engines/interleaved/interleaved_engine.hpp"

#include "data/columns/read_column.hpp"
#include "predict/engines/quantized/quantized_engine.hpp"

namespace hornbeam {
namespace {

template <class Real>
class TypedInterleavedEngine final : public InterleavedEngine {
 public:
  static std::unique_ptr<const InterleavedEngine> compile(TreeSpan trees, const Schema& schema,
                                                          std::size_t n_features,
                                                          Executor& executor) {
    auto forest = InterleavedForest<Real>::compile(trees, schema, n_features, executor);
    if (!forest) return nullptr;
    return std::make_unique<TypedInterleavedEngine>(std::move(*forest), trees, schema, n_features);
  }

  TypedInterleavedEngine(InterleavedForest<Real> forest, TreeSpan trees, const Schema& schema,
                         std::size_t n_features)
      : forest_(std::move(forest)), n_features_(n_features) {
    for (const Tree& tree : trees)
      tree_outputs_.push_back({tree.leaf_values.data(), tree.first_output, tree.n_outputs});
    const std::vector<bool> is_used = mark_split_features(trees, n_features);
    for (std::uint32_t feature = 0; feature < n_features; ++feature) {
      if (!is_used[feature]) continue;
      const bool is_categorical = schema.vocabularies.count(feature) > 0;
      (is_categorical ? categorical_features_ : numeric_features_).push_back(feature);
    }
    // Every tree reads the rows, so they should fit in cache. Large trees get more rows per call,
    // to amortize loading their nodes.
    const std::size_t tree_bytes =
        forest_.nodes.size() * sizeof(PackedNode<Real>) / (trees.size() + 1);
    const std::size_t max_bytes = std::clamp<std::size_t>(4 * tree_bytes, 1 << 19, 1 << 21);
    max_rows_ = std::clamp<std::size_t>(max_bytes / (n_features * sizeof(Real)), 1, kMaxTaskRows);
    if (max_rows_ > kMaxTraversals) max_rows_ -= max_rows_ % kMaxTraversals;
  }

  bool can_amortize_copy() const override {
    constexpr std::size_t kMaxFeaturesPerTree = 8;
    return numeric_features_.size() + categorical_features_.size() <=
           kMaxFeaturesPerTree * tree_outputs_.size();
  }

  std::size_t max_rows() const override { return max_rows_; }

  void add_scores(const TableView& features, ScoreMatrix scores, PredictionContext& context,
                  const CancellationCheck& check_cancelled) const override {
    const StridedMatrix matrix =
        can_read_in_place(features) ? view_features(features) : copy_features(features, context);
    for (const TreeBatch& batch : forest_.batches) {
      if (batch.n_conditions == 0) {
        add_scores_by_traversal(batch, matrix, scores, check_cancelled);
      } else {
        add_scores_by_lookup(batch, matrix, scores, check_cancelled);
      }
    }
  }

 private:
  /// The fields of a Tree that `add_leaf_values` reads, stored compactly.
  struct TreeOutputs {
    const double* leaf_values;
    std::uint32_t first_output;
    std::uint32_t n_outputs;
  };

  /// The kernels compute byte offsets as unsigned 32-bit integers.
  bool can_read_in_place(const TableView& table) const {
    if (table.column_stride() <= 0) return false;
    const ColumnView first_column = table.column(0);
    return first_column.type == get_data_type<Real>() && first_column.stride >= 0 &&
           table.n_rows() * first_column.stride + n_features_ * table.column_stride() <= UINT32_MAX;
  }

  static StridedMatrix view_features(const TableView& table) {
    const ColumnView first_column = table.column(0);
    return {static_cast<const char*>(first_column.data),
            static_cast<std::uint32_t>(first_column.stride),
            static_cast<std::uint32_t>(table.column_stride()), table.n_rows()};
  }

  StridedMatrix copy_features(const TableView& table, PredictionContext& context) const {
    // The stride is odd so that the same row of different features uses different cache sets.
    const std::size_t n_rows = table.n_rows(), stride = n_rows | 1;
    Real* values = context.get_engine_scratch<Real>(n_features_ * stride);
    std::fill_n(values, n_rows, 0);  // a traversal at a leaf reads feature 0, even if it is unused
    for (const std::uint32_t feature : numeric_features_) {
      if (n_rows == 1) {
        values[feature] = static_cast<Real>(read_number(table.column(feature), 0));
      } else {
        read_column(table.column(feature), nullptr, {0, n_rows}, values + feature * stride);
      }
    }
    for (const std::uint32_t feature : categorical_features_) {
      using Bits = typename PackedNode<Real>::Bits;
      const auto* categories = static_cast<const std::uint32_t*>(table.column(feature).data);
      for (std::size_t row = 0; row < n_rows; ++row)
        values[feature * stride + row] = bit_cast<Real>(Bits{categories[row]});
    }
    return {reinterpret_cast<const char*>(values), sizeof(Real),
            static_cast<std::uint32_t>(stride * sizeof(Real)), n_rows};
  }

  void add_scores_by_traversal(const TreeBatch& batch, StridedMatrix matrix, ScoreMatrix scores,
                               const CancellationCheck& check_cancelled) const {
    const std::size_t n_blocks = ceil_divide(matrix.n_rows, kMaxTraversals);
    const std::size_t trees_per_call = std::max<std::size_t>(1, kMaxTraversals / matrix.n_rows);
    for (std::size_t first = batch.trees.begin; first < batch.trees.end; first += trees_per_call) {
      const Range trees{first, std::min(batch.trees.end, first + trees_per_call)};
      for (std::size_t block = 0; block < n_blocks; ++block) {
        std::uint32_t value_indices[kMaxTraversals];
        const Range rows = get_subrange(matrix.n_rows, n_blocks, block);
        kernels_.traverse_trees(forest_, trees, batch.has_categorical_splits,
                                matrix.slice_rows(rows), value_indices);
        add_leaf_values(batch, trees, value_indices, rows.size(), scores.skip_rows(rows.begin));
      }
      if (matrix.n_rows >= kMaxTraversals) check_cancelled();
    }
  }

  void add_scores_by_lookup(const TreeBatch& batch, StridedMatrix matrix, ScoreMatrix scores,
                            const CancellationCheck& check_cancelled) const {
    // A single output is accumulated in a register, row by row. Several are faster tree by tree.
    const std::size_t block_rows = batch.has_single_output ? 1 : kTraversalLanes;
    for (std::size_t first_row = 0; first_row < matrix.n_rows; first_row += block_rows) {
      const std::size_t n_rows = std::min(block_rows, matrix.n_rows - first_row);
      std::uint32_t row_leaves[kMaxTraversals], block_leaves[kMaxTraversals * kTraversalLanes];
      for (std::size_t i = 0; i < n_rows; ++i) {
        const StridedMatrix row = matrix.slice_rows({first_row + i, first_row + i + 1});
        if (!kernels_.look_up_leaves(forest_, batch, row, row_leaves))
          kernels_.traverse_trees(forest_, batch.trees, false, row, row_leaves);
        for (std::size_t tree = 0; n_rows > 1 && tree < batch.trees.size(); ++tree)
          block_leaves[tree * n_rows + i] = row_leaves[tree];
      }
      add_leaf_values(batch, batch.trees, n_rows > 1 ? block_leaves : row_leaves, n_rows,
                      scores.skip_rows(first_row));
    }
    if (matrix.n_rows >= kMaxTraversals) check_cancelled();
  }

  void add_leaf_values(const TreeBatch& batch, Range trees, const std::uint32_t* value_indices,
                       std::size_t n_rows, ScoreMatrix scores) const {
    const TreeOutputs* tree = &tree_outputs_[trees.begin];
    const TreeOutputs* end_tree = tree + trees.size();
    if (n_rows == 1 && batch.has_single_output) {
      double& score = scores.at(0, tree->first_output);
      double sum = score;
      for (; tree != end_tree; ++tree) sum += tree->leaf_values[*value_indices++];
      score = sum;
      return;
    }
    for (; tree != end_tree; ++tree, value_indices += n_rows) {
      double* output_scores = scores.output(tree->first_output);
      if (const std::size_t n_outputs = tree->n_outputs; n_outputs > 1) {
        quantized_kernels_.add_indexed_values({&tree->leaf_values, 1, 0, n_outputs, n_outputs},
                                              value_indices, n_rows, output_scores,
                                              scores.row_stride);
      } else if (n_rows == 1) {
        *output_scores += tree->leaf_values[*value_indices];
      } else {
        for (std::size_t row = 0; row < n_rows; ++row)
          output_scores[row * scores.row_stride] += tree->leaf_values[value_indices[row]];
      }
    }
  }

  const TypedInterleavedKernels<Real>& kernels_ = get_kernels<InterleavedKernels>();
  const QuantizedKernels& quantized_kernels_ = get_kernels<QuantizedKernels>();
  InterleavedForest<Real> forest_;
  std::size_t n_features_;
  std::vector<TreeOutputs> tree_outputs_;
  std::vector<std::uint32_t> numeric_features_, categorical_features_;  // those that splits read
  std::size_t max_rows_;
};

}  // namespace

std::unique_ptr<const InterleavedEngine> InterleavedEngine::compile(TreeSpan trees,
                                                                    const Schema& schema,
                                                                    std::size_t n_features,
                                                                    bool is_float32,
                                                                    Executor& executor) {
  return is_float32 ? TypedInterleavedEngine<float>::compile(trees, schema, n_features, executor)
                    : TypedInterleavedEngine<double>::compile(trees, schema, n_features, executor);
}

}  // namespace hornbeam
