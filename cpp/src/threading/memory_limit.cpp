// Implements `get_memory_limit` from hornbeam/memory.hpp.
#include <unistd.h>

#include <algorithm>

#include "hornbeam/memory.hpp"
#include "threading/cgroup.hpp"

namespace hornbeam {

std::int64_t get_memory_limit() {
  static const std::int64_t limit =
      std::min(std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGE_SIZE),
               read_cgroup_memory_limit("/").value_or(INT64_MAX));
  return limit;
}

}  // namespace hornbeam
