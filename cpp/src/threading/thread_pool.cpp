// Implements `with_threads` with a work-stealing thread pool. The worker threads belong to the
// library's only OpenMP parallel region, which stays open on a background thread. The calling
// thread is worker 0. It waits only for tasks that have started, never at a barrier, so an idle
// worker that the operating system has descheduled delays no other thread.
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <future>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "hornbeam/threads.hpp"
#include "threading/thread_count.hpp"
#include "threading/thread_limits.hpp"
#include "util/gradual_underflow.hpp"

namespace hornbeam {
namespace {

/// A condition variable that spins before it blocks, because most waits last only microseconds.
class SpinWaitCondition {
 public:
  explicit SpinWaitCondition(bool should_yield) : should_yield_(should_yield) {}

  /// Returns when `is_ready()` is true. While blocked, calls `on_poll` every `kPollInterval`.
  template <class Predicate>
  void wait_until(const Predicate& is_ready, const std::function<void()>& on_poll = {}) {
    const auto start_time = std::chrono::steady_clock::now();
    while (!is_ready()) {
      const auto elapsed = std::chrono::steady_clock::now() - start_time;
      if (should_yield_ && elapsed > kYieldDelay) std::this_thread::yield();
      if (elapsed < kSpinDuration) continue;
      std::unique_lock lock(mutex_);
      ++blocked_count_;
      while (on_poll && !condition_.wait_for(lock, kPollInterval, is_ready)) {
        lock.unlock();
        on_poll();
        lock.lock();
      }
      condition_.wait(lock, is_ready);
      --blocked_count_;
      return;
    }
  }

  void notify_all() {
    if (blocked_count_ == 0) return;
    const std::lock_guard lock(mutex_);
    condition_.notify_all();
  }

 private:
  static constexpr std::chrono::microseconds kYieldDelay{10};
  static constexpr std::chrono::microseconds kSpinDuration{200};
  static constexpr std::chrono::microseconds kPollInterval{50'000};

  bool should_yield_;
  std::atomic<int> blocked_count_{0};
  std::mutex mutex_;
  std::condition_variable condition_;
};

/// Distributes tasks to the workers. A job is the set of tasks of one call of `run_tasks`.
class WorkStealingExecutor final : public Executor {
 public:
  explicit WorkStealingExecutor(std::size_t n_workers) : queues_(n_workers) {}

  CancellationCheck cancellation_check;

  std::size_t n_workers() const override { return queues_.size(); }

  void run_tasks(std::size_t n_tasks, const Task& task) override {
    if (n_tasks <= 1) return Executor::run_tasks(n_tasks, task);
    task_ = &task;
    n_tasks_ = n_tasks;
    for (std::size_t worker = 0; worker < n_workers(); ++worker) queues_[worker].next_task = worker;
    current_job_ = ++job_count_;
    job_posted_.notify_all();
    drain_queues(0);
    current_job_ = kNoJob;
    // A task may take as long as growing a tree, and only this thread can detect cancellation.
    workers_idle_.wait_until([&] { return active_worker_count_ == 0; },
                             [&] { capture_exception([&] { check_cancelled(0); }); });
    if (has_failed_.exchange(false)) std::rethrow_exception(std::exchange(exception_, nullptr));
  }

  void check_cancelled(std::size_t worker) override {
    if (has_failed_) throw TaskCancelled();
    if (worker == 0 && cancellation_check) cancellation_check();
  }

  /// Executes jobs until `shutdown` is called. Every worker except worker 0 runs this loop.
  void run_worker_loop(std::size_t worker) {
    for (std::size_t previous_job = kNoJob;;) {
      std::size_t job = kNoJob;
      job_posted_.wait_until([&] {
        job = current_job_;
        return job != kNoJob && job != previous_job;
      });
      if (job == kShutdown) return;
      // If the job is still current after this increment, `run_tasks` will wait for this worker.
      ++active_worker_count_;
      if (current_job_ == job) drain_queues(worker);
      if (--active_worker_count_ == 0) workers_idle_.notify_all();
      previous_job = job;
    }
  }

  void shutdown() {
    current_job_ = kShutdown;
    job_posted_.notify_all();
    shutdown_promise_.set_value();
  }

  void wait_for_shutdown() { shutdown_future_.wait(); }

 private:
  static constexpr std::size_t kNoJob = 0;
  static constexpr std::size_t kShutdown = SIZE_MAX;

  /// Thrown to unwind a task after another task has failed.
  struct TaskCancelled {};

  /// Queue `w` contains the tasks `w`, `w + n_workers()`, and so on. This round-robin assignment
  /// gives a worker the same data in successive jobs.
  struct alignas(64) TaskQueue {
    std::atomic<std::size_t> next_task{0};
  };

  /// Executes the tasks in the queue of `worker`, then steals tasks from the other queues.
  void drain_queues(std::size_t worker) {
    const std::size_t queue_count = n_workers();
    capture_exception([&] {
      for (std::size_t offset = 0; offset < queue_count; ++offset) {
        std::atomic<std::size_t>& next_task = queues_[(worker + offset) % queue_count].next_task;
        while (next_task < n_tasks_) {
          const std::size_t index = next_task.fetch_add(queue_count);
          if (index >= n_tasks_) break;
          check_cancelled(worker);
          (*task_)(index, worker);
        }
      }
    });
  }

