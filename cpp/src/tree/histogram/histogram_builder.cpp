#include "tree/histogram/histogram_builder.hpp"

#include <algorithm>
#include <utility>

namespace hornbeam {
namespace {

// These constants affect only speed and memory use, not the trained model.
/// For smaller nodes, accumulating both children is as fast as caching the parent's histogram.
constexpr std::size_t kMinCachedPackedRows = 512;
constexpr std::size_t kMinCachedFloat64Rows = 1024;
/// A smaller task does not amortize the merge of its partial histogram.
constexpr std::size_t kMinRowsPerTask = 1024;
constexpr std::size_t kMaxMergeSlices = 32;

std::vector<Histogram> make_layouts(const std::vector<FeatureBlock>& blocks) {
  std::vector<Histogram> layouts;
  for (const FeatureBlock& block : blocks) {
    if (block.width <= kGroupWidth && !layouts.empty()) {
      layouts.back().remainder = &block;
    } else {
      layouts.push_back({&block});
    }
  }
  return layouts;
}

}  // namespace

HistogramBuilder::HistogramBuilder(const BinnedTable& table, const RowPartition& partition,
                                   const QuantizedGradients& gradients, std::size_t n_workers)
    : layouts_(make_layouts(table.feature_blocks())),
      groups_per_channel_(ceil_divide(table.n_feature_slots(), kGroupWidth)),
      partition_(partition),
      gradients_(gradients),
      node_pool_(groups_per_channel_ * gradients.n_channels()),
      block_pool_(std::min(groups_per_channel_, kGroupsPerBlock + 1)) {
  for (const Histogram& layout : layouts_) packings_.push_back(BinPacking::create(layout));
  for (std::size_t worker = 0; worker < n_workers; ++worker) {
    scratch_.push_back({Buffer<std::uint32_t>(kMaxBinRows + kMaxPrefetchDistance),
                        block_pool_.acquire(BinFormat::kInt128),
                        block_pool_.acquire(BinFormat::kPacked64),
                        block_pool_.acquire(BinFormat::kFloat64)});
  }
}

BinFormat HistogramBuilder::choose_format(std::size_t n_rows) const {
  return gradients_.is_packed() && n_rows <= kMaxBinRows ? BinFormat::kPacked64
                                                         : BinFormat::kFloat64;
}

bool HistogramBuilder::should_cache(const HistogramRequest& request) const {
  return request.may_cache &&
         request.n_rows >= (gradients_.is_packed() ? kMinCachedPackedRows : kMinCachedFloat64Rows);
}

/// `buffer` must be from `node_pool_`.
Histogram HistogramBuilder::get_block_view(const PooledBuffer& buffer, std::size_t block,
                                           std::size_t channel) const {
  return buffer.make_view(layouts_[block], channel * groups_per_channel_ + block * kGroupsPerBlock);
}

/// Adds at most `kMaxBinRows` rows to a histogram that has the format of the quantized gradients.
void HistogramBuilder::add_chunk(Histogram target, NodeSlice slice, std::size_t worker) {
  const void* quantized = gradients_.data(slice.channel);
  const std::size_t n_rows = slice.positions.size();
  const std::optional<BinPacking>& packing = packings_[target.block - layouts_[0].block];
  const bool uses_packing =
      packing && target.format == BinFormat::kPacked64 && n_rows >= BinPacking::kMinRows;
  if (!uses_packing && slice.node == kRoot && partition_.has_all_rows())
    return kernels_.add_range(target, quantized, slice.positions);
  std::uint32_t* sample_indices = scratch_[worker].sample_indices.data();
  partition_.copy_rows(slice.node, slice.positions, sample_indices);
  std::fill_n(sample_indices + n_rows, kMaxPrefetchDistance, 0);
  if (!uses_packing) return kernels_.add_rows(target, quantized, sample_indices, n_rows);
  get_kernels<BinPackingKernels>().add_rows(
      target, *packing, static_cast<const PackedGradient*>(quantized), sample_indices, n_rows);
}

/// Overwrites `target` with the sums of the rows in `slice`.
void HistogramBuilder::accumulate_rows(Histogram target, NodeSlice slice, std::size_t worker,
                                       Executor& executor) {
  kernels_.clear(target);
  if (target.format == BinFormat::kPacked64) return add_chunk(target, slice, worker);

  Histogram chunk = scratch_[worker].chunk_histogram.make_view(target);
  if (gradients_.is_packed()) chunk.format = BinFormat::kPacked64;
  const std::size_t end = slice.positions.end;
  for (std::size_t position = slice.positions.begin; position < end;) {
    kernels_.clear(chunk);
    // Rows are usually distributed over many bins, so several chunks fit before a flush is needed.
    for (std::size_t capacity = kMaxBinRows; capacity >= kMaxBinRows / 2;) {
      executor.check_cancelled(worker);
      slice.positions = {position, std::min(end, position + capacity)};
      add_chunk(chunk, slice, worker);
      position = slice.positions.end;
      capacity =
          position < end && gradients_.is_packed() ? kernels_.get_remaining_capacity(chunk) : 0;
    }
    kernels_.add(target, chunk, kAllBins);
  }
}

/// Selects the nodes that would keep one thread busy while the others are idle, and allocates their
/// histograms. A distributed fit selects all nodes, because each must be reduced before its search.
std::vector<const HistogramRequest*> HistogramBuilder::select_large_nodes(
    std::vector<HistogramJob>& jobs, std::size_t n_workers) {
  const bool is_distributed = partition_.distribution().is_distributed();
  if (n_workers == 1 && !is_distributed) return {};
  std::size_t total_rows = 0;
  for (const HistogramJob& job : jobs) total_rows += job.accumulated.n_rows;
  const std::size_t min_rows =
      is_distributed
          ? 0
          : std::max(2 * kMinRowsPerTask, total_rows * layouts_.size() / (4 * n_workers));
  std::vector<const HistogramRequest*> requests;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    HistogramRequest& request = jobs[i].accumulated;
    if (job_states_[i].is_accumulated || request.n_rows < min_rows) continue;
    if (!request.histogram) request.histogram = node_pool_.acquire(choose_format(request.n_rows));
    job_states_[i].is_accumulated = true;
    requests.push_back(&request);
  }
  return requests;
}

