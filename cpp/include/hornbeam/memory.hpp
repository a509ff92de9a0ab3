// Reports the memory limit of the process. Link the target `hornbeam::hornbeam` to use it.
#pragma once

#include <cstdint>

namespace hornbeam {

/// Returns the size of physical memory in bytes, or the cgroup memory limit if that is lower.
/// Exceeding a cgroup limit kills the process instead of failing an allocation, so callers must
/// check in advance. The limit is read on the first call.
std::int64_t get_memory_limit();

}  // namespace hornbeam
