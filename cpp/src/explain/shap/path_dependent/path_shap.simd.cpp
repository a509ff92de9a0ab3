// Computes path-dependent SHAP values by quadrature, with one row in each SIMD lane.
//
// By Owen's multilinear extension, a Shapley value is the integral over t in [0, 1] of the player's
// expected marginal contribution when every other player is present with probability t.
//
// A row matches at a node if its own values follow the path at every split above that has the
// node's player. Let r be the node's `left_fraction`, and f = t + path_fraction * (1 - t) the
// probability that those splits let a matching row through. The row then goes left with probability
// r + presence * shift, where
//
// presence  is t / f, the probability that the player is present given that the node is reached;
// shift     is 1 - r if the row's value goes left, -r if it goes right, and 0 if the row does not
//           match, since it can then have reached the node only if the player is absent.
//
// One depth-first traversal computes the probability of reaching each node on the way down, and the
// mean leaf value of each subtree on the way up. A node adds this to the integrand of its player:
// path_fraction / f^2 * shift * probability * (left mean - right mean).
#include "explain/shap/split_masks.hpp"

namespace hornbeam {
namespace {

/// One traversal handles at most this many quadrature points and outputs.
constexpr std::size_t kMaxPassPoints = 4, kMaxPassOutputs = 8;

HORNBEAM_KERNEL void evaluate_splits(const BinarizedTree& tree, const ShapBlock& block,
                                     std::uint64_t* edge_masks) {
  for (const BinaryNode& node : tree.nodes) {
    edge_masks[1] = compute_right_mask(tree, node, block, 0);
    edge_masks += 2;
  }
}

/// Fills in the masks of the left edges, and keeps only the matching rows in each mask.
void restrict_to_matching_rows(const BinarizedTree& tree, std::uint64_t* edge_masks) {
  for (std::size_t i = 0; i < tree.nodes.size(); ++i) {
    const std::uint32_t previous = tree.nodes[i].previous_edge;
    const std::uint64_t matching =
        previous == BinaryNode::kNone ? ~std::uint64_t{0} : edge_masks[previous];
    edge_masks[2 * i] = matching & ~edge_masks[2 * i + 1];
    edge_masks[2 * i + 1] &= matching;
  }
}

/// One traversal of a tree, for `n_points` quadrature points and a range of outputs. The state of a
/// node is stored at level `depth + 1`; level 0 receives the unused mean of the root. The indices
/// `q` and `k` run over the points and outputs.
template <std::size_t n_points>
class QuadraturePass {
 public:
  QuadraturePass(const BinarizedTree& tree, const TreePlayerPairs& pairs,
                 const QuadraturePoint* points, Range outputs, std::size_t stride,
                 ShapScratch& scratch)
      : tree_(tree),
        pairs_(pairs),
        outputs_(outputs),
        n_outputs_(tree.source->n_outputs),
        stride_(stride),
        edge_masks_(scratch.edge_masks.data()),
        contributions_(scratch.contributions.data()),
        frames_(reinterpret_cast<Frame*>(
            ensure_size(scratch.frames, (tree.n_levels + 1) * sizeof(Frame) / sizeof(double)))),
        level_arrays_(ensure_size(scratch.level_arrays, (tree.n_levels + 1) * level_size())) {
    for (std::size_t q = 0; q < n_points; ++q) {
      t_[q] = points[q].t;
      weights_[q] = points[q].weight;
      mismatch_slopes_[q] = -0.5 / (1 - t_[q]);
    }
  }

  void enter_node(std::uint32_t index) {
    const BinaryNode& node = tree_.nodes[index];
    Frame& frame = frames_[node.depth + 1];
    frame.left_rows = edge_masks_[2 * index];
    frame.right_rows = edge_masks_[2 * index + 1];
    frame.left_fraction = node.left_fraction;
    frame.path_fraction = node.path_fraction;
    for (std::size_t q = 0; q < n_points; ++q) {
      const double inverse_f = 1 / (t_[q] + node.path_fraction * (1 - t_[q]));
      frame.presences[q] = t_[q] * inverse_f;
      frame.weights[q] = weights_[q] * node.path_fraction * inverse_f * inverse_f;
    }
    if (node.depth == 0) {
      std::fill_n(get_probabilities(1), n_points * stride_, 1.0);
    } else {
      compute_child_probabilities(node.depth, node.side);
    }
  }