/// Concatenates the rows of `requests` for each block and channel, and divides that sequence into
/// one equal task for each thread. Returns the histograms of the local rows.
std::vector<Histogram> HistogramBuilder::accumulate_in_parallel(
    const std::vector<const HistogramRequest*>& requests, Executor& executor) {
  if (requests.empty()) return {};
  struct Subtask {
    NodeSlice slice;
    Histogram target;
  };
  struct Merge {
    Histogram target;
    std::vector<PooledBuffer> partials;
  };
  const std::size_t n_passes = layouts_.size() * gradients_.n_channels();
  std::size_t total_rows = 0;
  for (const HistogramRequest* request : requests)
    total_rows += partition_.count_local_rows(request->node) * n_passes;
  const std::size_t task_rows =
      std::max(kMinRowsPerTask, ceil_divide(total_rows, executor.n_workers()));
  std::vector<std::vector<Subtask>> tasks(ceil_divide(total_rows, task_rows));
  std::vector<Merge> merges;
  std::vector<Histogram> histograms;
  std::size_t n_assigned = 0;
  for (std::size_t pass = 0; pass < n_passes; ++pass) {
    const std::size_t block = pass / gradients_.n_channels();
    const std::size_t channel = pass % gradients_.n_channels();
    for (const HistogramRequest* request : requests) {
      Merge merge{get_block_view(request->histogram, block, channel), {}};
      const std::size_t n_rows = partition_.count_local_rows(request->node);
      histograms.push_back(merge.target);
      if (n_rows == 0) kernels_.clear(merge.target);
      for (std::size_t begin = 0; begin < n_rows;) {
        const std::size_t size = std::min(n_rows - begin, task_rows - n_assigned % task_rows);
        Histogram target = merge.target;
        if (begin > 0)
          target = merge.partials.emplace_back(block_pool_.acquire(choose_format(size)))
                       .make_view(target);
        tasks[n_assigned / task_rows].push_back(
            {{request->node, {begin, begin + size}, channel}, target});
        begin += size;
        n_assigned += size;
      }
      if (!merge.partials.empty()) merges.push_back(std::move(merge));
    }
  }

  parallel_for(executor, tasks.size(), [&](std::size_t task, std::size_t worker) {
    for (const Subtask& subtask : tasks[task])
      accumulate_rows(subtask.target, subtask.slice, worker, executor);
  });
  const std::size_t n_slices = std::min(executor.n_workers(), kMaxMergeSlices);
  parallel_for(executor, merges.size() * n_slices, [&](std::size_t task, std::size_t) {
    const Merge& merge = merges[task / n_slices];
    const Range bins = get_subrange(kGroupBins, n_slices, task % n_slices);
    for (const PooledBuffer& partial : merge.partials)
      kernels_.add(merge.target, partial.make_view(merge.target), bins);
  });
  return histograms;
}

