#include "predict/leaf_finder.hpp"

#include <type_traits>
#include <utility>

namespace hornbeam {
namespace {

constexpr std::size_t kMaskBits = 64;

/// The NodeType of the current node of 64 traversals. Bit `i` of each mask belongs to traversal
/// `i`.
struct NodeTypeMasks {
  std::uint64_t low_bits = 0;
  std::uint64_t high_bits = 0;

  void set_type(std::size_t bit, NodeType type) {
    low_bits |= (static_cast<std::uint64_t>(type) & 1) << bit;
    high_bits |= (static_cast<std::uint64_t>(type) >> 1) << bit;
  }

  std::uint64_t get_mask(NodeType type) const {
    return (static_cast<int>(type) & 1 ? low_bits : ~low_bits) &
           (static_cast<int>(type) & 2 ? high_bits : ~high_bits);
  }
};

/// A forest whose trees have this many projections each does not fit in cache.
constexpr std::size_t kMinProjectionsToPrefetch = 512;

/// Projections vary in length, so their loops are mispredicted and their cache misses would not
/// overlap. GCC removes calls of a function that only prefetches, unless it is inlined.
template <class GetTree>
[[gnu::always_inline]] inline void prefetch_projections(std::uint64_t mask, std::size_t first,
                                                        const GetTree& get_tree,
                                                        const Node* const* nodes) {
  for (; mask != 0; mask &= mask - 1) {
    const std::size_t traversal = first + __builtin_ctzll(mask);
    const Projection& projection = get_tree(traversal).projections[nodes[traversal]->operand];
    __builtin_prefetch(projection.data());
    __builtin_prefetch(projection.data() + projection.size() / 2);
    __builtin_prefetch(&get_tree(traversal).nodes[nodes[traversal]->index]);
  }
}

/// Writes the leaf of each traversal to `nodes`. Traversals at the same node type advance together,
/// so that no branch on the type is mispredicted.
template <class GetTree, class GetRow>
void traverse_to_leaves(std::size_t n_traversals, const GetTree& get_tree, const GetRow& get_row,
                        const Node** nodes) {
  for (std::size_t first = 0; first < n_traversals; first += kMaskBits) {
    NodeTypeMasks next_types;
    for (std::size_t i = first; i < std::min(n_traversals, first + kMaskBits); ++i) {
      nodes[i] = get_tree(i).nodes.data();
      next_types.set_type(i - first, nodes[i]->type);
    }
    while ((next_types.low_bits | next_types.high_bits) != 0) {
      const NodeTypeMasks current_types = std::exchange(next_types, {});
      const auto advance_traversals = [&](auto type) {
        for (std::uint64_t mask = current_types.get_mask(type); mask != 0; mask &= mask - 1) {
          const std::size_t bit = __builtin_ctzll(mask), i = first + bit;
          nodes[i] = &find_child<decltype(type)::value>(get_tree(i), *nodes[i], get_row(i));
          next_types.set_type(bit, nodes[i]->type);
        }
      };
      if (get_tree(first).projections.size() >= kMinProjectionsToPrefetch)
        prefetch_projections(current_types.get_mask(NodeType::kOblique), first, get_tree, nodes);
      advance_traversals(std::integral_constant<NodeType, NodeType::kThreshold>());
      advance_traversals(std::integral_constant<NodeType, NodeType::kCategorical>());
      advance_traversals(std::integral_constant<NodeType, NodeType::kOblique>());
    }
  }
}

}  // namespace

[[gnu::flatten]] void find_leaves(const Tree& tree, const FeatureTable& table,
                                  const std::uint32_t* row_indices, Range samples,
                                  const Node** leaves) {
  std::uint32_t rows[kBlockRows];
  for (std::size_t i = 0, sample = samples.begin; sample < samples.end; ++i, ++sample)
    rows[i] = row_indices ? row_indices[sample] : static_cast<std::uint32_t>(sample);
  table.visit_rows([&](const auto get_row) {
    traverse_to_leaves(
        samples.size(), [&](std::size_t) -> const Tree& { return tree; },
        [&](std::size_t traversal) { return get_row(rows[traversal]); }, leaves);
  });
}

[[gnu::flatten]] void find_leaves(TreeSpan trees, const FeatureTable& table, std::size_t row,
                                  const Node** leaves) {
  table.visit_rows([&](const auto get_row) {
    traverse_to_leaves(
        trees.size(), [&](std::size_t traversal) -> const Tree& { return trees[traversal]; },
        [&](std::size_t) { return get_row(row); }, leaves);
  });
}

}  // namespace hornbeam
