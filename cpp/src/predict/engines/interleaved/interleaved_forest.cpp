#include "predict/engines/interleaved/interleaved_forest.hpp"

#include <atomic>

#include "data/binning/bin_edges.hpp"
#include "predict/engines/leaf_lookup_table.hpp"

namespace hornbeam {
namespace {

template <class Real>
class ForestCompiler {
  using Packed = PackedNode<Real>;
  using Bits = typename Packed::Bits;

 public:
  ForestCompiler(TreeSpan trees, const Schema& schema) : trees_(trees), schema_(schema) {}

  /// Assigns each tree its ranges of nodes and bitsets. Returns false if a tree is not supported.
  bool allocate_trees(std::size_t n_features) {
    // The bitsets may exceed the size of the model's own nodes by this much.
    constexpr std::size_t kMaxExcessBitsetBytes = 16 << 20;
    std::size_t n_nodes = 1, n_bytes = forest.category_bitsets.size();
    for (const Tree& tree : trees_) {
      if (!tree.projections.empty()) return false;
      forest.roots.push_back(static_cast<std::uint32_t>(n_nodes));
      bitset_offsets_.push_back(n_bytes);
      n_nodes += tree.nodes.size();
      for (const CategoricalSplit& split : tree.categorical_splits) {
        if (split.n_branches > 2) return false;
        n_bytes += count_bitset_bytes(split);
      }
    }
    if (n_nodes > UINT32_MAX || n_bytes > kMaxExcessBitsetBytes + n_nodes * sizeof(Node))
      return false;
    const int feature_bits = 64 - __builtin_clzll(n_features);
    forest.child_offset_bits = std::min(Packed::kFieldBits - feature_bits, 31);
    forest.category_bitsets.resize(n_bytes);
    forest.nodes = Buffer<Packed>(n_nodes);
    forest.nodes[0] = {0, 0};
    return true;
  }

  /// Returns false if a child offset overflows its field.
  bool pack_tree(std::size_t tree_index) {
    const Tree& tree = trees_[tree_index];
    const std::vector<Bits> first_bits = write_bitsets(tree, bitset_offsets_[tree_index]);
    Packed* packed_nodes = &forest.nodes[forest.roots[tree_index]];
    std::uint32_t offset_bits_used = 0;
    for (std::uint32_t i = 0; i < tree.nodes.size(); ++i) {
      const Node& node = tree.nodes[i];
      if (node.is_leaf()) {
        packed_nodes[i] = {node.operand, 0};
        continue;
      }
      if (node.type == NodeType::kThreshold) {
        packed_nodes[i] = pack_threshold_split(node);
      } else {
        const std::uint32_t column = tree.categorical_splits[node.operand].column;
        packed_nodes[i] = {first_bits[node.operand], Packed::kCategorical | pack_feature(column)};
      }
      packed_nodes[i].fields |= node.index - i;
      offset_bits_used |= node.index - i;
    }
    return offset_bits_used >> forest.child_offset_bits == 0;
  }

  void append_batch(Range tree_indices) {
    TreeBatch& batch = forest.batches.emplace_back(TreeBatch{tree_indices});
    std::vector<LeafLookupTable> tables;
    for (std::size_t i = tree_indices.begin; i < tree_indices.end; ++i) {
      const Tree& tree = trees_[i];
      batch.has_categorical_splits |= !tree.categorical_splits.empty();
      batch.has_single_output &=
          tree.n_outputs == 1 && has_same_outputs(tree, trees_[tree_indices.begin]);
      if (batch.has_categorical_splits || tables.size() < i - tree_indices.begin) continue;
      // A table condition costs two thirds as much as a traversal step.
      auto table = build_leaf_lookup_table(tree);
      if (table && 2 * table->condition_nodes.size() <= 3 * tree.depth())
        tables.push_back(std::move(*table));
    }
    if (tables.size() == tree_indices.size() && 2 * tables.size() >= kTraversalLanes)
      append_tables(batch, tables);
    forest.table_offsets.resize(tree_indices.end);
  }

  InterleavedForest<Real> forest;

 private:
  std::size_t count_bitset_bytes(const CategoricalSplit& split) const {
    return schema_.vocabularies.at(split.column).size() / 8 + 1;
  }

