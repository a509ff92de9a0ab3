#include "tree/exact/node_splitter.hpp"

#include <algorithm>

namespace hornbeam {

Split make_threshold_split(const BinnedTable& table, const SplitCandidate& candidate) {
  if (!candidate) return {};
  const double threshold =
      table.bin_mapper(candidate.condition.column)
          .compute_threshold(candidate.condition.last_left_bin, candidate.first_right_bin);
  return {candidate.gain, 0, threshold, candidate.condition, {}};
}

NodeSplitter::NodeSplitter(const BinnedTable& table, const SplitterParams& params)
    : table_(table), params_(params), finder_(params.threshold_options), sparse_(table) {
  if (params.max_branches > 2) multiway_.emplace(params.max_branches);
  if (!params.oblique) return;
  std::vector<std::uint32_t> columns;
  const auto add_if_free = [&](std::uint32_t column) {
    if (!params.projection_bounds[column]) return;
    if (params.monotone_signs.empty() || params.monotone_signs[column] == 0)
      columns.push_back(column);
  };
  for (const std::uint32_t column : table.splittable_columns()) {
    if (!table.is_categorical(column)) add_if_free(column);
  }
  for (std::size_t i = 0; i < table.sparse().size(); ++i) add_if_free(table.sparse()[i].column);
  oblique_.emplace(table, std::move(columns), params.projection_bounds, 2 * params.max_features);
}

void NodeSplitter::load_node(const SplitTargets& objective, const std::uint32_t* ranks,
                             std::size_t n, RandomKey key, LeafBounds bounds,
                             const FeatureSet* allowed) {
  finder_.load_node(objective, ranks, n);
  sparse_.invalidate_node();
  key_ = key;
  bounds_ = bounds;
  allowed_features_ = allowed;
  if (!params_.should_shuffle_ties) return;
  const std::uint64_t bits = key[kTieStream].bits();
  tie_order_ = {static_cast<std::uint32_t>(bits) | 1, static_cast<std::uint32_t>(bits >> 32)};
}

bool NodeSplitter::has_multiple_bins(std::uint32_t place) {
  const NodeStatistics& node = finder_.node();
  const BinView bins = table_.get_bin_views(node.size())[table_.splittable_columns()[place]];
  return std::any_of(node.sample_indices() + 1, node.sample_indices() + node.size(),
                     [&, first = bins[node.sample_indices()[0]]](std::uint32_t rank) {
                       return bins[rank] != first;
                     });
}

void NodeSplitter::evaluate_categorical_column(std::uint32_t column, const BinView& categories,
                                               Split& best) {
  const NodeStatistics& node = finder_.node();
  const RandomKey key = key_[kCategoryStream][column];
  if (multiway_) {
    Split split = multiway_->find_best_split(node.targets(), node.sample_indices(), node.size(),
                                             categories, column, key);
    if (split.gain >= split.gain_penalty || !params_.should_penalize_categories)
      best.update_best(std::move(split), tie_order_);
    return;
  }
  const CategorySet& set = categorical_.find_best_set(finder_, categories, key);
  const auto handicap_with = [&](std::size_t n_free) {
    const double in_noise =
        params_.should_penalize_categories && !params_.threshold_options.is_random
            ? compute_set_penalty(set, n_free)
            : 0;
    return in_noise > 0 ? in_noise * finder_.estimate_null_gain() : 0;
  };
  const double handicap = handicap_with(count_unpenalized_categories(categories.n_bins));
  // Where nothing else splits a node, a doubtful set is better than none.
  if (set.gain < handicap_with(kUnpenalizedCategories)) return;
  if (best && set.gain - handicap < best.gain - best.gain_penalty) return;
  Split split = make_set_split(column, set);
  split.gain_penalty = handicap;
  best.update_best(std::move(split), tie_order_);
}

Split NodeSplitter::find_best_split(const std::uint32_t* places, std::size_t n,
                                    std::vector<ScreenedSplit>* screened_splits) {
  const NodeStatistics& node = finder_.node();
  const BinView* views = table_.get_bin_views(node.size());
  const auto is_allowed = [&](std::uint32_t column) {
    return !allowed_features_ || (*allowed_features_)[column];
  };
  ordered_columns_.clear();
  for (std::size_t i = 0; i < n; ++i) {
    const std::uint32_t column = table_.splittable_columns()[places[i]];
    if (!table_.is_categorical(column) && is_allowed(column)) ordered_columns_.push_back(column);
  }
  Split best = make_threshold_split(
      table_,
      finder_.find_best_split(
          {views, ordered_columns_.data(), ordered_columns_.size(), &table_, key_[kThresholdStream],
           tie_order_, params_.monotone_signs.empty() ? nullptr : params_.monotone_signs.data(),
           bounds_, screened_splits}));
  // Sets come last, since one that loses need not be written out.
  for (std::size_t i = 0; i < n && ordered_columns_.size() < n; ++i) {
    const std::uint32_t column = table_.splittable_columns()[places[i]];
    if (table_.is_categorical(column) && is_allowed(column))
      evaluate_categorical_column(column, views[column], best);
  }
  return best;
}

Split NodeSplitter::find_best_sparse_split(Range places, double least_draw, double draw_limit) {
  return sparse_.find_best_split(
      finder_, {places, key_[kSparseColumnStream], least_draw, draw_limit},
      {key_[kThresholdStream], tie_order_,
       params_.monotone_signs.empty() ? nullptr : params_.monotone_signs.data(), bounds_});
}

}  // namespace hornbeam
