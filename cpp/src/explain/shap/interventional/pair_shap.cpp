#include "explain/shap/interventional/pair_shap.hpp"

#include <array>
#include <utility>

#include "explain/shap/interventional/shapley_weight.hpp"
#include "explain/shap/shap_kernels.hpp"

namespace hornbeam {
namespace {

using RowMask = std::uint64_t;

/// A feature of a column pair. `columns` holds input indices of the ShapModel.
struct PairFeature {
  std::uint32_t columns[2];
  FeatureSource source;
};

struct PairTreeSplit {
  std::uint32_t columns[2];        ///< The second is kNone unless the split reads a pair.
  std::uint32_t pair_index;        ///< An index into `PairModel::features`, or kNone.
  std::uint32_t children[2] = {};  ///< Indices of the children that are not leaves.
};

struct PairTree {
  const BinarizedTree* source;
  std::vector<PairTreeSplit> splits;  ///< One per node of `source`.
};

/// The trees that have multi-column splits, and the pair features that they read.
struct PairModel {
  explicit PairModel(const ShapModel& model) {
    const FeatureSources sources(model.source->schema);
    std::map<std::uint32_t, std::uint32_t> pair_indices;  // Keyed by input index.
    const auto make_split = [&](const BinarizedTree& tree,
                                const BinaryNode& node) -> PairTreeSplit {
      const std::uint32_t player = tree.players[node.player];
      if (player < model.n_columns) return {{player, BinaryNode::kNone}, BinaryNode::kNone};
      const auto [entry, is_new] = pair_indices.try_emplace(node.operand, features.size());
      if (is_new) {
        const FeatureSource source = sources.get_source(model.features[node.operand]);
        features.push_back(
            {{model.input_indices[source.first_column], model.input_indices[source.second_column]},
             source});
      }
      const PairFeature& pair = features[entry->second];
      return {{pair.columns[0], pair.columns[1]}, entry->second};
    };
    for (const BinarizedTree& tree : model.trees) {
      if (!has_multi_column_split(model, tree)) continue;
      std::vector<PairTreeSplit> splits;
      std::vector<std::uint32_t> path(tree.n_levels);
      for (const BinaryNode& node : tree.nodes) {
        path[node.depth] = static_cast<std::uint32_t>(splits.size());
        if (node.depth > 0) splits[path[node.depth - 1]].children[node.side] = path[node.depth];
        splits.push_back(make_split(tree, node));
      }
      trees.push_back({&tree, std::move(splits)});
    }
  }

  std::vector<PairFeature> features;
  std::vector<PairTree> trees;
};

/// The background rows that go right at a split. Bit i of the index says that the split's column i
/// is present, that is, taken from the explained row.
using RightMasks = std::array<RowMask, 4>;

/// Traverses a tree for one explained row and a mask of background rows.
class PairTraversal {
 public:
  explicit PairTraversal(const ShapModel& model)
      : model_(model), states_(model.n_columns, kUndecided) {}

  /// Adds the sum over `rows` to `values`, which is input columns x outputs.
  void add_values(const PairTree& tree, const RightMasks* masks, RowMask rows, double* values) {
    tree_ = &tree;
    masks_ = masks;
    values_ = values;
    visit_split(0, rows);
  }

 private:
  enum State : std::uint8_t { kAbsent, kPresent, kUndecided };

