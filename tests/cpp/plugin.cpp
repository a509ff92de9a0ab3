// A plugin that uses the thread pool. unload_plugin.cpp loads and unloads it.
#include <atomic>
#include <thread>

#include "hornbeam/threads.hpp"

/// Returns the number of tasks that ran. Each waits for the others, so every worker runs one.
extern "C" [[gnu::visibility("default")]] std::size_t run(std::size_t worker_count) {
  std::atomic<std::size_t> started_count{0};
  hornbeam::with_threads(worker_count, [&](hornbeam::Executor& executor) {
    executor.run(worker_count, [&](std::size_t, std::size_t) {
      ++started_count;
      while (started_count < worker_count) std::this_thread::yield();
    });
  });
  return started_count;
}
