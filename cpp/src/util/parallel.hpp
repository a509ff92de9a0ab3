// Provides index ranges and parallel loops on top of an `Executor`. It starts no threads itself.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

#include "hornbeam/executor.hpp"

namespace hornbeam {

/// The half-open index interval [`begin`, `end`).
struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t size() const { return end - begin; }
};

constexpr std::size_t ceil_divide(std::size_t dividend, std::size_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

/// Divides [0, `size`) into `subrange_count` nearly equal ranges, and returns the one at `index`.
inline Range get_subrange(std::size_t size, std::size_t subrange_count, std::size_t index) {
  return {size * index / subrange_count, size * (index + 1) / subrange_count};
}

/// Calls `body(index, worker)` for each index in [0, `n_tasks`). Lower indices start first.
template <class Body>
void parallel_for(Executor& executor, std::size_t n_tasks, const Body& body) {
  executor.run_tasks(n_tasks, std::cref(body));
}

/// Like `parallel_for`, but initially assigns each worker a contiguous range of indices. Successive
/// passes over the same rows then reuse each core's cache, even if their block sizes differ.
template <class Body>
void parallel_for_contiguous(Executor& executor, std::size_t n_tasks, const Body& body) {
  const std::size_t n_workers = executor.n_workers();
  const std::size_t tasks_per_worker = n_tasks / n_workers;
  const std::size_t remainder = n_tasks % n_workers;
  parallel_for(executor, n_tasks, [&](std::size_t task, std::size_t worker) {
    const std::size_t owner = task % n_workers;  // The thread pool assigns tasks round-robin.
    body(owner * tasks_per_worker + std::min(owner, remainder) + task / n_workers, worker);
  });
}

/// Calls `body(range, worker)` for consecutive ranges of `block_size` indices in [0, `size`).
template <class Body>
void parallel_for_blocks(Executor& executor, std::size_t size, std::size_t block_size,
                         const Body& body) {
  parallel_for_contiguous(
      executor, ceil_divide(size, block_size), [&](std::size_t index, std::size_t worker) {
        body(Range{index * block_size, std::min(size, (index + 1) * block_size)}, worker);
      });
}

/// Pads per-worker state to full cache lines, to prevent false sharing.
template <class T>
struct alignas(64) CacheAligned : T {};

}  // namespace hornbeam