/// Completes the histograms of `job` for the block and channel of `id`, and calls `callback`.
void HistogramBuilder::process_job(HistogramJob& job, const JobState& state, HistogramId id,
                                   const Callback& callback, std::size_t worker,
                                   Executor& executor) {
  // A histogram that will not be cached is stored in the thread's scratch buffer.
  const auto get_histogram = [&](const PooledBuffer& buffer, std::size_t n_rows) {
    if (buffer) return get_block_view(buffer, id.block, id.channel);
    const Scratch& scratch = scratch_[worker];
    const bool is_packed = choose_format(n_rows) == BinFormat::kPacked64;
    return (is_packed ? scratch.packed_histogram : scratch.float64_histogram)
        .make_view(layouts_[id.block]);
  };
  const auto invoke_callback = [&](Histogram histogram) {
    callback(id, {histogram.block, histogram.data, histogram.format}, worker);
    if (!histogram.remainder) return;
    callback({id.node, id.block + 1, id.job_group, id.channel, id.index_in_job + 1},
             histogram.get_remainder_histogram(), worker);
  };
  const HistogramRequest& request = job.accumulated;
  const Histogram accumulated = get_histogram(request.histogram, request.n_rows);
  if (!state.is_accumulated)
    accumulate_rows(accumulated, {request.node, {0, request.n_rows}, id.channel}, worker, executor);
  if (request.needs_search) invoke_callback(accumulated);
  if (!job.derived) return;

  Histogram derived = get_histogram(job.derived->histogram, job.derived->n_rows);
  kernels_.subtract(derived, accumulated, kAllBins);
  if (derived.format != choose_format(job.derived->n_rows)) {
    const Histogram packed = get_histogram(state.packed_derived, job.derived->n_rows);
    kernels_.convert_to_packed(packed, derived);
    derived = packed;
  }
  id.node = job.derived->node;
  id.index_in_job = 2;
  invoke_callback(derived);
}

void HistogramBuilder::build(std::vector<HistogramJob>& jobs, std::size_t n_job_groups,
                             const Callback& callback, Executor& executor) {
  job_states_.clear();
  job_states_.resize(jobs.size());
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    auto& [accumulated, derived] = jobs[i];
    job_states_[i].is_accumulated = static_cast<bool>(accumulated.histogram);
    if (!accumulated.histogram && should_cache(accumulated))
      accumulated.histogram = node_pool_.acquire(choose_format(accumulated.n_rows));
    if (derived && should_cache(*derived) &&
        derived->histogram.format() != choose_format(derived->n_rows))
      job_states_[i].packed_derived = node_pool_.acquire(BinFormat::kPacked64);
  }

  reducer_.all_reduce(
      accumulate_in_parallel(select_large_nodes(jobs, executor.n_workers()), executor),
      gradients_.is_packed());
  parallel_for(executor, layouts_.size() * n_job_groups, [&](std::size_t task, std::size_t worker) {
    const std::size_t job_group = task % n_job_groups;
    for (std::size_t i = job_group; i < jobs.size(); i += n_job_groups) {
      HistogramId id{jobs[i].accumulated.node, task / n_job_groups, job_group};
      for (; id.channel < gradients_.n_channels(); ++id.channel)
        process_job(jobs[i], job_states_[i], id, callback, worker, executor);
    }
  });

  for (std::size_t i = 0; i < jobs.size(); ++i) {
    auto& [accumulated, derived] = jobs[i];
    if (!should_cache(accumulated)) accumulated.histogram = {};
    if (derived && !should_cache(*derived)) derived->histogram = {};
    if (job_states_[i].packed_derived)
      derived->histogram = std::move(job_states_[i].packed_derived);
  }
}

}  // namespace hornbeam
