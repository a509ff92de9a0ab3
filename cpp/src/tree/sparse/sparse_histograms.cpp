#include "tree/sparse/sparse_histograms.hpp"

#include <algorithm>

#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

// These constants, and the limits for storing a histogram, do not affect the trained model.
constexpr std::size_t kRowsPerTask = 8192;
constexpr std::size_t kMinEntriesPerTask = 1 << 14;
constexpr std::size_t kTasksPerWorker = 8;

double round_to_double(double value) { return static_cast<double>(round_to_integer(value)); }

}  // namespace

SparseHistograms::SparseHistograms(const BinnedTable& table, const SparseBinIndex& index,
                                   const RowPartition& partition, std::size_t n_workers)
    : sparse_(table.sparse()),
      index_(index),
      partition_(partition),
      n_bucket_ranges_(std::min(ceil_divide(sparse_.n_entries(), kMinEntriesPerTask),
                                n_workers == 1 ? 1 : kTasksPerWorker * n_workers)),
      rows_(table.n_rows()),
      labels_(table.n_rows()),
      workers_(n_workers) {}

/// Labels the rows of `node` with its own id, and computes its totals from them.
void SparseHistograms::initialize_state(NodeId node) {
  BinSums total;
  std::size_t n_entries = 0;
  partition_.for_each_row(node, [&](std::uint32_t sample_index) {
    labels_[sample_index] = node;
    total += get_row(sample_index);
    n_entries += index_.buckets_by_row().count_items(sample_index);
  });
  states_[node] = {node, total, n_entries, {}};
}

void SparseHistograms::release_histogram(NodeState& state) {
  if (state.has_histogram()) free_histograms_.push_back(std::exchange(state.histogram, {}));
}

void SparseHistograms::start_tree(const GradientView& view, QuantizationScale scale,
                                  Executor& executor) {
  parallel_for_blocks(executor, rows_.size(), kRowsPerTask, [&](Range range, std::size_t) {
    for (std::size_t i = range.begin; i < range.end; ++i) {
      const PerStatistic<double> row = view.get_weighted_row(i);
      rows_[i] = {round_to_double(row.gradient * scale.gradient),
                  std::max(round_to_double(row.hessian * scale.hessian), 1.0)};
      labels_[i] = kExcluded;
    }
  });
  for (NodeState& state : states_) release_histogram(state);
  states_.assign(1, {});
  pending_subtractions_.clear();
  initialize_state(kRoot);
}

void SparseHistograms::apply_splits(const GrowingTree& tree, const std::vector<NodeId>& parents) {
  states_.resize(tree.size());
  const std::size_t min_entries_to_retain =
      std::min(2 * index_.buckets().size(), index_.buckets_by_row().size() / 8);
  for (const NodeId parent : parents) {
    const Range children = tree[parent].children();
    if (children.size() == 0) continue;
    const GrowingNode* largest_node = std::max_element(
        tree.data() + children.begin, tree.data() + children.end,
        [](const GrowingNode& a, const GrowingNode& b) { return a.n_rows < b.n_rows; });
    const auto largest = static_cast<NodeId>(largest_node - tree.data());
    NodeState& state = states_[largest];
    state = std::exchange(states_[parent], {});
    for (auto child = static_cast<NodeId>(children.begin); child < children.end; ++child) {
      if (child == largest) continue;
      initialize_state(child);
      state.total -= states_[child].total;
      state.n_entries -= states_[child].n_entries;
    }
    if (children.size() > 2 || state.n_entries < min_entries_to_retain) release_histogram(state);
    if (!state.has_histogram()) continue;
    const NodeId sibling = largest == children.begin ? largest + 1 : largest - 1;
    pending_subtractions_.push_back({sibling, largest});
  }
}

void SparseHistograms::sum_by_columns(const Job& job, Range buckets) {
  NodeState& state = states_[job.node];
  const bool has_all_rows = static_cast<std::size_t>(state.total.count) == rows_.size();
  for (std::size_t bucket = buckets.begin; bucket < buckets.end; ++bucket) {
    const auto [segment, begin, end] = index_.buckets()[bucket];
    BinSums sums;
    if (has_all_rows) {
      for (std::size_t entry = begin; entry < end; ++entry)
        sums += get_row(sparse_.sample_index(entry));
    } else {
      for (std::size_t entry = begin; entry < end; ++entry) {
        const std::uint32_t row = sparse_.sample_index(entry);
        const double is_in_node = labels_[row] == state.label;
        sums += {is_in_node * rows_[row].gradient, is_in_node * rows_[row].hessian, is_in_node};
      }
    }
    state.histogram[bucket] = sums;
    if (job.derived_sibling) states_[*job.derived_sibling].histogram[bucket] -= sums;
  }
}

