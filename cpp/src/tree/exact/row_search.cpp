#include "tree/exact/row_search.hpp"

#include <algorithm>

namespace hornbeam {
namespace {

/// A node of this many rows is searched in slices, so that threads can share it.
constexpr std::size_t kLeastSlicedRows = 2048;
constexpr std::size_t kTasksPerWorker = 16;

}  // namespace

RowSearch::RowSearch(const BinnedTable& table, const SplitterParams& params,
                     const RowPartition& partition, std::size_t n_workers)
    : table_(table),
      params_(params),
      partition_(partition),
      sparse_chance_(table.get_sparse_sampling_probability(params.max_features)) {
  const std::vector<std::uint32_t>& all = table.splittable_columns();
  const auto n_in_lanes =
      std::count_if(all.begin() + table.n_feature_slots(), all.end(), [&](auto column) {
        return !table.is_categorical(column) &&
               !table.get_bin_views(table.n_rows())[column].has_32_bit_bins();
      });
  slice_width_ = 4 * static_cast<std::size_t>(n_in_lanes) > all.size() ? kGroupWidth : 1;
  for (std::size_t worker = 0; worker < n_workers; ++worker) workers_.emplace_back(table, params);
}

std::size_t RowSearch::count_draws(const GrowingNode& node, std::size_t max_features) const {
  return table_.draw_dense_feature_count(max_features, node.key[kDrawCountStream]);
}

/// Dense columns are taken one at a time, and sparse ones twice as many each time, in step.
Split RowSearch::draw_until_split(Worker& worker, const GrowingNode& node) const {
  const std::size_t n_sparse = table_.sparse().size();
  Split best;
  std::size_t next = worker.n_draws;
  for (std::size_t drawn = params_.max_features;
       !best && table_.get_sparse_sampling_probability(drawn) < 1; drawn *= 2) {
    for (; !best && next < count_draws(node, 2 * drawn); ++next) {
      const std::uint32_t place = worker.draw.draw_columns(next + 1)[next];
      if (worker.splitter.has_multiple_bins(place))
        best = worker.splitter.find_best_split(&place, 1);
    }
    if (n_sparse == 0) continue;
    best.update_best(worker.splitter.find_best_sparse_split(
        {0, n_sparse}, table_.get_sparse_sampling_probability(drawn),
        table_.get_sparse_sampling_probability(2 * drawn)));
  }
  return best;
}

Split RowSearch::best_of_draws(Worker& worker, Range draws,
                               std::vector<ScreenedSplit>* screened_splits) const {
  const std::uint32_t* places = worker.draw.draw_columns(worker.n_draws) + draws.begin;
  if (table_.n_feature_slots() == 0)
    return worker.splitter.find_best_split(places, draws.size(), screened_splits);
  worker.places.clear();
  std::copy_if(places, places + draws.size(), std::back_inserter(worker.places),
               [&](std::uint32_t place) { return place >= table_.n_feature_slots(); });
  return worker.splitter.find_best_split(worker.places.data(), worker.places.size(),
                                         screened_splits);
}

void RowSearch::find_splits(GrowingTree& tree, const std::vector<NodeId>& nodes,
                            const SplitTargets& objective, const LeafBounds* bounds,
                            Executor& executor) {
  ++n_batches_;
  // Returns whether the node can gain from a split.
  const auto take = [&](Worker& worker, NodeId id) {
    if (worker.batch != n_batches_ || worker.node != id) {
      worker.batch = n_batches_, worker.node = id;
      worker.splitter.load_node(objective, partition_.get_contiguous_rows(id, worker.rows),
                                tree[id].n_rows, tree[id].key, bounds ? bounds[id] : LeafBounds(),
                                tree[id].allowed_features);
      worker.draw.reset(tree[id].key[kColumnStream]);
      worker.n_draws = count_draws(tree[id], params_.max_features);
    }
    return !worker.splitter.is_pure();
  };
  const std::size_t n_splittable = table_.splittable_columns().size();
  // Gradient boosting has other ways to search sparse columns, and to stop.
  const bool is_cart = objective.records != nullptr;
  const std::size_t n_sparse = is_cart ? table_.sparse().size() : 0;
  const bool has_columns = n_splittable > table_.n_feature_slots();

  slices_.clear();
  whole_.clear();
  for (const NodeId id : nodes) {
    if (tree[id].n_rows < kLeastSlicedRows) continue;
    const std::size_t n_draws = count_draws(tree[id], params_.max_features);
    for (std::size_t first = 0; has_columns && first < n_draws; first += slice_width_) {
      slices_.push_back(
          {id, Slice::kDense, {first, std::min(n_draws, first + slice_width_)}, {}, {}});
    }
    for (std::size_t part = 0; n_sparse > 0 && part < workers_.size(); ++part) {
      const Range places = get_subrange(n_sparse, workers_.size(), part);
      slices_.push_back({id, Slice::kSparse, places, {}, {}});
    }
    if (params_.oblique) slices_.push_back({id, Slice::kOblique, {}, {}, {}});
  }
  parallel_for(executor, slices_.size(), [&](std::size_t index, std::size_t w) {
    Slice& slice = slices_[index];
    Worker& worker = workers_[w];
    if (!take(worker, slice.node)) return;
    slice.best = slice.kind == Slice::kDense
                     ? best_of_draws(worker, slice.draws, &slice.screened_splits)
                 : slice.kind == Slice::kSparse
                     ? worker.splitter.find_best_sparse_split(slice.draws, 0, sparse_chance_)
                     : worker.splitter.find_best_oblique_split();
    slice.ties = worker.splitter.tie_order();
  });
  std::vector<ScreenedSplit> screened;
  for (std::size_t i = 0; i < slices_.size(); ++i) {
    Slice& slice = slices_[i];
    Split& best = tree[slice.node].split;
    screened.insert(screened.end(), slice.screened_splits.begin(), slice.screened_splits.end());
    const bool is_last_dense_slice = i + 1 == slices_.size() || slices_[i + 1].node != slice.node ||
                                     slices_[i + 1].kind != Slice::kDense;
    if (is_last_dense_slice && !screened.empty()) {
      best.update_best(make_threshold_split(table_, select_screened_split(screened, slice.ties)),
                       slice.ties);
      screened.clear();
    }
    slice.kind != Slice::kOblique ? best.update_best(std::move(slice.best), slice.ties)
                                  : update_best_with_oblique(best, std::move(slice.best));
  }

  for (const NodeId id : nodes) {
    if (tree[id].n_rows < kLeastSlicedRows || (is_cart && !tree[id].split)) whole_.push_back(id);
  }
  const std::size_t block = 1 + whole_.size() / (kTasksPerWorker * executor.n_workers());
  parallel_for_blocks(executor, whole_.size(), block, [&](Range some, std::size_t w) {
    Worker& worker = workers_[w];
    for (std::size_t i = some.begin; i < some.end; ++i) {
      if (!take(worker, whole_[i])) continue;
      Split& best = tree[whole_[i]].split;
      if (tree[whole_[i]].n_rows < kLeastSlicedRows) {
        if (has_columns)
          best.update_best(best_of_draws(worker, {0, worker.n_draws}), worker.splitter.tie_order());
        if (n_sparse > 0) {
          best.update_best(worker.splitter.find_best_sparse_split({0, n_sparse}, 0, sparse_chance_),
                           worker.splitter.tie_order());
        }
        if (params_.oblique)
          update_best_with_oblique(best, worker.splitter.find_best_oblique_split());
      }
      if (is_cart && !best) best = draw_until_split(worker, tree[whole_[i]]);
    }
  });
}

}  // namespace hornbeam