  template <bool has_interactions>
  void leave_node(std::uint32_t index) {
    const BinaryNode& node = tree_.nodes[index];
    const std::size_t level = node.depth + 1;
    for (std::size_t k = 0; k < outputs_.size(); ++k) {
      const auto get_constant_mean = [&](std::size_t side) {
        const std::size_t leaf_row = node.leaf_rows[side];
        return leaf_row == BinaryNode::kNone
                   ? frames_[level].constant_means[side][k]
                   : tree_.source->leaf_values[leaf_row * n_outputs_ + outputs_.begin + k];
      };
      const double left = get_constant_mean(0), right = get_constant_mean(1);
      // A constant subtree contributes nothing. In a classification forest, most small subtrees are
      // 0 for most classes.
      frames_[level - 1].constant_means[node.side][k] = left == right ? left : NAN;
      if (left == right) continue;
      // Each child's mean is passed as a scalar or, if the scalar is NaN, as an array.
      const auto combine_with = [&](auto left_mean) {
        if (right == right)
          combine_children<has_interactions>(index, k, left_mean, right);
        else
          combine_children<has_interactions>(index, k, left_mean, get_means(level, 1, k));
      };
      left == left ? combine_with(left) : combine_with(get_means(level, 0, k));
    }
  }

 private:
  /// The scalar state of one node on the current path.
  struct Frame {
    std::uint64_t left_rows, right_rows;  ///< The masks of the matching rows.
    double left_fraction, path_fraction;
    double presences[n_points];
    double weights[n_points];  ///< The quadrature weights times path_fraction / f^2.
    /// The mean of each child for each output, or NaN if it depends on the row.
    double constant_means[2][kMaxPassOutputs];
    /// For interactions: the matching rows that take the current path, and half the derivative by t
    /// of the logarithm of the player's factor f below this node.
    std::uint64_t path_rows;
    double match_slopes[n_points];
  };

  /// Computes the probability of taking one edge of a node, for a SIMD batch of rows.
  struct Edge {
    Edge(const Frame& frame, bool is_right)
        : rows(is_right ? frame.right_rows : frame.left_rows),
          opposite_rows(is_right ? frame.left_rows : frame.right_rows),
          fraction(is_right ? 1 - frame.left_fraction : frame.left_fraction) {
      for (std::size_t q = 0; q < n_points; ++q) presences[q] = frame.presences[q];
    }
    Doubles compute_shift(std::size_t row) const {
      return xsimd::select(
          make_lane_mask(rows, row), 1.0 - fraction,
          xsimd::select(make_lane_mask(opposite_rows, row), -fraction, Doubles(0.0)));
    }
    Doubles compute_probability(Doubles shift, std::size_t q) const {
      return fraction + presences[q] * shift;
    }

    std::uint64_t rows, opposite_rows;
    Doubles fraction, presences[n_points];
  };

  // Each level has an array of probabilities, followed by the means of both children for each
  // output. An array holds all points of one SIMD batch of rows before those of the next batch.
  std::size_t level_size() const { return (1 + 2 * outputs_.size()) * n_points * stride_; }
  double* get_probabilities(std::size_t level) const {
    return level_arrays_ + level * level_size();
  }
  double* get_means(std::size_t level, std::size_t side, std::size_t k) const {
    return get_probabilities(level) + (1 + 2 * k + side) * n_points * stride_;
  }
  static std::size_t get_offset(std::size_t row, std::size_t q) {
    return row * n_points + q * Doubles::size;
  }
  static Doubles load_batch(double constant, std::size_t) { return constant; }
  static Doubles load_batch(const double* values, std::size_t offset) {
    return Doubles::load_aligned(values + offset);
  }
  static void add_batch(Doubles values, double* out) {
    (load_batch(out, 0) + values).store_aligned(out);
  }

