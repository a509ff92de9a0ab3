#include "threading/thread_count.hpp"

#include <omp.h>

#include <algorithm>

#include "hornbeam/threads.hpp"
#include "threading/cgroup.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// Inside OpenMP parallel regions, the cores are divided among the threads of those regions.
int count_usable_cores() {
  static const auto quota = static_cast<int>(
      std::min<std::int64_t>(read_cgroup_cpu_quota("/").value_or(kMaxThreads), kMaxThreads));
  int core_count = std::min({omp_get_num_procs(), omp_get_thread_limit(), quota});
  for (int level = omp_get_level(); level > 0; --level) core_count /= omp_get_team_size(level);
  return std::min(core_count, omp_get_max_threads());
}

}  // namespace

bool is_parallelism_allowed() { return omp_get_active_level() < omp_get_max_active_levels(); }

std::size_t thread_count(std::optional<int> n_jobs) {
  const int requested = n_jobs.value_or(-1);
  require(requested != 0 && requested <= kMaxThreads, "n_jobs must be negative, or from 1 to ",
          kMaxThreads, "; got ", requested);
  if (requested > 0) return static_cast<std::size_t>(requested);
  if (!is_parallelism_allowed()) return 1;
  return static_cast<std::size_t>(std::max(1, count_usable_cores() + 1 + requested));
}

}  // namespace hornbeam
