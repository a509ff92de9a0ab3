// Reads the resource limits that Linux control groups (version 1 or 2) impose on this process. Each
// limit is the minimum over the process's cgroup and its ancestors, or empty if none of them sets
// one. The parameter `root` is the directory that contains proc/ and sys/.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace hornbeam {

/// Returns the quota as a number of CPUs, rounded up.
std::optional<std::int64_t> read_cgroup_cpu_quota(const std::filesystem::path& root);

/// Returns the limit in bytes.
std::optional<std::int64_t> read_cgroup_memory_limit(const std::filesystem::path& root);

}  // namespace hornbeam
