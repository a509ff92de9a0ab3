// How prediction divides the rows of a table. A block is the unit of the vectorized kernels, and a
// task is the consecutive blocks that one thread processes at a time.
#pragma once

#include <algorithm>
#include <cstddef>

#include "util/parallel.hpp"

namespace hornbeam {

constexpr std::size_t kBlockRows = 256;
constexpr std::size_t kMaxTaskRows = 64 * kBlockRows;

/// Long tasks keep a large tree in cache. However, each worker needs several tasks for load
/// balancing, and each row of a task needs `words_per_row` words of scratch memory.
inline std::size_t choose_rows_per_task(std::size_t n_rows, std::size_t words_per_row,
                                        const Executor& executor) {
  constexpr std::size_t kMaxTaskWords = 1 << 18, kMinTasksPerWorker = 4;
  if (n_rows <= kBlockRows) return kBlockRows;
  const std::size_t max_rows = std::min(kMaxTaskRows, kMaxTaskWords / (words_per_row + 1));
  const std::size_t n_workers = executor.n_workers();
  const std::size_t n_tasks =
      n_workers * std::max(kMinTasksPerWorker, ceil_divide(n_rows, n_workers * (max_rows + 1)));
  return ceil_divide(n_rows, n_tasks * kBlockRows) * kBlockRows;
}

}  // namespace hornbeam