  void visit_split(std::uint32_t index, RowMask rows) {
    const PairTreeSplit& split = tree_->splits[index];
    const State first = states_[split.columns[0]];
    const State second =
        split.columns[1] == BinaryNode::kNone ? kAbsent : states_[split.columns[1]];
    // An undecided column is tried as absent (0) and as present (1).
    const auto get_mask = [&](unsigned first_case, unsigned second_case) {
      return masks_[index][(first == kUndecided ? first_case : unsigned{first}) +
                           2 * (second == kUndecided ? second_case : unsigned{second})];
    };
    const RowMask right = get_mask(0, 0);
    const RowMask depends_on_first =
        rows & ((right ^ get_mask(1, 0)) | (get_mask(0, 1) ^ get_mask(1, 1)));
    const RowMask depends_on_second = rows & ~depends_on_first & (right ^ get_mask(0, 1));
    if (depends_on_first) visit_both_cases(index, split.columns[0], depends_on_first);
    if (depends_on_second) visit_both_cases(index, split.columns[1], depends_on_second);
    rows &= ~(depends_on_first | depends_on_second);
    for (const std::size_t side : {0, 1}) {
      const RowMask child_rows = rows & (side ? right : ~right);
      if (!child_rows) continue;
      const std::uint32_t leaf = tree_->source->nodes[index].leaf_rows[side];
      leaf == BinaryNode::kNone ? visit_split(split.children[side], child_rows)
                                : add_leaf(leaf, child_rows);
    }
  }

  void visit_both_cases(std::uint32_t index, std::uint32_t column, RowMask rows) {
    for (const State state : {kAbsent, kPresent}) {
      states_[column] = state;
      decided_[state].push_back(column);
      visit_split(index, rows);
      decided_[state].pop_back();
    }
    states_[column] = kUndecided;
  }

  void add_leaf(std::size_t leaf, RowMask rows) {
    const Tree& tree = *tree_->source->source;
    const double* leaf_values = &tree.leaf_values[leaf * tree.n_outputs];
    const double row_count = __builtin_popcountll(rows);
    const std::size_t output_count = model_.n_outputs();
    for (const State state : {kAbsent, kPresent}) {
      const double weight = (state == kPresent ? row_count : -row_count) *
                            get_shapley_weight(decided_[state].size(), decided_[1 - state].size());
      for (const std::uint32_t column : decided_[state]) {
        double* out = values_ + column * output_count + tree.first_output;
        for (std::size_t k = 0; k < tree.n_outputs; ++k) out[k] += weight * leaf_values[k];
      }
    }
  }