/// Adds the rows of `node` to `sums`, and calls `mark_bucket(bucket)` for each addition.
template <class MarkBucket>
void SparseHistograms::add_rows(NodeId node, BinSums* sums, Worker& worker,
                                const MarkBucket& mark_bucket) const {
  constexpr std::size_t kPrefetchDistance = 8;
  const RowIndexedItems<std::uint32_t>& by_row = index_.buckets_by_row();
  const std::uint32_t* sample_indices = partition_.get_contiguous_rows(node, worker.sample_indices);
  const auto n_rows = static_cast<std::size_t>(states_[node].total.count);
  for (std::size_t i = 0; i < n_rows; ++i) {
    // Prefetches the bucket list of a distant row, and the sums that the next row will update.
    const std::uint32_t distant_row = sample_indices[std::min(i + kPrefetchDistance, n_rows - 1)];
    for (std::size_t j = 0; j < by_row.count_items(distant_row) + 15; j += 16)
      __builtin_prefetch(by_row.get_items(distant_row) + j);
    __builtin_prefetch(&rows_[distant_row]);
    const std::uint32_t next_row = sample_indices[std::min(i + 1, n_rows - 1)];
    for (std::size_t j = 0; j < by_row.count_items(next_row); ++j)
      __builtin_prefetch(sums + by_row.get_items(next_row)[j]);

    const BinSums row = get_row(sample_indices[i]);
    const std::uint32_t* buckets = by_row.get_items(sample_indices[i]);
    for (std::size_t j = 0, size = by_row.count_items(sample_indices[i]); j < size; ++j) {
      sums[buckets[j]] += row;
      mark_bucket(buckets[j]);
    }
  }
}

void SparseHistograms::sum_by_rows(const Job& job, Worker& worker, const Visitor& visit) {
  NodeState& state = states_[job.node];
  const std::size_t n_buckets = index_.buckets().size();
  BinSums* sibling_sums =
      job.derived_sibling ? states_[*job.derived_sibling].histogram.data() : nullptr;
  if (state.has_histogram()) {
    std::fill(state.histogram.begin(), state.histogram.end(), BinSums());
    add_rows(job.node, state.histogram.data(), worker, [](std::uint32_t) {});
    for (std::size_t bucket = 0; sibling_sums && bucket < n_buckets; ++bucket)
      sibling_sums[bucket] -= state.histogram[bucket];
    return;
  }
  worker.sums.resize(n_buckets);
  worker.nonempty_bits.resize(ceil_divide(n_buckets, 64));
  BinSums* sums = worker.sums.data();
  std::uint64_t* words = worker.nonempty_bits.data();
  add_rows(job.node, sums, worker,
           [=](std::uint32_t bucket) { words[bucket / 64] |= std::uint64_t{1} << bucket % 64; });
  worker.nonempty_buckets.clear();
  for (std::uint32_t i = 0; i < worker.nonempty_bits.size(); ++i) {
    for (std::uint64_t& bits = words[i]; bits != 0; bits &= bits - 1)
      worker.nonempty_buckets.push_back(64 * i + static_cast<std::uint32_t>(__builtin_ctzll(bits)));
  }
  if (sibling_sums) {
    for (const std::uint32_t bucket : worker.nonempty_buckets) sibling_sums[bucket] -= sums[bucket];
  }
  if (job.needs_search) visit(job.node, worker.nonempty_buckets, sums);
  for (const std::uint32_t bucket : worker.nonempty_buckets) sums[bucket] = {};
}

void SparseHistograms::build(const std::vector<NodeId>& nodes, const Visitor& visit,
                             bool visits_serially, Executor& executor) {
  const std::size_t n_buckets = index_.buckets().size();
  const std::size_t total_entries = index_.buckets_by_row().size();
  std::vector<Job> jobs = std::exchange(pending_subtractions_, {});
  for (const NodeId node : nodes) {
    if (!states_[node].has_histogram()) jobs.push_back({node, {}, true});
  }
  // A node that is both subtracted and searched has two jobs, which the loop below merges.
  std::stable_sort(jobs.begin(), jobs.end(), [](auto& a, auto& b) { return a.node < b.node; });
  std::vector<Job> column_jobs, row_jobs, serial_jobs;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    Job job = jobs[i];
    if (i + 1 < jobs.size() && jobs[i + 1].node == job.node) {
      job.needs_search = true;
      ++i;
    }
    NodeState& state = states_[job.node];
    if (state.n_entries < std::min(4 * n_buckets, total_entries / 2)) {
      (visits_serially ? serial_jobs : row_jobs).push_back(job);
      continue;
    }
    if (free_histograms_.empty()) free_histograms_.emplace_back(n_buckets);
    state.histogram = std::move(free_histograms_.back());
    free_histograms_.pop_back();
    // Summing by columns reads the entries of all nodes, but sequentially and on all threads.
    const bool is_large = 2 * state.n_entries * workers_.size() > total_entries;
    (is_large ? column_jobs : row_jobs).push_back(job);
  }

  parallel_for(executor, column_jobs.size() * n_bucket_ranges_, [&](std::size_t task, std::size_t) {
    sum_by_columns(column_jobs[task / n_bucket_ranges_],
                   index_.get_bucket_range(n_bucket_ranges_, task % n_bucket_ranges_));
  });
  parallel_for(executor, row_jobs.size(), [&](std::size_t i, std::size_t worker) {
    sum_by_rows(row_jobs[i], workers_[worker], visit);
  });
  for (const Job& job : serial_jobs) sum_by_rows(job, workers_[0], visit);
}

}  // namespace hornbeam
