#include "tree/histogram/histogram_search.hpp"

#include <algorithm>

#include "tree/gain_rounding.hpp"

namespace hornbeam {
namespace {

/// Each task of a level has its own gain accumulators, which must be merged afterward. This limit
/// balances that cost against idle threads, and does not affect the model.
constexpr std::size_t kMaxLevelTasks = 16;

std::size_t count_level_tasks(std::size_t n_workers) {
  return n_workers == 1 ? 1 : std::min(4 * n_workers, kMaxLevelTasks);
}

NodeCategories read_categories(Histogram histogram, std::size_t slot) {
  BinSums sums[kGroupBins];
  get_kernels<ThresholdKernels>().read_feature_bins(histogram, slot, sums);
  NodeCategories categories;
  categories.reserve(histogram.block->n_bins[slot]);
  for (std::uint32_t category = 0; category < histogram.block->n_bins[slot]; ++category) {
    if (sums[category].count > 0) categories.emplace_back(category, sums[category]);
  }
  return categories;
}

/// Returns sum(g^2) / sum(h) over evenly spaced rows, which is the expected gain of a random split.
double estimate_gradient_variance(const GradientView& view, std::size_t n_rows,
                                  const RowDistribution& distribution) {
  constexpr std::size_t kMaxSampleRows = 4096;  // Changing this changes trained models.
  const std::size_t n_global_rows = distribution.get_global_count(n_rows);
  std::vector<std::size_t> global_indices;
  for (std::size_t i = 0; i < n_global_rows; i += 1 + n_global_rows / kMaxSampleRows)
    global_indices.push_back(i);
  const auto get_weighted_row = [&](std::size_t i) { return view.get_weighted_row(i); };
  double squared_gradient_sum = 0;
  double hessian_sum = 0;
  for (const auto& row : distribution.gather_at_indices(global_indices, get_weighted_row)) {
    squared_gradient_sum += row.gradient * row.gradient;
    hessian_sum += row.hessian;
  }
  return hessian_sum > 0 ? squared_gradient_sum / hessian_sum : 0;
}

template <class Visit>
void for_each_categorical_slot(const FeatureBlock& block, FeatureSlotMask slots,
                               const Visit& visit) {
  for (slots &= block.categorical_mask; slots != 0; slots &= slots - 1)
    visit(static_cast<std::size_t>(__builtin_ctz(slots)));
}

}  // namespace

HistogramSearch::HistogramSearch(const BinnedTable& table, const NewtonParams& params,
                                 const RowPartition& partition, const QuantizedGradients& quantized,
                                 std::size_t n_workers)
    : table_(table),
      params_(params),
      quantized_(quantized),
      builder_(table, partition, quantized, n_workers),
      workers_(n_workers) {
  if (!params.splitter.monotone_signs.empty())
    rules_.monotone_signs = params.splitter.monotone_signs.data();
  if (quantized.n_channels() == 1 || params.growth == Growth::kSymmetric) return;
  for (Worker& worker : workers_) worker.channel_totals.resize(HistogramId::kMaxPerJob);
}

void HistogramSearch::start_tree(const GradientView& gradients, SplitRules rules) {
  rules_.split = scale_split_rules(rules, quantized_.scale());
  rules_.scores_in_float = quantized_.is_packed();
  // Other trees sum gains only over the channels of one node, which are always in the same order.
  if (params_.growth == Growth::kSymmetric && table_.n_feature_slots() > 0)
    rules_.gain_step = choose_gain_step(gradients);

  const auto is_penalized = [&](std::uint32_t column) {
    return table_.is_categorical(column) &&
           table_.bin_mapper(column).n_bins() > kUnpenalizedCategories;
  };
  const std::uint32_t* columns = table_.splittable_columns().data();
  if (std::none_of(columns, columns + table_.n_feature_slots(), is_penalized)) return;
  gradient_variance_ = 0;
  for (std::size_t channel = 0; channel < quantized_.n_channels(); ++channel) {
    gradient_variance_ += estimate_gradient_variance(
        gradients.get_channel(channel, table_.n_rows()), table_.n_rows(), table_.distribution());
  }
}

double HistogramSearch::choose_gain_step(const GradientView& gradients) const {
  const std::size_t n_rows = table_.n_rows();
  const std::size_t n_channels = quantized_.n_channels();
  const auto n_global_rows = static_cast<double>(table_.distribution().get_global_count(n_rows));
  const double l2_per_row = rules_.split.l2 / n_global_rows;
  if (quantized_.is_packed()) {
    // The range of the packed values gives a tight enough bound without a pass over the rows.
    constexpr double kMaxValue = 1 << kPackedValueBits;
    const double min_hessian = gradients.hessians || gradients.weights ? 1 : kMaxValue;
    return compute_gain_step(kMaxValue * n_global_rows * static_cast<double>(n_channels),
                             kMaxValue / (min_hessian + l2_per_row));
  }
  const auto* rows = static_cast<const Int128Gradient*>(quantized_.data(0));
  const auto get_row = [&](std::size_t i) {
    return BinSums{static_cast<double>(rows[i][0]), static_cast<double>(rows[i][1] >> kCountBits)};
  };
  const double local_ratio = find_max_gradient_ratio(n_rows * n_channels, l2_per_row, get_row);
  const std::vector<double> ratios = table_.distribution().all_gather(std::vector{local_ratio});
  return compute_gain_step(kMaxFixedPointTotal, *std::max_element(ratios.begin(), ratios.end()));
}

void HistogramSearch::create_jobs(GrowingTree& tree, const std::vector<NodeId>& parents) {
  const auto make_request = [&](NodeId id) -> HistogramRequest {
    GrowingNode& node = tree[id];
    const bool needs_search =
        node.depth < params_.max_depth && node.n_rows / 2 >= params_.min_samples_leaf;
    const bool may_cache = needs_search && node.depth + 1 < params_.max_depth;
    return {id, node.n_rows, needs_search, may_cache, std::move(node.histogram)};
  };
  const auto add_job = [&](HistogramRequest request) {
    if (request.needs_search) jobs_.push_back({std::move(request), {}});
  };
  jobs_.clear();
  for (const NodeId id : parents) {
    GrowingNode& parent = tree[id];
    const std::size_t n_children = parent.children().size();
    if (n_children == 0) {
      add_job(make_request(id));
    } else if (n_children > 2) {
      parent.histogram = {};
      for (NodeId i = 0; i < n_children; ++i) add_job(make_request(parent.first_child + i));
    } else {
      HistogramRequest smaller = make_request(parent.first_child);
      HistogramRequest larger = make_request(parent.first_child + 1);
      if (smaller.n_rows > larger.n_rows) std::swap(smaller, larger);
      larger.histogram = std::move(parent.histogram);
      if (larger.needs_search && larger.histogram) {
        jobs_.push_back({std::move(smaller), std::move(larger)});
      } else {
        add_job(std::move(smaller));
        add_job(std::move(larger));
      }
    }
  }
}

const std::vector<NodeId>& HistogramSearch::plan_batch(GrowingTree& tree,
                                                       const std::vector<NodeId>& parents) {
  create_jobs(tree, parents);
  // The order of `batch_nodes_` affects the model, so it must not depend on what was cached.
  batch_nodes_.clear();
  for (const auto& [accumulated, derived] : jobs_) {
    if (accumulated.needs_search) batch_nodes_.push_back(accumulated.node);
    if (derived) batch_nodes_.push_back(derived->node);
  }
  batch_indices_.resize(tree.size());
  for (std::size_t i = 0; i < batch_nodes_.size(); ++i) batch_indices_[batch_nodes_[i]] = i;
  // The longest jobs start first, so that the threads finish at about the same time.
  std::stable_sort(jobs_.begin(), jobs_.end(), [](const HistogramJob& a, const HistogramJob& b) {
    return a.accumulated.n_rows > b.accumulated.n_rows;
  });
  return batch_nodes_;
}

void HistogramSearch::cache_histograms(GrowingTree& tree) {
  const auto move_to_node = [&](HistogramRequest& request) {
    if (tree[request.node].split) tree[request.node].histogram = std::move(request.histogram);
  };
  for (auto& [accumulated, derived] : jobs_) {
    move_to_node(accumulated);
    if (derived) move_to_node(*derived);
  }
  jobs_.clear();
}

/// Converts a gain from the units of the histograms to real units.
double HistogramSearch::unscale_gain(double gain) const {
  return gain > 0 ? gain * get_gain_unit(quantized_.scale()) : kNoGain;
}

CandidateFilter HistogramSearch::make_filter(const FeatureBlock& block, FeatureSlotMask slots,
                                             RandomKey key) const {
  CandidateFilter filter{slots & ~block.categorical_mask, {}};
  if (params_.splitter.threshold_options.is_random) filter.random_key = key[kThresholdStream];
  return filter;
}

Split HistogramSearch::make_threshold_split(const ThresholdCandidate& candidate) const {
  if (!candidate) return {};
  const auto [column, last_left_bin, missing] = candidate.condition;
  const double threshold =
      table_.bin_mapper(column).compute_threshold(last_left_bin, last_left_bin + 1);
  return {unscale_gain(candidate.gain), 0, threshold, candidate.condition, {}};
}

void HistogramSearch::update_best_with_set(std::uint32_t column, const CategorySet& set,
                                           Split& best) const {
  const double gain = unscale_gain(set.gain);
  const std::size_t n_unpenalized =
      count_unpenalized_categories(table_.bin_mapper(column).n_bins());
  const double penalty = gradient_variance_ * compute_set_penalty(set, n_unpenalized);
  if (gain <= penalty || gain - penalty < best.gain - best.gain_penalty) return;
  Split split = make_set_split(column, set);
  split.gain = gain;
  split.gain_penalty = penalty;
  best.update_best(std::move(split));
}

/// Returns the best split of one node and block in a tree with one channel.
Split HistogramSearch::search_block(Histogram histogram, FeatureSlotMask slots, RandomKey key,
                                    Worker& worker) {
  const FeatureBlock& block = *histogram.block;
  Split best = make_threshold_split(
      kernels_.find_best_threshold(histogram, rules_, make_filter(block, slots, key)));
  for_each_categorical_slot(block, slots, [&](std::size_t slot) {
    BinSums sums[kGroupBins];
    kernels_.read_feature_bins(histogram, slot, sums);
    const CategorySet& set =
        worker.set_splitter.find_best_set(sums, block.n_bins[slot], rules_.split, worker.scan);
    update_best_with_set(block.columns[slot], set, best);
  });
  return best;
}

void HistogramSearch::add_channel(Histogram histogram, FeatureSlotMask slots, std::size_t channel,
                                  ChannelTotals& totals) const {
  kernels_.add_gains(histogram, rules_, totals.gains, channel == 0);
  totals.categories.resize(kFeatureBlockWidth * quantized_.n_channels());
  for_each_categorical_slot(*histogram.block, slots, [&](std::size_t slot) {
    totals.categories[slot * quantized_.n_channels() + channel] = read_categories(histogram, slot);
  });
}

/// Returns the best split of one node and block. `histogram` can be that of any channel.
Split HistogramSearch::search_channel_totals(Histogram histogram, FeatureSlotMask slots,
                                             RandomKey key, const ChannelTotals& totals) const {
  const FeatureBlock& block = *histogram.block;
  const CandidateFilter filter = make_filter(block, slots, key);
  ThresholdCandidate candidate;
  for (std::size_t group = 0; group < count_groups(block); ++group)
    candidate.update_best(kernels_.find_best_total_gain(block, group, totals.gains, filter));
  if (candidate) {
    BinSums sums[kGroupBins];
    const auto* column =
        std::find(block.columns, block.columns + block.width, candidate.condition.column);
    kernels_.read_feature_bins(histogram, static_cast<std::size_t>(column - block.columns), sums);
    if (sums[kMissingBin].count == 0) candidate.condition.missing = MissingSide::kUnseen;
  }
  Split best = make_threshold_split(candidate);
  const std::size_t n_channels = quantized_.n_channels();
  for_each_categorical_slot(block, slots, [&](std::size_t slot) {
    const CategorySet set =
        find_best_shared_set(&totals.categories[slot * n_channels], 1, n_channels, rules_.split);
    update_best_with_set(block.columns[slot], set, best);
  });
  return best;
}

void HistogramSearch::search_nodes(GrowingTree& tree, const FeatureSlotMask* masks,
                                   Executor& executor) {
  const std::size_t n_blocks = table_.feature_blocks().size();
  if (n_blocks == 0) return;
  std::vector<Split> splits(batch_nodes_.size() * n_blocks);
  const auto search_histogram = [&](HistogramId id, Histogram histogram, std::size_t worker) {
    const std::size_t i = batch_indices_[id.node] * n_blocks + id.block;
    const RandomKey key = tree[id.node].key;
    if (quantized_.n_channels() == 1) {
      splits[i] = search_block(histogram, masks[i], key, workers_[worker]);
      return;
    }
    ChannelTotals& totals = workers_[worker].channel_totals[id.index_in_job];
    add_channel(histogram, masks[i], id.channel, totals);
    if (id.channel + 1 == quantized_.n_channels())
      splits[i] = search_channel_totals(histogram, masks[i], key, totals);
  };
  builder_.build(jobs_, jobs_.size(), std::cref(search_histogram), executor);
  for (std::size_t i = 0; i < splits.size(); ++i)
    tree[batch_nodes_[i / n_blocks]].split.update_best(std::move(splits[i]));
}

Split HistogramSearch::search_level(const FeatureSlotMask* masks, RandomKey key,
                                    Executor& executor) {
  const std::vector<FeatureBlock>& blocks = table_.feature_blocks();
  if (blocks.empty()) return {};
  const std::size_t max_job_groups = ceil_divide(count_level_tasks(workers_.size()), blocks.size());
  const std::size_t n_job_groups = std::min(jobs_.size(), max_job_groups);
  const std::size_t n_groups = ceil_divide(table_.n_feature_slots(), kGroupWidth);
  if (level_gains_.size() == 0) level_gains_ = Buffer<GroupGains>(max_job_groups * n_groups);
  const auto get_gains = [&](std::size_t job_group, std::size_t block) {
    return &level_gains_[job_group * n_groups + block * kGroupsPerBlock];
  };

  std::vector<std::uint32_t> categorical_columns;
  std::vector<std::size_t> block_offsets;  // Where each block starts in `categorical_columns`.
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    block_offsets.push_back(categorical_columns.size());
    for_each_categorical_slot(blocks[block], masks[block], [&](std::size_t slot) {
      categorical_columns.push_back(blocks[block].columns[slot]);
    });
  }
  const std::size_t n_channels = quantized_.n_channels();
  const std::size_t n_histograms = batch_nodes_.size() * n_channels;
  std::vector<NodeCategories> categories(categorical_columns.size() * n_histograms);