  const ShapModel& model_;
  std::vector<State> states_;              ///< The state of each used column.
  std::vector<std::uint32_t> decided_[2];  ///< The absent and the present columns.
  const PairTree* tree_ = nullptr;
  const RightMasks* masks_ = nullptr;
  double* values_ = nullptr;
};

/// The value of a pair feature for each background row, if only its first column is present and if
/// only its second column is present.
using MixedValues = std::array<std::array<float, kRowsPerMask>, 2>;

/// Returns explained rows x pair features.
std::vector<MixedValues> compute_mixed_values(const PairModel& pairs, const ShapBlock& rows,
                                              const ShapBlock& background) {
  std::vector<MixedValues> result;
  for (std::size_t row = 0; row < rows.n_rows(); ++row) {
    for (const PairFeature& feature : pairs.features) {
      const auto [first, second] = feature.columns;
      MixedValues& mixed = result.emplace_back();
      for (std::size_t i = 0; i < background.n_rows(); ++i) {
        mixed[0][i] = feature.source.compute_pair_value(rows.get_input(first)[row],
                                                        background.get_input(second)[i]);
        mixed[1][i] = feature.source.compute_pair_value(background.get_input(first)[i],
                                                        rows.get_input(second)[row]);
      }
    }
  }
  return result;
}

RowMask find_right_rows(const std::array<float, kRowsPerMask>& values, const BinaryNode& node) {
  const double threshold = node.threshold;
  RowMask rows = 0;
  // A comparison with NaN is false, so the choice of comparison routes the missing values.
  if (node.missing_left) {
    for (std::size_t i = kRowsPerMask; i-- > 0;) rows = 2 * rows + (values[i] > threshold);
    return rows;
  }
  for (std::size_t i = kRowsPerMask; i-- > 0;) rows = 2 * rows + (values[i] <= threshold);
  return ~rows;
}

/// Adds the sums over `background` to `values`, which is rows x input columns x outputs. Each block
/// has at most kRowsPerMask rows.
void add_block_values(const ShapModel& model, const PairModel& pairs, const ShapBlock& rows,
                      const ShapBlock& background, const CancellationCheck& check_cancelled,
                      double* values) {
  const std::vector<MixedValues> mixed = compute_mixed_values(pairs, rows, background);
  const RowMask background_rows = ~RowMask{0} >> (kRowsPerMask - background.n_rows());
  PairTraversal traversal(model);
  std::vector<RowMask> row_edge_masks, background_edge_masks;
  std::vector<RightMasks> masks;
  for (const PairTree& tree : pairs.trees) {
    check_cancelled();
    const std::vector<BinaryNode>& nodes = tree.source->nodes;
    row_edge_masks.resize(2 * nodes.size());
    background_edge_masks.resize(2 * nodes.size());
    masks.resize(nodes.size());
    get_kernels<PathKernels>().evaluate_splits(*tree.source, rows, row_edge_masks.data());
    get_kernels<PathKernels>().evaluate_splits(*tree.source, background,
                                               background_edge_masks.data());
    for (std::size_t row = 0; row < rows.n_rows(); ++row) {
      // The splits of a symmetric tree repeat at each level.
      std::array<std::size_t, kMaxPairTreeLevels> previous_at_level;
      previous_at_level.fill(SIZE_MAX);
      for (std::size_t i = 0; i < nodes.size(); ++i) {
        const RowMask absent = background_edge_masks[2 * i + 1];
        const RowMask present = -(row_edge_masks[2 * i + 1] >> row & 1);
        const std::uint32_t pair_index = tree.splits[i].pair_index;
        const std::size_t previous = std::exchange(previous_at_level[nodes[i].depth], i);
        if (pair_index == BinaryNode::kNone) {
          masks[i] = {absent, present};
        } else if (previous < i && tree.splits[previous].pair_index == pair_index &&
                   nodes[previous].threshold == nodes[i].threshold &&
                   nodes[previous].missing_left == nodes[i].missing_left) {
          masks[i] = masks[previous];
        } else {
          const MixedValues& feature = mixed[row * pairs.features.size() + pair_index];
          masks[i] = {absent, find_right_rows(feature[0], nodes[i]),
                      find_right_rows(feature[1], nodes[i]), present};
        }
      }
      traversal.add_values(tree, masks.data(), background_rows,
                           values + row * model.n_columns * model.n_outputs());
    }
  }
}

}  // namespace

bool has_multi_column_split(const ShapModel& model, const BinarizedTree& tree) {
  return std::any_of(tree.players.begin(), tree.players.end(),
                     [&](std::uint32_t player) { return player >= model.n_columns; });
}

void add_pair_shap(const ShapModel& model, const TableView& table, const TableView& background,
                   double* out, Executor& executor) {
  constexpr std::size_t kBlockRowCount = 16;
  const PairModel pairs(model);
  if (pairs.trees.empty()) return;
  const std::size_t output_count = model.n_outputs();
  const double weight = model.tree_weight / static_cast<double>(background.n_rows());
  parallel_for_blocks(
      executor, table.n_rows(), kBlockRowCount, [&](Range rows, std::size_t worker) {
        ShapBlock row_block(model), background_block(model);
        row_block.read_rows(table, rows);
        std::vector<double> values(rows.size() * model.n_columns * output_count);
        for (std::size_t first = 0; first < background.n_rows(); first += kRowsPerMask) {
          background_block.read_rows(background,
                                     {first, std::min(first + kRowsPerMask, background.n_rows())});
          add_block_values(
              model, pairs, row_block, background_block, [&] { executor.check_cancelled(worker); },
              values.data());
        }
        const double* value = values.data();
        for (std::size_t row = rows.begin; row < rows.end; ++row) {
          for (std::size_t column = 0; column < model.n_columns; ++column) {
            double* target =
                out + (row * table.n_columns() + model.features[column]) * output_count;
            for (std::size_t k = 0; k < output_count; ++k) target[k] += weight * *value++;
          }
        }
      });
}

}  // namespace hornbeam
