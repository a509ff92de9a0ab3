// Calls from a host's OpenMP parallel region follow OpenMP's rules for nested parallelism.
#include <omp.h>

#include <algorithm>
#include <iostream>

#include "hornbeam/threads.hpp"
#include "util/check.hpp"

using namespace hornbeam;

/// The sum of `get_count()` over the threads of a parallel region.
template <class GetCount>
std::size_t sum_over_region(int host_thread_count, const GetCount& get_count) {
  std::size_t total = 0;
#pragma omp parallel num_threads(host_thread_count) reduction(+ : total)
  total += get_count();
  return total;
}

std::size_t count_workers(std::size_t requested_count) {
  std::size_t worker_count = 0;
  with_threads(requested_count, [&](Executor& executor) { worker_count = executor.n_workers(); });
  return worker_count;
}

void expect_count(const char* description, std::size_t actual, std::size_t expected) {
  require(actual == expected, description, ": expected ", expected, " threads, got ", actual);
}

int main() {
  const auto get_default_count = [] { return thread_count(); };
  const auto request_three_workers = [] { return count_workers(3); };
  const std::size_t core_count = thread_count();

  omp_set_max_active_levels(1);
  expect_count("default count, nesting disabled", sum_over_region(4, get_default_count), 4);
  expect_count("explicit count, nesting disabled", sum_over_region(4, request_three_workers), 4);
  expect_count("default count, inactive region", sum_over_region(1, get_default_count), core_count);
  expect_count("explicit count, inactive region", sum_over_region(1, request_three_workers), 3);

  omp_set_max_active_levels(2);
  const std::size_t nested_total = sum_over_region(2, get_default_count);
  require(nested_total <= std::max<std::size_t>(omp_get_num_procs(), 2),
          "default count, nesting enabled: ", nested_total, " threads exceed the cores");
  expect_count("explicit count, nesting enabled", sum_over_region(2, request_three_workers), 6);

  expect_count("explicit count, after the regions", count_workers(3), 3);
  std::cout << "ok\n";
}
