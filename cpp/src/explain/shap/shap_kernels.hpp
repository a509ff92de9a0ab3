// The SIMD kernels that compute the contributions of one tree for a block of rows. They write
// contributions as player pairs x the tree's outputs x the stride of the block. A row mask is a
// 64-bit word with one bit per row.
#pragma once

#include "explain/shap/attribution_accumulator.hpp"
#include "simd/dispatch.hpp"

namespace hornbeam {

constexpr std::size_t kRowsPerMask = 64;

/// A player that interacts with the player of a node because it occurs on the path to that node.
struct InteractionPartner {
  std::uint32_t depth;       ///< The depth of the partner's last node on the path.
  std::uint32_t pair_index;  ///< The index of the two players in `TreePlayerPairs::pairs`.
};

/// The values to compute for one tree.
struct TreePlayerPairs {
  std::vector<PlayerPair> pairs;  ///< The diagonal pairs, followed by any interactions.
  std::vector<InteractionPartner> partners;
  /// The partners of node i are [partner_offsets[i], partner_offsets[i + 1]). It is empty unless
  /// interactions are requested.
  std::vector<std::size_t> partner_offsets;
};

/// The buffers that one thread reuses for every tree.
struct ShapScratch {
  Buffer<std::uint64_t> edge_masks;  ///< The row mask of each edge.
  Buffer<std::uint32_t> path;
  Buffer<double> frames, level_arrays;
  Buffer<double> contributions;
};

/// The precomputed contributions of a tree that has few distinct conditions, such as a symmetric
/// tree. Bit c of a row's pattern is set if the row goes right at condition c.
struct ContributionTable {
  static constexpr std::size_t kMaxConditions = 12;

  std::vector<std::uint32_t> first_nodes;       ///< The first node with each condition.
  std::vector<std::uint8_t> condition_indices;  ///< The condition of each node.
  /// Nodes that send missing values to the other side than the first node with their condition.
  std::vector<std::uint32_t> missing_direction_conflicts;
  std::vector<double> contributions;  ///< Player pairs x outputs x patterns.
};

/// Path-dependent TreeSHAP for blocks of up to kRowsPerMask rows.
struct PathKernels {
  /// Writes the mask of the rows that go right at node i to `edge_masks[2 * i + 1]`.
  void (*evaluate_splits)(const BinarizedTree&, const ShapBlock&, std::uint64_t* edge_masks);
  /// Computes `scratch.contributions` from `scratch.edge_masks`, which it overwrites.
  void (*integrate_paths)(const BinarizedTree&, const TreePlayerPairs&, std::size_t stride,
                          ShapScratch& scratch);
  /// Returns false if a missing-direction conflict affects a row, so that the table does not apply.
  bool (*look_up_contributions)(const BinarizedTree&, const ContributionTable&, const ShapBlock&,
                                double* contributions);

  template <SimdLevel>
  static PathKernels create();
};

/// Interventional TreeSHAP for trees whose splits each read one column.
struct BackgroundKernels {
  /// Adds the contributions of the diagonal pairs, summed over the rows of `background`.
  void (*add_contributions)(const BinarizedTree&, const ShapBlock& rows,
                            const ShapBlock& background, const CancellationCheck&,
                            double* contributions);

  template <SimdLevel>
  static BackgroundKernels create();
};

}  // namespace hornbeam