  Bits pack_feature(std::uint32_t feature) const {
    return Bits{feature} << forest.child_offset_bits;
  }

  Packed pack_threshold_split(const Node& node) const {
    return {bit_cast<Bits>(round_down_to<Real>(node.threshold)),
            pack_feature(node.operand) | (node.missing_left ? 0 : Packed::kMissingRight)};
  }

  /// Returns the first bit of the bitset of each categorical split.
  std::vector<Bits> write_bitsets(const Tree& tree, std::size_t byte_offset) {
    std::vector<Bits> first_bits;
    for (const CategoricalSplit& split : tree.categorical_splits) {
      std::uint8_t* bitset = &forest.category_bitsets[byte_offset];
      std::fill_n(bitset, count_bitset_bytes(split), split.default_branch ? 0xff : 0);
      for (std::size_t i = 0; i < split.categories.size(); ++i) {
        const std::uint32_t category = split.categories[i];
        const int differs_from_default = split.branches[i] ^ split.default_branch;
        bitset[category / 8] ^= static_cast<std::uint8_t>(differs_from_default << category % 8);
      }
      first_bits.push_back(static_cast<Bits>(8 * byte_offset));
      byte_offset += count_bitset_bytes(split);
    }
    return first_bits;
  }

  /// Pads all `tables` to the same number of conditions, with leading ones that always go left.
  void append_tables(TreeBatch& batch, const std::vector<LeafLookupTable>& tables) {
    for (const LeafLookupTable& table : tables)
      batch.n_conditions = std::max(batch.n_conditions, table.condition_nodes.size());
    const std::size_t stride = pad_traversal_count(tables.size());
    batch.first_condition = forest.condition_fields.size();
    forest.condition_fields.resize(batch.first_condition + batch.n_conditions * stride);
    forest.condition_operands.resize(forest.condition_fields.size(),
                                     bit_cast<Bits>(std::numeric_limits<Real>::infinity()));
    for (std::size_t i = 0; i < tables.size(); ++i) {
      const std::vector<Node>& nodes = trees_[batch.trees.begin + i].nodes;
      std::size_t condition_index = batch.n_conditions - tables[i].condition_nodes.size();
      for (const std::uint32_t node_index : tables[i].condition_nodes) {
        Packed condition = pack_threshold_split(nodes[node_index]);
        for (const std::uint32_t conflict : tables[i].missing_direction_conflicts) {
          if (nodes[conflict].operand == nodes[node_index].operand)
            condition.fields |= Packed::kHasMissingConflict;
        }
        const std::size_t index = batch.first_condition + condition_index++ * stride + i;
        forest.condition_operands[index] = condition.operand;
        forest.condition_fields[index] = condition.fields;
      }
      forest.table_offsets.push_back(forest.table_entries.size());
      for (const std::uint32_t leaf : tables[i].leaves)
        forest.table_entries.push_back(static_cast<std::uint16_t>(nodes[leaf].operand));
    }
  }

  TreeSpan trees_;
  const Schema& schema_;
  std::vector<std::size_t> bitset_offsets_;  // by tree, in bytes
};

}  // namespace

template <class Real>
auto InterleavedForest<Real>::compile(TreeSpan trees, const Schema& schema, std::size_t n_features,
                                      Executor& executor) -> std::optional<InterleavedForest> {
  ForestCompiler<Real> compiler(trees, schema);
  if (!compiler.allocate_trees(n_features)) return {};
  std::atomic<bool> has_overflow{false};
  parallel_for(executor, trees.size(), [&](std::size_t tree_index, std::size_t) {
    if (!compiler.pack_tree(tree_index)) has_overflow = true;
  });
  if (has_overflow) return {};
  const std::size_t n_batches = ceil_divide(trees.size(), kMaxTraversals);
  for (std::size_t i = 0; i < n_batches; ++i) {
    executor.check_cancelled(0);
    compiler.append_batch(get_subrange(trees.size(), n_batches, i));
  }
  return std::move(compiler.forest);
}

template struct InterleavedForest<float>;
template struct InterleavedForest<double>;

}  // namespace hornbeam
