#include "tree/categorical/multiway_splitter.hpp"

#include <algorithm>

namespace hornbeam {

Split MultiwaySplitter::find_best_split(const SplitTargets& objective, const std::uint32_t* ranks,
                                        std::size_t n, const BinView& categories,
                                        std::uint32_t column, RandomKey key) {
  sample_indices_.assign(ranks, ranks + n);
  if (goes_left_.size() < categories.n_bins) goes_left_.resize(categories.n_bins);
  finder_.load_node(objective, ranks, n);
  std::vector<Group> groups(1);
  groups[0].rows = {0, n};
  groups[0].set = sets_.find_best_set(finder_, categories, key[0]);
  if (!groups[0].set) return {};
  // A threshold also has one free choice, which needs no handicap.
  const double handicap =
      finder_.estimate_null_gain() * compute_null_gain(groups[0].set.categories.size() - 2);

  const auto make_group = [&](Range rows, const CategoryGroup& branch) {
    Group group{rows, branch, {}};
    if (branch.categories.size() < 2) return group;
    finder_.load_node(objective, &sample_indices_[rows.begin], rows.size());
    if (finder_.node().is_pure()) return group;
    const CategorySet& set = sets_.find_best_set(finder_, categories, key[groups.size()]);
    const double by_chance =
        finder_.estimate_null_gain() *
        (1 + kSetNullGainFraction * compute_null_gain(branch.categories.size() - 1));
    if (set.gain > by_chance) group.set = set;
    return group;
  };
  double gain = 0;
  while (groups.size() < max_branches_) {
    const auto best = std::max_element(groups.begin(), groups.end(),
                                       [](auto& a, auto& b) { return a.set.gain < b.set.gain; });
    if (!best->set) break;
    const Group whole = std::move(*best);
    const std::vector<std::uint32_t>& order = whole.set.categories;
    gain += whole.set.gain;
    for (std::size_t i = 0; i < order.size(); ++i) goes_left_[order[i]] = i < whole.set.n_left;
    const std::uint32_t* first_right = std::stable_partition(
        sample_indices_.data() + whole.rows.begin, sample_indices_.data() + whole.rows.end,
        [&](std::uint32_t rank) { return goes_left_[categories[rank]]; });
    const auto middle = static_cast<std::size_t>(first_right - sample_indices_.data());
    const std::vector<CategoryGroup> sides = make_category_groups(whole.set);
    *best = make_group({whole.rows.begin, middle}, sides[0]);
    groups.insert(best + 1, make_group({middle, whole.rows.end}, sides[1]));
  }

  std::vector<CategoryGroup> branches;
  for (Group& group : groups) branches.push_back(std::move(group.branch));
  Split split = make_multiway_split(column, branches, gain);
  split.gain_penalty = handicap;
  return split;
}

}  // namespace hornbeam