  const auto add_histogram = [&](HistogramId id, Histogram histogram, std::size_t) {
    // The first job of group i is job i.
    const auto& [accumulated, derived] = jobs_[id.job_group];
    const NodeId first_node = accumulated.needs_search ? accumulated.node : derived->node;
    kernels_.add_gains(histogram, rules_, get_gains(id.job_group, id.block),
                       id.channel == 0 && id.node == first_node);
    const std::size_t histogram_index = batch_indices_[id.node] * n_channels + id.channel;
    std::size_t column_index = block_offsets[id.block];
    for_each_categorical_slot(*histogram.block, masks[id.block], [&](std::size_t slot) {
      categories[column_index++ * n_histograms + histogram_index] =
          read_categories(histogram, slot);
    });
  };
  builder_.build(jobs_, n_job_groups, std::cref(add_histogram), executor);

  std::vector<ThresholdCandidate> candidates(n_groups);
  parallel_for(executor, n_groups, [&](std::size_t task, std::size_t) {
    const std::size_t block = task / kGroupsPerBlock;
    const std::size_t group = task % kGroupsPerBlock;
    GroupGains* totals = get_gains(0, block);
    for (std::size_t job_group = 1; job_group < n_job_groups; ++job_group)
      kernels_.merge_gains(blocks[block], group, totals, get_gains(job_group, block));
    candidates[task] = kernels_.find_best_total_gain(blocks[block], group, totals,
                                                     make_filter(blocks[block], masks[block], key));
  });
  ThresholdCandidate best_threshold;
  for (const ThresholdCandidate& candidate : candidates) best_threshold.update_best(candidate);
  if (best_threshold && !table_.has_missing(best_threshold.condition.column))
    best_threshold.condition.missing = MissingSide::kUnseen;

  std::vector<Split> set_splits(categorical_columns.size());
  parallel_for(executor, set_splits.size(), [&](std::size_t i, std::size_t) {
    const CategorySet set = find_best_shared_set(&categories[i * n_histograms], batch_nodes_.size(),
                                                 n_channels, rules_.split);
    update_best_with_set(categorical_columns[i], set, set_splits[i]);
  });
  Split best = make_threshold_split(best_threshold);
  for (Split& split : set_splits) best.update_best(std::move(split));
  return best;
}

}  // namespace hornbeam
