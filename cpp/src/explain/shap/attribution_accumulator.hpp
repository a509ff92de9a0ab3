// Sums the contributions of all trees for a block of rows, and converts the contributions of
// composite players to contributions of columns. The conversion has two steps, which
// docs/user-guide/explanations.md specifies. First, a composite's contribution is divided among its
// terms in proportion to their absolute deviations, where a term's deviation is its value minus its
// training mean. Second, terms whose deviations cancel in a projection have their individual
// effects restored.
#pragma once

#include "explain/shap/shap_model.hpp"

namespace hornbeam {

/// Identifies the interaction value of two players or, if they are equal, the player's SHAP value.
struct PlayerPair {
  std::uint32_t first, second;
};

/// Returns the pair that identifies the SHAP value of each player of `tree`.
std::vector<PlayerPair> list_diagonal_pairs(const BinarizedTree& tree);

class AttributionAccumulator {
 public:
  /// `model` must outlive this object.
  AttributionAccumulator(const ShapModel& model, bool has_interactions)
      : model_(model), has_interactions_(has_interactions) {}

  /// Returns the number of doubles that an accumulator stores for each row.
  static std::size_t count_values_per_row(const ShapModel& model, bool has_interactions);

  /// Resets the totals. `block` must not change until the last call of `divide_composites`.
  void start_block(const ShapBlock& block);
  /// `contributions` is `pairs` x the outputs of `tree` x the stride of the block.
  void add_tree(const Tree& tree, const std::vector<PlayerPair>& pairs,
                const double* contributions);
  /// Moves the totals of the composites to their columns. Call it once, after the last tree.
  void divide_composites();

  /// Returns the total of each row, not yet multiplied by `ShapModel::tree_weight`. The slot of a
  /// player's SHAP value is the player's index.
  const double* get_totals(std::size_t slot, std::size_t output) const {
    return &totals_[(slot * model_.n_outputs() + output) * n_rows_];
  }
  /// Writes the block to `out`, starting at row `first_row`. `out` has the layout that Explainer
  /// documents for SHAP values or, with `has_interactions`, for interaction values.
  void write_rows(std::size_t first_row, double* out) const;

 private:
  /// How the contribution of one player is divided among its terms. A column has one term.
  struct Division {
    std::vector<std::uint32_t> column_players;  ///< One per term.
    std::vector<double> deviations, fractions;  ///< Terms x rows.
  };

  std::size_t get_slot(PlayerPair pair) const;
  double* get_mutable_totals(PlayerPair pair, std::size_t output) {
    return &totals_[(get_slot(pair) * model_.n_outputs() + output) * n_rows_];
  }
  void compute_division(std::uint32_t player, Division& division);
  void add_to_columns(PlayerPair pair, Range outputs, const double* contributions,
                      std::size_t stride);
  void reallocate_cancelled_terms(std::uint32_t player);

  const ShapModel& model_;
  const bool has_interactions_;
  const ShapBlock* block_ = nullptr;
  std::size_t n_rows_ = 0;
  std::vector<double> totals_;  ///< Slots x outputs x rows.
  Division first_division_, second_division_;
  std::vector<double> scratch_;
};

}  // namespace hornbeam