  double* get_contributions(std::size_t pair_index, std::size_t k) const {
    return contributions_ + (pair_index * n_outputs_ + outputs_.begin + k) * stride_;
  }

  void compute_child_probabilities(std::size_t parent_level, bool is_right) {
    Frame& frame = frames_[parent_level];
    const Edge edge(frame, is_right);
    const double* parent = get_probabilities(parent_level);
    double* child = get_probabilities(parent_level + 1);
    for (std::size_t row = 0, end = stride_; row < end; row += Doubles::size) {
      const Doubles shift = edge.compute_shift(row);
      for (std::size_t q = 0; q < n_points; ++q) {
        const std::size_t offset = get_offset(row, q);
        (load_batch(parent, offset) * edge.compute_probability(shift, q))
            .store_aligned(child + offset);
      }
    }
    if (pairs_.partner_offsets.empty()) return;
    const double fraction =
        frame.path_fraction * (is_right ? 1 - frame.left_fraction : frame.left_fraction);
    for (std::size_t q = 0; q < n_points; ++q)
      frame.match_slopes[q] = (1 - fraction) / (t_[q] + fraction * (1 - t_[q])) / 2;
    frame.path_rows = edge.rows;
  }

  /// Computes the mean of a node from those of its children, and adds the node's contribution.
  template <bool has_interactions, class LeftMean, class RightMean>
  void combine_children(std::uint32_t index, std::size_t k, LeftMean left, RightMean right) const {
    const BinaryNode& node = tree_.nodes[index];
    const std::size_t level = node.depth + 1;
    const Edge left_edge(frames_[level], false);
    Doubles weights[n_points];
    for (std::size_t q = 0; q < n_points; ++q) weights[q] = frames_[level].weights[q];
    const double* probabilities = get_probabilities(level);
    double* means = get_means(level - 1, node.side, k);
    double* contributions = get_contributions(node.player, k);
    for (std::size_t row = 0, end = stride_; row < end; row += Doubles::size) {
      const Doubles shift = left_edge.compute_shift(row);
      Doubles terms[n_points];
      for (std::size_t q = 0; q < n_points; ++q) {
        const std::size_t offset = get_offset(row, q);
        const Doubles right_mean = load_batch(right, offset);
        const Doubles difference = load_batch(left, offset) - right_mean;
        (right_mean + left_edge.compute_probability(shift, q) * difference)
            .store_aligned(means + offset);
        terms[q] = weights[q] * difference * load_batch(probabilities, offset);
      }
      Doubles total = terms[0];
      for (std::size_t q = 1; q < n_points; ++q) total += terms[q];
      add_batch(shift * total, contributions + row);
      if constexpr (has_interactions) add_interactions(index, k, row, shift, terms);
    }
  }

  /// An interaction value is half the integral of the same `terms`, differentiated by the
  /// probability that the partner is present. That multiplies them by the slope of the partner's
  /// log factor.
  void add_interactions(std::uint32_t index, std::size_t k, std::size_t row, Doubles shift,
                        Doubles* terms) const {
    Doubles if_mismatched = 0;
    for (std::size_t q = 0; q < n_points; ++q) {
      terms[q] *= shift;
      if_mismatched += terms[q] * mismatch_slopes_[q];
    }
    const InteractionPartner* partners = pairs_.partners.data();
    const std::size_t end = pairs_.partner_offsets[index + 1];
    for (std::size_t i = pairs_.partner_offsets[index]; i < end; ++i) {
      const Frame& frame = frames_[partners[i].depth + 1];
      Doubles if_matched = terms[0] * frame.match_slopes[0];
      for (std::size_t q = 1; q < n_points; ++q) if_matched += terms[q] * frame.match_slopes[q];
      add_batch(xsimd::select(make_lane_mask(frame.path_rows, row), if_matched, if_mismatched),
                get_contributions(partners[i].pair_index, k) + row);
    }
  }

