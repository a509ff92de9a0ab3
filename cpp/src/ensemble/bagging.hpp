// Draws the *bag* of each tree in a forest: the sample of rows that it is trained on. Bags are not
// stored, because each can be drawn again from its random key. A sampling *unit* is a row, or a
// group of rows. A *stratum* is a set of units with its own number of draws: one class, or all
// units.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "ensemble/cart_task.hpp"
#include "ensemble/weighted_sampler.hpp"
#include "hornbeam/forest.hpp"

namespace hornbeam {

class Bagging {
 public:
  Bagging(const CartTask& task, const ForestParams& params,
          const std::optional<ColumnView>& groups);

  /// Sets `counts` to the number of times that each sample occurs in a tree's bag.
  void draw_bag(std::size_t tree_index, std::vector<std::uint32_t>& counts) const;
  /// Converts the `counts` of a bag to the training weights in `workspace`.
  void assign_weights(const std::vector<std::uint32_t>& counts, CartWorkspace& workspace) const;

  bool has_out_of_bag_rows() const;
  /// Returns the nonzero hash for `Forest::bag_digest`.
  std::uint64_t compute_digest() const;

  RandomKey get_tree_key(std::size_t tree_index) const { return key_[tree_index][0]; }
  RandomKey get_permutation_key(std::size_t tree_index) const { return key_[tree_index][1]; }

 private:
  struct Stratum {
    std::vector<std::uint32_t> units;
    std::size_t n_draws = 0;
    /// If draws are weighted, a unit above this weight would be in nearly every bag.
    double max_ordinary_weight = HUGE_VAL;
    /// Set if draws are weighted and no unit is above `max_ordinary_weight`.
    std::optional<WeightedSampler> weighted_sampler;
  };

  std::size_t index_groups(ColumnView groups);
  void resolve_draw_counts(const ForestParams& params);
  void prepare_weighted_draws(Stratum& stratum) const;
  void draw_with_exclusions(const Stratum& stratum, RandomKey key,
                            std::vector<std::uint32_t>& counts) const;
  bool has_exclusions(const Stratum& stratum) const {
    return has_weighted_draws_ && !stratum.weighted_sampler;
  }

  const Examples& examples_;
  std::vector<std::size_t> class_counts_;
  RandomKey key_;
  bool has_replacement_;
  bool should_reweight_classes_;
  bool has_weighted_draws_;
  std::vector<std::uint32_t> group_indices_;  // By sample; empty without groups.
  std::vector<Stratum> strata_;
};

}  // namespace hornbeam
