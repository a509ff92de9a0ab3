// Provides the library's thread pool. Link the target `hornbeam::hornbeam` to use it.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "hornbeam/executor.hpp"

namespace hornbeam {

constexpr int kMaxThreads = 1024;

/// Converts `n_jobs` to a thread count. Empty or -1 means every usable core, -2 all but one, and
/// so on. The usable cores respect CPU affinity, cgroup quotas, and OpenMP's limits and nesting.
std::size_t thread_count(std::optional<int> n_jobs = {});

/// Calls `work` on this thread with an executor of `n_threads` workers, which are this thread and
/// OpenMP threads. Fewer threads are used if the system cannot start them all, and only this one if
/// OpenMP forbids a nested parallel region.
void with_threads(std::size_t n_threads, const std::function<void(Executor&)>& work,
                  CancellationCheck cancellation_check = {});

/// Allocates the calling thread's thread-local storage. In a dynamically loaded library, glibc
/// allocates it on first use and aborts if that fails. The first use may be throwing `bad_alloc`,
/// so call this function before any work that may run out of memory.
void initialize_thread_local_storage();

}  // namespace hornbeam
