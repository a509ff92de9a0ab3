#include "threading/cgroup.hpp"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace hornbeam {
namespace {

namespace fs = std::filesystem;

using Limit = std::optional<std::int64_t>;

/// A mount point `directory`, which exposes the cgroup `group` and its descendants.
struct Mount {
  fs::path group;
  fs::path directory;
};

Limit get_min_limit(Limit a, Limit b) { return a && b ? std::min(a, b) : a ? a : b; }

bool contains_item(const std::string& comma_separated, const std::string& item) {
  return ("," + comma_separated + ",").find("," + item + ",") != std::string::npos;
}

/// Uses the classic locale, because the host program's locale may parse numbers differently.
std::ifstream open_file(const fs::path& path) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  return file;
}

/// mountinfo writes whitespace and backslashes in a path as a backslash and three octal digits.
std::string unescape_path(const std::string& escaped) {
  std::string path;
  for (std::size_t i = 0; i < escaped.size(); ++i) {
    const bool is_escape = escaped[i] == '\\' && i + 3 < escaped.size();
    path +=
        is_escape ? static_cast<char>(std::stoi(escaped.substr(i + 1, 3), nullptr, 8)) : escaped[i];
    if (is_escape) i += 3;
  }
  return path;
}

/// Returns the mounts of the version 2 hierarchy, or of the version 1 hierarchy of `controller`.
std::vector<Mount> find_mounts(const fs::path& root, const std::string& controller,
                               bool is_version_2) {
  std::vector<Mount> mounts;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    // The fields are: id, parent id, device, root, mount point, options..., "-", file system type,
    // source, and superblock options.
    std::istringstream stream(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(stream), {});
    const auto separator = std::find(fields.begin(), fields.end(), "-");
    if (separator - fields.begin() < 5 || fields.end() - separator < 3) continue;
    const std::string& type = separator[1];
    if (is_version_2 ? type == "cgroup2"
                     : type == "cgroup" && contains_item(fields.back(), controller))
      mounts.push_back({unescape_path(fields[3]), unescape_path(fields[4])});
  }
  return mounts;
}

/// Returns the minimum of `read_limit(directory)` over the mounted cgroups that contain this
/// process.
Limit find_min_limit(const fs::path& root, const std::string& controller,
                     Limit (*read_limit)(const fs::path&)) {
  Limit limit;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && !contains_item(controllers, controller)) continue;
    std::vector<Mount> mounts = find_mounts(root, controller, is_version_2);
    // In a chroot, mountinfo can omit the hierarchy.
    if (mounts.empty()) mounts.push_back({"/", fs::path("/sys/fs/cgroup") / controllers});
    for (const Mount& mount : mounts) {
      fs::path group = fs::path(path).lexically_relative(mount.group);
      const bool is_outside_mount = group.empty() || *group.begin() == "..";
      if (is_outside_mount) continue;
      for (;; group = group.parent_path()) {
        limit = get_min_limit(limit, read_limit(root / mount.directory.relative_path() / group));
        if (group.empty()) break;
      }
    }
  }
  return limit;
}

Limit read_cpu_quota(const fs::path& directory) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  // Version 2 writes "max" for no limit, and version 1 writes -1.
  if (!(open_file(directory / "cpu.max") >> quota >> period)) {
    open_file(directory / "cpu.cfs_quota_us") >> quota;
    open_file(directory / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return {};
  return (quota - 1) / period + 1;
}

Limit parse_byte_count(std::istream& stream) {
  // Version 2 writes "max" for no limit, and version 1 a number close to 2^63.
  constexpr std::int64_t kUnlimited = std::int64_t{1} << 62;
  std::int64_t byte_count = 0;
  if (!(stream >> byte_count) || byte_count <= 0 || byte_count >= kUnlimited) return {};
  return byte_count;
}

Limit read_memory_limit(const fs::path& directory) {
  Limit limit;
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    std::ifstream file = open_file(directory / name);
    limit = get_min_limit(limit, parse_byte_count(file));
  }
  // In version 1, this entry also covers the ancestors that a container's mount hides.
  std::ifstream statistics = open_file(directory / "memory.stat");
  for (std::string token; statistics >> token;) {
    if (token == "hierarchical_memory_limit")
      return get_min_limit(limit, parse_byte_count(statistics));
  }
  return limit;
}

}  // namespace

Limit read_cgroup_cpu_quota(const fs::path& root) {
  return find_min_limit(root, "cpu", read_cpu_quota);
}

Limit read_cgroup_memory_limit(const fs::path& root) {
  return find_min_limit(root, "memory", read_memory_limit);
}

}  // namespace hornbeam
