// Helpers that run the core with Python's global interpreter lock (GIL) released, while Ctrl-C can
// still cancel it.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <optional>
#include <thread>

#include "hornbeam/threads.hpp"

namespace hornbeam::python {

/// The `n_jobs` argument: a thread count, or None or a negative value to derive it from the CPUs.
using JobCount = std::optional<int>;

/// Releases the GIL for the lifetime of this object.
class GilRelease {
 public:
  GilRelease() : thread_state_(PyEval_SaveThread()) { initialize_thread_local_storage(); }
  GilRelease(const GilRelease&) = delete;
  ~GilRelease() { reacquire(); }

  /// An optional Python function that cancels this thread's work by raising an exception. Threads
  /// other than the main thread need it, because they do not receive signals.
  static inline thread_local PyObject* cancellation_callback = nullptr;

  /// Returns a check that runs Python's signal handlers every `kSignalCheckInterval`.
  CancellationCheck make_cancellation_check() {
    return [this] {
      // The first check skips the clock, which would add 5% to a single-row prediction.
      if (++n_checks_ == 2) next_check_time_ = Clock::now() + kSignalCheckInterval;
      if (n_checks_ > 2 && Clock::now() >= next_check_time_) run_signal_handlers();
    };
  }

  /// Returns `work()`, called with the GIL held. Only the thread that released it may call this.
  template <class Work>
  auto call_with_gil(const Work& work) {
    struct ReleaseOnExit {
      ~ReleaseOnExit() { PyEval_SaveThread(); }
    };
    reacquire();
    const ReleaseOnExit release_on_exit;
    return work();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kSignalCheckInterval{100};

  /// During shutdown, Python terminates a daemon thread that requests the GIL by unwinding its
  /// stack, which would abort the process. The thread blocks forever instead, as in Python 3.14.
  [[gnu::noinline]] void reacquire() {
    struct BlockIfUnwound {
      bool is_unwound = true;
      ~BlockIfUnwound() {
        while (is_unwound) std::this_thread::sleep_for(std::chrono::hours(1));
      }
    } guard;
    PyEval_RestoreThread(thread_state_);
    guard.is_unwound = false;
  }

  void run_signal_handlers() {
    call_with_gil([] {
      if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
      if (cancellation_callback) pybind11::handle{cancellation_callback}();
    });
    next_check_time_ = Clock::now() + kSignalCheckInterval;
  }

  PyThreadState* thread_state_;
  std::uint64_t n_checks_ = 0;
  Clock::time_point next_check_time_;
};

/// Calls `work(executor)`, which must not touch Python objects.
template <class Work>
void run_without_gil(std::size_t n_threads, const Work& work) {
  GilRelease released;
  with_threads(n_threads, std::cref(work), released.make_cancellation_check());
}

/// Like `run_without_gil`, but takes `n_jobs` and returns the result of `work`.
template <class Work>
auto compute_without_gil(JobCount n_jobs, const Work& work) {
  std::optional<std::invoke_result_t<Work, Executor&>> result;
  run_without_gil(thread_count(n_jobs),
                  [&](Executor& executor) { result.emplace(work(executor)); });
  return std::move(*result);
}

}  // namespace hornbeam::python
