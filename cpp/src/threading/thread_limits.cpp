#include "threading/thread_limits.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <exception>
#include <mutex>

#include "hornbeam/threads.hpp"

namespace hornbeam {
namespace {

void* wait_for_unlock(void* mutex) {
  const std::lock_guard lock(*static_cast<std::mutex*>(mutex));
  return nullptr;
}

/// Starts up to `max_count` threads that block on `locked_mutex`, then unlocks it and joins them.
/// This avoids `std::thread`, whose threads use the heap and would each reserve a malloc arena.
std::size_t start_and_join_threads(std::mutex& locked_mutex, std::size_t max_count) {
  pthread_t thread;
  if (max_count == 0 || pthread_create(&thread, nullptr, wait_for_unlock, &locked_mutex) != 0) {
    locked_mutex.unlock();
    return 0;
  }
  const std::size_t other_count = start_and_join_threads(locked_mutex, max_count - 1);
  pthread_join(thread, nullptr);
  return 1 + other_count;
}

bool has_limit(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace

std::size_t count_startable_threads(std::size_t max_count) noexcept {
  std::mutex mutex;
  mutex.lock();
  return start_and_join_threads(mutex, max_count);
}

bool is_address_space_limited() { return has_limit(RLIMIT_AS) || has_limit(RLIMIT_DATA); }

void initialize_thread_local_storage() {
  // The write allocates this library's thread-local block, and the call allocates the C++
  // runtime's.
  [[maybe_unused]] thread_local volatile int exception_count;
  exception_count = std::uncaught_exceptions();
}

}  // namespace hornbeam
