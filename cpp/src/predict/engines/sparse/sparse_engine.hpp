// The engine for sparse matrices of low density. A zero path is the sequence of nodes that a row of
// zeros follows from some node to a leaf; in trees trained on sparse data these paths are long, and
// only a nonzero value can make a row exit one. Each nonzero value looks up the splits on its
// column in the roots' zero paths, so a traversal starts at the row's first exit. From there it
// scans each zero path as an array of column indices.
#pragma once

#include <vector>

#include "model/conditions.hpp"
#include "predict/engines/engine.hpp"

namespace hornbeam {

class SparseEngine final : public Engine {
 public:
  /// `trees` must have only threshold splits, and must outlive the engine.
  SparseEngine(TreeSpan trees, std::size_t n_columns, Executor& executor);

  std::string_view name() const override { return "sparse"; }
  std::size_t max_rows() const override {
    constexpr std::size_t kTraversalsPerCall = 1 << 18;
    return std::max(kBlockRows, kTraversalsPerCall / (trees_.size() + 1));
  }
  void add_scores(const TableView& features, ScoreMatrix scores, PredictionContext& context,
                  const CancellationCheck& check_cancelled) const override;

 private:
  struct PathNode {
    double threshold;
    /// In a split, the index of the child that zero does not go to. In a leaf, its value index.
    std::uint32_t target : 30;
    std::uint32_t zero_goes_right : 1;
    std::uint32_t missing_left : 1;
    std::uint32_t tree_index;

    bool is_exit(double value) const {
      return goes_right(value, threshold, missing_left) != zero_goes_right;
    }
  };

  /// The nodes of one tree, in an order where the child that zero goes to follows its parent.
  struct ZeroPaths {
    std::vector<std::uint32_t> columns;  ///< A leaf has the sentinel `n_columns_`.
    std::vector<PathNode> nodes;
  };

  ZeroPaths build_zero_paths(std::uint32_t tree_index) const;
  void find_start_nodes(const SparseRows& matrix, std::size_t row,
                        std::uint32_t* start_nodes) const;
  std::uint32_t find_value_index(const ZeroPaths& paths, std::uint32_t node_index,
                                 const std::uint8_t* is_nonzero, const double* values) const;

  TreeSpan trees_;
  std::uint32_t n_columns_;
  std::vector<ZeroPaths> paths_;                   // by tree
  std::vector<std::uint32_t> zero_value_indices_;  // by tree: the leaf of a row of zeros
  std::vector<PathNode> root_path_splits_;         // of all trees, grouped by column
  std::vector<std::size_t> column_offsets_;        // into `root_path_splits_`
};

}  // namespace hornbeam
