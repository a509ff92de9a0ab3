// Defines the interface through which the library runs all its parallel work.
#pragma once

#include <cstddef>
#include <functional>
#include <utility>

namespace hornbeam {

/// A callback that cancels the work by throwing. It is called between tasks, on the thread that
/// started the work.
using CancellationCheck = std::function<void()>;

/// Runs independent tasks. This base class runs them serially on the calling thread. `with_threads`
/// in threads.hpp provides a parallel executor, and a program can derive one from its thread pool.
/// No result of the library depends on the executor.
class Executor {
 public:
  /// `worker` is less than `n_workers()`. Tasks with the same `worker` never run concurrently.
  using Task = std::function<void(std::size_t index, std::size_t worker)>;

  explicit Executor(CancellationCheck cancellation_check = {})
      : cancellation_check_(std::move(cancellation_check)) {}
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  virtual std::size_t n_workers() const { return 1; }

  /// Calls `task` for each index in [0, `n_tasks`) and waits for all the calls. If tasks throw, the
  /// first exception is rethrown.
  virtual void run_tasks(std::size_t n_tasks, const Task& task) {
    for (std::size_t index = 0; index < n_tasks; ++index) {
      check_cancelled(0);
      task(index, 0);
    }
  }

  /// Throws if the work was cancelled. Long-running tasks call it periodically.
  virtual void check_cancelled(std::size_t /*worker*/) {
    if (cancellation_check_) cancellation_check_();
  }

 private:
  CancellationCheck cancellation_check_;
};

}  // namespace hornbeam
