// Interventional TreeSHAP (Lundberg et al., 2020) for trees whose splits each read one column,
// evaluated leaf by leaf with bit patterns.
//
// The distinct players on the path to a leaf are numbered by position from the root. A row's
// mismatch pattern has a bit for each position, which is set if the row's value for that player
// leaves the path. A hybrid of an explained row and a background row reaches the leaf exactly if
// the a players that the background row mismatches are present, and the b players that the
// explained row mismatches are absent. So the two patterns must be disjoint. Each of the a players
// then gains (a - 1)! b! / (a + b)! of the leaf value, and each of the b players loses (b - 1)! a!
// / (a + b)!. A short path has few distinct patterns, so each pattern is evaluated only once.
#include "explain/shap/interventional/shapley_weight.hpp"
#include "explain/shap/split_masks.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kPositionsPerWord = 32;
/// Equal patterns are grouped, with a table indexed by pattern, only up to this many positions.
constexpr std::size_t kMaxGroupedPositions = 16;

/// The mismatch patterns of a block of rows, which are updated as a traversal proceeds.
class MismatchPatterns {
 public:
  MismatchPatterns(const BinarizedTree& tree, const ShapBlock& block)
      : n_rows(block.n_rows()),
        stride(ceil_divide(n_rows, kRowsPerMask) * kRowsPerMask),
        tree_(tree),
        block_(block),
        patterns_(ceil_divide(tree.max_path_players, kPositionsPerWord) * stride),
        edge_mismatches_(2 * tree.n_levels * stride / kRowsPerMask) {
    std::fill_n(patterns_.data(), patterns_.size(), 0);
  }

  /// Returns each row's bits for the positions from `kPositionsPerWord * word` on.
  const std::uint32_t* get_words(std::size_t word = 0) const { return &patterns_[word * stride]; }

  /// Finds the rows that mismatch the player of `node` on each of its two edges.
  void evaluate_split(const BinaryNode& node) {
    const std::uint64_t* previous = get_previous_mismatches(node);
    for (std::size_t i = 0; i < stride / kRowsPerMask; ++i) {
      const std::uint64_t right_rows = compute_right_mask(tree_, node, block_, i * kRowsPerMask);
      get_mismatches(node, 0)[i] = right_rows | (previous ? previous[i] : 0);
      get_mismatches(node, 1)[i] = ~right_rows | (previous ? previous[i] : 0);
    }
  }
  void follow_edge(const BinaryNode& node, std::size_t side, std::size_t position) {
    assign_position(get_mismatches(node, side), position);
  }
  void leave_node(const BinaryNode& node, std::size_t position) {
    assign_position(get_previous_mismatches(node), position);
  }

  const std::size_t n_rows, stride;

 private:
  std::uint64_t* get_mismatches(const BinaryNode& node, std::size_t side) {
    return &edge_mismatches_[(2 * node.depth + side) * stride / kRowsPerMask];
  }
  const std::uint64_t* get_previous_mismatches(const BinaryNode& node) {
    if (node.previous_edge == BinaryNode::kNone) return nullptr;
    return get_mismatches(tree_.nodes[node.previous_edge / 2], node.previous_edge % 2);
  }

  /// Sets bit `position` of each row's pattern from `row_masks`, or clears it if that is null.
  void assign_position(const std::uint64_t* row_masks, std::size_t position) {
    const Words bit(1u << position % kPositionsPerWord);
    std::uint32_t* out = &patterns_[position / kPositionsPerWord * stride];
    for (std::size_t i = 0, n_masks = stride / kRowsPerMask; i < n_masks; ++i) {
      const std::uint64_t mask = row_masks ? row_masks[i] : 0;
      for (std::size_t row = 0; row < kRowsPerMask; row += Words::size, out += Words::size) {
        const Words cleared = Words::load_aligned(out) & ~bit;
        xsimd::select(make_lane_mask<Words>(mask, row), cleared | bit, cleared).store_aligned(out);
      }
    }
  }

  const BinarizedTree& tree_;
  const ShapBlock& block_;
  Buffer<std::uint32_t> patterns_;         ///< Words x rows.
  Buffer<std::uint64_t> edge_mismatches_;  ///< Depths x sides x row masks.
};

/// The mismatch patterns of the background at one leaf, with equal patterns grouped if that is
/// faster.
class BackgroundPatterns {
 public:
  explicit BackgroundPatterns(const MismatchPatterns& source) : source_(source) {}

