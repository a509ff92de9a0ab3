// A model compiled for the TreeSHAP algorithms (Lundberg et al., 2020). They treat a prediction as
// a cooperative game, and attribute it to the players by their Shapley values. The files in this
// directory use these terms:
//
// player        A participant in the game, which is either present (its value is known) or absent.
//               Each column that the model uses is a player, together with the derived and encoded
//               features that are computed from it alone.
// composite     A further player for a column pair or a projection. Its contribution is divided
//               among its columns afterwards. The first `n_shared_composites` composites are
//               shared: they are evaluated and divided once per block of rows, not once per tree.
// contribution  The part of a SHAP value or interaction value that comes from one tree.
// binary node   A split with two children. A multiway split becomes several binary nodes with the
//               same player, which does not change the game.
// edge          A child link of a binary node, numbered 2 * node index + side. Side 0 is left.
// input         An array of values in a ShapBlock: a used feature, or a shared projection.
#pragma once

#include <map>
#include <memory>

#include "explain/feature_arrays.hpp"
#include "explain/feature_sources.hpp"
#include "explain/shap/quadrature.hpp"

namespace hornbeam {

enum class BinarySplitType : std::uint8_t {
  kThreshold,     ///< Compares input `operand` with `threshold`.
  kCategoryMask,  ///< Looks up input `operand` in `right_categories`. For categories below 64.
  kCategorySet,   ///< Evaluates `Tree::categorical_splits[operand]`.
  kProjection,    ///< Compares `Tree::projections[operand]`, which is not shared, with `threshold`.
};

struct BinaryNode {
  static constexpr std::uint32_t kNone = UINT32_MAX;

  union {
    double threshold;
    std::uint64_t right_categories;  ///< Bit c is set if category c goes right.
  };
  double left_fraction;  ///< The fraction of the cover that goes left.
  /// The product of the cover fractions of the edges above this node that have the same player.
  double path_fraction;
  std::uint32_t operand;
  std::uint32_t player;         ///< An index into `BinarizedTree::players`.
  std::uint32_t previous_edge;  ///< The nearest edge above with the same player, or kNone.
  std::uint32_t depth;
  /// For each side, the child's row of `Tree::leaf_values`, or kNone if the child is not a leaf.
  std::uint32_t leaf_rows[2];
  BinarySplitType type;
  std::uint8_t side;  ///< Which child of its parent this node is.
  bool missing_left;
  std::uint8_t first_right_branch;  ///< For kCategorySet, the lowest branch that goes right.
};

struct BinarizedTree {
  const Tree* source;
  std::vector<BinaryNode> nodes;       ///< In depth-first preorder. Leaves are not stored.
  std::vector<std::uint32_t> players;  ///< The model's index of each player of this tree.
  std::size_t n_levels = 0;
  std::size_t max_path_players = 0;  ///< The largest number of distinct players on one path.
  const std::vector<QuadraturePoint>* quadrature_points = nullptr;
};

/// Calls `enter(index)` for each node before its descendants, and `leave(index)` after them.
/// `path[depth]` holds the index of the current node's ancestor at each depth.
template <class Enter, class Leave>
void traverse_depth_first(const BinarizedTree& tree, std::uint32_t* path, const Enter& enter,
                          const Leave& leave) {
  const auto node_count = static_cast<std::uint32_t>(tree.nodes.size());
  for (std::uint32_t i = 0; i < node_count; ++i) {
    std::uint32_t path_length = tree.nodes[i].depth;
    path[path_length++] = i;
    enter(i);
    const std::uint32_t next_depth = i + 1 < node_count ? tree.nodes[i + 1].depth : 0;
    while (path_length > next_depth) leave(path[--path_length]);
  }
}

/// One step of the function that maps the value of a projection to the cover-weighted mean of an
/// output.
struct StepChange {
  std::uint32_t output;
  double threshold;
  double cumulative_change;  ///< The sum of this step and the output's steps at lower thresholds.
};

struct CompositePlayer {
  std::vector<ColumnTerm> terms;
  const Projection* projection = nullptr;  ///< Null for a column pair.
  std::vector<StepChange> steps = {};      ///< Sorted by output, and then by threshold.
};

/// Players 0 to `n_columns` - 1 are the used columns, and `composites` follow them.
struct ShapModel {
  ShapModel(std::shared_ptr<const Model> source_model, Executor& executor);

  std::size_t n_outputs() const { return expected_values.size(); }
  /// The number of players whose contributions are summed over the trees.
  std::size_t n_accumulated_players() const { return n_columns + n_shared_composites; }
  const CompositePlayer& get_composite(std::uint32_t player) const {
    return composites[player - n_columns];
  }

  std::shared_ptr<const Model> source;
  FeatureReader reader;
  std::vector<std::uint32_t> features;       ///< The used features, columns first.
  std::vector<std::uint32_t> input_indices;  ///< The index in `features` of each used feature.
  std::size_t n_columns = 0;                 ///< The number of used columns.
  std::vector<CompositePlayer> composites;
  std::size_t n_shared_composites = 0;
  std::vector<BinarizedTree> trees;
  double tree_weight = 1;  ///< 1 for a sum of trees, or 1 / tree count for a mean.
  std::vector<double> expected_values;
  std::map<std::size_t, std::vector<QuadraturePoint>> quadrature_rules;  ///< By point count.
};

/// The inputs of a ShapModel for a block of rows.
class ShapBlock {
 public:
  explicit ShapBlock(const ShapModel& model)
      : model_(model), inputs_(model.reader, model.features, model.n_shared_composites) {}

  void read_rows(const TableView& table, Range rows);

  std::size_t n_rows() const { return inputs_.n_rows(); }
  std::size_t stride() const { return inputs_.stride(); }
  const double* get_input(std::size_t input_index) const { return inputs_[input_index]; }
  const double* get_feature(std::uint32_t feature) const {
    return inputs_[model_.input_indices[feature]];
  }

 private:
  const ShapModel& model_;
  FeatureArrays inputs_;
};

}  // namespace hornbeam
