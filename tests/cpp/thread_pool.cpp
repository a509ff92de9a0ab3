// The thread pool runs each task once, propagates exceptions, supports cancellation, and lets idle
// threads sleep.
#include <atomic>
#include <chrono>
#include <ctime>
#include <iostream>
#include <thread>
#include <vector>

#include "hornbeam/threads.hpp"
#include "util/check.hpp"
#include "util/parallel.hpp"

using namespace hornbeam;

void check_each_task_runs_once(Executor& executor) {
  std::vector<std::atomic<bool>> is_busy(executor.n_workers());
  for (std::size_t job = 0; job < 5000; ++job) {
    std::vector<int> run_counts(job % 23);
    parallel_for(executor, run_counts.size(), [&](std::size_t index, std::size_t worker) {
      require(!is_busy.at(worker).exchange(true), "two tasks ran concurrently on worker ", worker);
      ++run_counts[index];
      is_busy[worker] = false;
    });
    for (const int count : run_counts) require(count == 1, "a task ran ", count, " times");
  }
}

void check_exception_is_propagated(Executor& executor) {
  for (std::size_t failing_task = 0; failing_task < 50; ++failing_task) {
    std::string message;
    try {
      parallel_for(executor, 50,
                   [&](std::size_t i, std::size_t) { require(i != failing_task, i); });
    } catch (const InvalidInput& error) {
      message = error.what();
    }
    require(message == std::to_string(failing_task), "the exception of task ", failing_task,
            " was not propagated");
  }
}

/// The calling thread has finished its task, and the other worker's task ends only if cancelled.
void check_waiting_caller_can_cancel() {
  std::atomic<bool> has_worker_started{false}, is_caller_waiting{false};
  const auto run_task = [&](Executor& executor, std::size_t worker) {
    while (worker == 0 && !has_worker_started) std::this_thread::yield();
    (worker == 0 ? is_caller_waiting : has_worker_started) = true;
    while (worker != 0) executor.check_cancelled(worker);
  };
  try {
    with_threads(
        2,
        [&](Executor& executor) {
          parallel_for(executor, 2,
                       [&](std::size_t, std::size_t worker) { run_task(executor, worker); });
        },
        [&] { require(!is_caller_waiting, "cancelled"); });
  } catch (const InvalidInput&) {
    return;
  }
  throw_invalid_input("the tasks were not cancelled");
}

/// Waits for an interval in which the process uses almost no CPU time, which spinning would
/// prevent.
void check_idle_threads_sleep() {
  for (int attempt = 0; attempt < 100; ++attempt) {
    const std::clock_t start_time = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    if (std::clock() - start_time < CLOCKS_PER_SEC / 200) return;
  }
  throw_invalid_input("idle threads keep spinning");
}

int main() {
  for (const std::size_t n_threads : {1, 2, 7}) {
    with_threads(n_threads, [](Executor& executor) {
      check_exception_is_propagated(executor);
      check_idle_threads_sleep();
      check_each_task_runs_once(executor);
    });
  }
  check_waiting_caller_can_cancel();
  std::cout << "ok\n";
}