  const BinarizedTree& tree_;
  const TreePlayerPairs& pairs_;
  const Range outputs_;
  const std::size_t n_outputs_, stride_;
  const std::uint64_t* const edge_masks_;
  double* const contributions_;
  Frame* const frames_;
  double* const level_arrays_;
  double t_[n_points], weights_[n_points];
  double mismatch_slopes_[n_points];  ///< Like `match_slopes`, for the factor of a mismatched row.
};

/// Runs the QuadraturePass whose `n_points` equals `points.size()`.
template <std::size_t n_points = kMaxPassPoints>
void run_pass(const BinarizedTree& tree, const TreePlayerPairs& pairs, Range points, Range outputs,
              std::size_t stride, ShapScratch& scratch) {
  if constexpr (n_points > 1) {
    if (points.size() < n_points)
      return run_pass<n_points - 1>(tree, pairs, points, outputs, stride, scratch);
  }
  QuadraturePass<n_points> pass(tree, pairs, &(*tree.quadrature_points)[points.begin], outputs,
                                stride, scratch);
  traverse_depth_first(
      tree, ensure_size(scratch.path, tree.n_levels),
      [&](std::uint32_t index) { pass.enter_node(index); },
      [&](std::uint32_t index) {
        pairs.partner_offsets.empty() ? pass.template leave_node<false>(index)
                                      : pass.template leave_node<true>(index);
      });
}

HORNBEAM_KERNEL void integrate_paths(const BinarizedTree& tree, const TreePlayerPairs& pairs,
                                     std::size_t stride, ShapScratch& scratch) {
  const std::size_t n_outputs = tree.source->n_outputs, n_points = tree.quadrature_points->size();
  std::fill_n(scratch.contributions.data(), pairs.pairs.size() * n_outputs * stride, 0);
  restrict_to_matching_rows(tree, scratch.edge_masks.data());
  const std::size_t n_passes = ceil_divide(n_points, kMaxPassPoints);
  for (std::size_t k = 0; k < n_outputs; k += kMaxPassOutputs) {
    for (std::size_t i = 0; i < n_passes; ++i) {
      run_pass(tree, pairs, get_subrange(n_points, n_passes, i),
               {k, std::min(n_outputs, k + kMaxPassOutputs)}, stride, scratch);
    }
  }
}

HORNBEAM_KERNEL bool look_up_contributions(const BinarizedTree& tree,
                                           const ContributionTable& table, const ShapBlock& block,
                                           double* __restrict out) {
  alignas(64) std::uint32_t patterns[kRowsPerMask] = {};
  std::uint64_t right_masks[ContributionTable::kMaxConditions];
  for (std::size_t condition = 0; condition < table.first_nodes.size(); ++condition) {
    right_masks[condition] =
        compute_right_mask(tree, tree.nodes[table.first_nodes[condition]], block, 0);
    for (std::size_t row = 0; row < kRowsPerMask; row += Words::size) {
      const auto is_right = make_lane_mask<Words>(right_masks[condition], row);
      const Words batch = Words::load_aligned(patterns + row);
      xsimd::select(is_right, batch | Words(1u << condition), batch).store_aligned(patterns + row);
    }
  }
  for (const std::uint32_t index : table.missing_direction_conflicts) {
    const std::uint64_t expected_mask = right_masks[table.condition_indices[index]];
    if (compute_right_mask(tree, tree.nodes[index], block, 0) != expected_mask) return false;
  }
  const std::size_t n_patterns = std::size_t{1} << table.first_nodes.size(),
                    stride = block.stride();
  for (std::size_t offset = 0; offset < table.contributions.size(); offset += n_patterns) {
    const double* by_pattern = &table.contributions[offset];
    for (std::size_t row = 0; row < stride; ++row) out[row] = by_pattern[patterns[row]];
    out += stride;
  }
  return true;
}

}  // namespace

template <SimdLevel>
PathKernels PathKernels::create() {
  return {hornbeam::evaluate_splits, hornbeam::integrate_paths, hornbeam::look_up_contributions};
}
template PathKernels PathKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