  /// Calls `function`, and stores its exception if that is the first one of the job.
  template <class Function>
  void capture_exception(const Function& function) {
    try {
      function();
    } catch (...) {
      if (!has_failed_.exchange(true)) exception_ = std::current_exception();
    }
  }

  std::vector<TaskQueue> queues_;
  const Task* task_ = nullptr;
  std::size_t n_tasks_ = 0;
  std::size_t job_count_ = 0;
  std::atomic<bool> has_failed_{false};
  std::exception_ptr exception_;
  alignas(64) std::atomic<std::size_t> current_job_{kNoJob};
  alignas(64) std::atomic<std::size_t> active_worker_count_{0};
  // An idle worker yields while it spins, so that it does not delay a busy thread on the same core.
  SpinWaitCondition job_posted_{/*should_yield=*/true};
  SpinWaitCondition workers_idle_{/*should_yield=*/false};
  std::promise<void> shutdown_promise_;
  std::future<void> shutdown_future_ = shutdown_promise_.get_future();
};

/// Prevents `dlclose` from unloading the shared object that contains this code, and with it the
/// OpenMP runtime. Pool threads outlive each call and OpenMP threads cannot be joined, so they
/// would otherwise execute unmapped code. In an executable, this function has no effect.
void prevent_unloading() {
  Dl_info object{};
  if (dladdr(reinterpret_cast<void*>(&prevent_unloading), &object) == 0) return;
  void* handle = dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  // Clear the error, so that the host program's next call of `dlerror` does not report it.
  if (!handle) dlerror();
}

/// Owns an executor and its worker threads, which exit asynchronously after the pool is destroyed.
/// If the system cannot start all the threads, the running ones steal the tasks of the others.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t n_workers) : state_(std::make_shared<PoolState>(n_workers)) {
    prevent_unloading();
    const std::future<void> startup = state_->startup_promise.get_future();
    try {
      // The parallel region needs a new thread. On an existing thread of a forked child, libgomp
      // would wait forever for threads that exist only in the parent.
      std::thread(&PoolState::run_parallel_region, state_).detach();
    } catch (const std::system_error&) {
      state_->has_missing_threads = true;
      return;
    }
    // Without this wait, the caller could allocate the memory that the thread stacks need.
    if (is_address_space_limited()) startup.wait();
  }
  ~ThreadPool() { executor().shutdown(); }

  WorkStealingExecutor& executor() { return state_->executor; }
  bool has_thread_count(std::size_t n_threads) const {
    return state_->executor.n_workers() == n_threads && !state_->has_missing_threads;
  }

 private:
  /// The background thread shares ownership of this state, because it outlives the pool.
  struct PoolState {
    explicit PoolState(std::size_t n_workers) : executor(n_workers) {}

    void run_parallel_region() {
      initialize_thread_local_storage();
      // OpenMP terminates the process if it cannot start a thread, so first test for one more
      // thread than it needs. If fewer can start, use half of them to leave memory for the tasks.
      const std::size_t startable_count = count_startable_threads(executor.n_workers());
      has_missing_threads = startable_count < executor.n_workers();
      const auto n_threads =
          static_cast<int>(has_missing_threads ? 1 + startable_count / 2 : startable_count);
      if (n_threads == 1) return startup_promise.set_value();
#pragma omp parallel num_threads(n_threads)
      {
        initialize_thread_local_storage();
        if (++started_count == omp_get_num_threads()) startup_promise.set_value();
        // OpenMP's thread 0 sleeps, which frees any core that it is bound to for the caller.
        const auto worker = static_cast<std::size_t>(omp_get_thread_num());
        worker == 0 ? executor.wait_for_shutdown() : executor.run_worker_loop(worker);
      }
    }

    WorkStealingExecutor executor;
    std::atomic<bool> has_missing_threads{false};
    std::atomic<int> started_count{0};
    std::promise<void> startup_promise;
  };

  std::shared_ptr<PoolState> state_;
};

/// The most recently used pool, for reuse by the next call. A forked child discards it, because
/// `fork` does not copy its threads.
std::atomic<ThreadPool*> cached_pool{nullptr};
[[maybe_unused]] const int atfork_status =
    pthread_atfork(nullptr, nullptr, [] { cached_pool = nullptr; });

/// A deleter that caches the pool. It does so after an exception too, since the exception may be
/// `bad_alloc` and threads need memory to exit.
struct ReturnToCache {
  void operator()(ThreadPool* pool) const {
    pool->executor().cancellation_check = {};
    delete cached_pool.exchange(pool);
  }
};

}  // namespace

void with_threads(std::size_t n_threads, const std::function<void(Executor&)>& work,
                  CancellationCheck cancellation_check) {
  // New threads inherit this floating-point mode.
  const GradualUnderflowScope gradual_underflow;
  if (n_threads <= 1 || !is_parallelism_allowed()) {
    Executor serial_executor(std::move(cancellation_check));
    return work(serial_executor);
  }
  std::unique_ptr<ThreadPool> pool(cached_pool.exchange(nullptr));
  if (!pool || !pool->has_thread_count(n_threads)) pool = std::make_unique<ThreadPool>(n_threads);
  const std::unique_ptr<ThreadPool, ReturnToCache> active_pool(pool.release());
  active_pool->executor().cancellation_check = std::move(cancellation_check);
  work(active_pool->executor());
}

}  // namespace hornbeam