  void start_leaf(std::size_t n_positions) {
    n_positions_ = n_positions;
    patterns_ = source_.get_words();
    n_patterns_ = source_.n_rows;
    counts_.clear();
    if (n_positions > kMaxGroupedPositions || std::size_t{1} << n_positions > n_patterns_) return;
    histogram_.assign(std::size_t{1} << n_positions, 0);
    for (std::size_t row = 0; row < n_patterns_; ++row) ++histogram_[patterns_[row]];
    distinct_patterns_.clear();
    for (std::uint32_t pattern = 0; pattern < histogram_.size(); ++pattern) {
      if (histogram_[pattern] == 0) continue;
      distinct_patterns_.push_back(pattern);
      counts_.push_back(histogram_[pattern]);
    }
    n_patterns_ = distinct_patterns_.size();
    distinct_patterns_.resize(n_patterns_ + Words::size);  // The last load may read this padding.
    patterns_ = distinct_patterns_.data();
  }

  /// Writes the coefficient of the leaf value for each position, for one explained `row` and summed
  /// over the background. `coefficients` must be padded to a multiple of the SIMD width. Returns
  /// false, and writes nothing, if no hybrid reaches the leaf.
  bool compute_coefficients(const MismatchPatterns& rows, std::size_t row,
                            double* coefficients) const {
    const std::size_t n_words = ceil_divide(n_positions_, kPositionsPerWord);
    const auto get_row_word = [&](std::size_t word) { return rows.get_words(word)[row]; };
    std::size_t n_absent = 0, n_disjoint = 0;
    double absent_weight = 0;
    for (std::size_t first = 0; first < n_patterns_; first += Words::size) {
      // The first word is tested with SIMD, and any further words one candidate at a time.
      std::uint64_t candidates =
          ((Words::load_unaligned(patterns_ + first) & Words(get_row_word(0))) == Words(0)).mask();
      if (n_patterns_ - first < Words::size) candidates &= (1u << (n_patterns_ - first)) - 1;
      for (; candidates != 0; candidates &= candidates - 1) {
        const std::size_t index = first + __builtin_ctzll(candidates);
        const auto get_background_word = [&](std::size_t word) {
          return patterns_[word * source_.stride + index];
        };
        std::size_t n_present = __builtin_popcount(get_background_word(0)), overlap = 0;
        for (std::size_t word = 1; word < n_words; ++word) {
          n_present += __builtin_popcount(get_background_word(word));
          overlap |= get_background_word(word) & get_row_word(word);
        }
        if (overlap != 0) continue;
        if (n_disjoint++ == 0) {
          for (std::size_t word = 0; word < n_words; ++word)
            n_absent += __builtin_popcount(get_row_word(word));
          for (std::size_t position = 0; position < n_positions_; position += Doubles::size)
            Doubles(0.0).store_aligned(coefficients + position);
        }
        const double count = counts_.empty() ? 1 : counts_[index];
        absent_weight += count * get_shapley_weight(n_absent, n_present);
        add_at_positions(get_background_word, count * get_shapley_weight(n_present, n_absent),
                         coefficients);
      }
    }
    if (n_disjoint > 0) add_at_positions(get_row_word, -absent_weight, coefficients);
    return n_disjoint > 0;
  }

 private:
  /// Adds `amount` at each position whose bit is set in the pattern that `get_word` returns.
  template <class GetWord>
  void add_at_positions(const GetWord& get_word, Doubles amount, double* coefficients) const {
    for (std::size_t position = 0, end = n_positions_; position < end; position += Doubles::size) {
      const Doubles batch = Doubles::load_aligned(coefficients + position);
      const auto is_set =
          make_lane_mask(get_word(position / kPositionsPerWord), position % kPositionsPerWord);
      xsimd::select(is_set, batch + amount, batch).store_aligned(coefficients + position);
    }
  }

  const MismatchPatterns& source_;
  std::size_t n_positions_ = 0, n_patterns_ = 0;
  const std::uint32_t* patterns_ = nullptr;
  std::vector<std::uint32_t> histogram_, distinct_patterns_;
  std::vector<double>
      counts_;  ///< The row count of each pattern, or empty if they are not grouped.
};

class BackgroundTraversal {
 public:
  BackgroundTraversal(const BinarizedTree& tree, const ShapBlock& rows, const ShapBlock& background,
                      double* contributions)
      : tree_(tree),
        rows_(tree, rows),
        background_(tree, background),
        leaf_background_(background_),
        stride_(rows.stride()),
        contributions_(contributions),
        path_(tree.n_levels),
        positions_(tree.players.size()) {}

  void add_all_leaves(const CancellationCheck& check_cancelled) {
    const auto enter_node = [&](std::uint32_t index) {
      const BinaryNode& node = tree_.nodes[index];
      if (index % 16 == 0) check_cancelled();
      if (node.depth > 0) follow_edge(tree_.nodes[path_[node.depth - 1]], node.side);
      if (node.previous_edge == BinaryNode::kNone) {
        positions_[node.player] = destinations_.size();
        destinations_.push_back(contributions_ + node.player * tree_.source->n_outputs * stride_);
      }
      rows_.evaluate_split(node);
      background_.evaluate_split(node);
      for (const std::size_t side : {0, 1}) {
        if (node.leaf_rows[side] == BinaryNode::kNone) continue;
        follow_edge(node, side);
        add_leaf(node.leaf_rows[side]);
      }
    };
    traverse_depth_first(tree_, path_.data(), enter_node, [&](std::uint32_t index) {
      const BinaryNode& node = tree_.nodes[index];
      rows_.leave_node(node, positions_[node.player]);
      background_.leave_node(node, positions_[node.player]);
      if (node.previous_edge == BinaryNode::kNone) destinations_.pop_back();
    });
  }

 private:
  void follow_edge(const BinaryNode& node, std::size_t side) {
    rows_.follow_edge(node, side, positions_[node.player]);
    background_.follow_edge(node, side, positions_[node.player]);
  }

  void add_leaf(std::size_t leaf_row) {
    const std::size_t n_positions = destinations_.size(), n_outputs = tree_.source->n_outputs;
    const std::size_t padded_size = ceil_divide(n_positions, Doubles::size) * Doubles::size;
    const double* values = &tree_.source->leaf_values[leaf_row * n_outputs];
    leaf_background_.start_leaf(n_positions);
    if (n_positions <= kMaxGroupedPositions && std::size_t{1} << n_positions <= 2 * rows_.n_rows)
      return add_leaf_by_pattern(values, padded_size);
    double* coefficients = ensure_size(coefficients_, padded_size);
    for (std::size_t row = 0; row < rows_.n_rows; ++row) {
      if (!leaf_background_.compute_coefficients(rows_, row, coefficients)) continue;
      for (std::size_t k = 0; k < n_outputs; ++k) {
        for (std::size_t position = 0; values[k] != 0 && position < n_positions; ++position)
          destinations_[position][k * stride_ + row] += values[k] * coefficients[position];
      }
    }
  }

  /// Computes the coefficients once for each distinct pattern of the explained rows.
  void add_leaf_by_pattern(const double* values, std::size_t padded_size) {
    const std::size_t n_positions = destinations_.size(), n_rows = rows_.n_rows;
    const std::uint32_t* patterns = rows_.get_words();
    pattern_offsets_.assign(std::size_t{1} << n_positions, BinaryNode::kNone);
    double* coefficients = ensure_size(coefficients_, (pattern_offsets_.size() + 1) * padded_size);
    std::uint32_t* row_offsets = ensure_size(row_offsets_, n_rows);
    std::uint32_t next_offset = 0;
    for (std::size_t row = 0; row < n_rows; ++row) {
      std::uint32_t& offset = pattern_offsets_[patterns[row]];
      if (offset == BinaryNode::kNone) {
        offset = std::exchange(next_offset, next_offset + padded_size);
        if (!leaf_background_.compute_coefficients(rows_, row, coefficients + offset))
          std::fill_n(coefficients + offset, padded_size, 0);
      }
      row_offsets[row] = offset;
    }
    for (std::size_t k = 0; k < tree_.source->n_outputs; ++k) {
      const double value = values[k];
      for (std::size_t position = 0; value != 0 && position < n_positions; ++position) {
        double* __restrict out = destinations_[position] + k * stride_;
        for (std::size_t row = 0; row < n_rows; ++row)
          out[row] += value * (coefficients + position)[row_offsets[row]];
      }
    }
  }

  const BinarizedTree& tree_;
  MismatchPatterns rows_, background_;
  BackgroundPatterns leaf_background_;
  const std::size_t stride_;
  double* const contributions_;
  std::vector<std::uint32_t> path_;
  std::vector<std::size_t> positions_;  ///< The position of each player on the current path.
  std::vector<double*> destinations_;   ///< The contributions of the player at each position.
  std::vector<std::uint32_t> pattern_offsets_;  ///< Offsets into `coefficients_`.
  Buffer<std::uint32_t> row_offsets_;
  Buffer<double> coefficients_;
};

HORNBEAM_KERNEL void add_contributions(const BinarizedTree& tree, const ShapBlock& rows,
                                       const ShapBlock& background,
                                       const CancellationCheck& check_cancelled,
                                       double* contributions) {
  BackgroundTraversal(tree, rows, background, contributions).add_all_leaves(check_cancelled);
}

}  // namespace

template <SimdLevel>
BackgroundKernels BackgroundKernels::create() {
  return {hornbeam::add_contributions};
}
template BackgroundKernels BackgroundKernels::create<HORNBEAM_SIMD_LEVEL>();

}  // namespace hornbeam
