#include "daggerfleet/core/util/resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_split.h"

namespace daggerfleet {
namespace {

using std::filesystem::path;

bool ListContains(std::string_view comma_separated_list, std::string_view item) {
  const std::vector<std::string_view> items = absl::StrSplit(comma_separated_list, ',');
  return std::ranges::contains(items, item);
}

// Returns the process's cgroup in the v1 hierarchy of `controller`, or in the v2 hierarchy if
// `controller` is empty.
path ReadOwnCgroup(const path& root, std::string_view controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    // ID:CONTROLLERS:PATH
    const std::vector<std::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && ListContains(fields[1], controller)) return fields[2];
  }
  return "/";
}

// Returns the directories of the process's cgroup and of its visible ancestors, in each hierarchy
// that may have `controller`.
std::vector<path> FindCgroupDirectories(const path& root, std::string_view controller) {
  std::vector<path> directories;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    // ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS
    const std::vector<std::string_view> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool is_v2 = type == "cgroup2";
    if (!is_v2 && (type != "cgroup" || !ListContains(fields.back(), controller))) continue;
    directories.push_back(root / path(fields[4]).relative_path());
    // A container may mount only its own part of the hierarchy.
    for (const path& name :
         ReadOwnCgroup(root, is_v2 ? "" : controller).lexically_relative(fields[3])) {
      if (name == "." || name == "..") break;
      directories.push_back(directories.back() / name);
    }
  }
  return directories;
}

}  // namespace

int GetAvailableCores(const path& root) {
  cpu_set_t mask;
  int cores = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  for (const path& directory : FindCgroupDirectories(root, "cpu")) {
    double quota = 0;
    double period = 0;
    // Without a limit, the quota is "max" in v2, which fails to parse, and -1 in v1.
    if (!(std::ifstream(directory / "cpu.max") >> quota >> period)) {
      std::ifstream(directory / "cpu.cfs_quota_us") >> quota;
      std::ifstream(directory / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0)
      cores = static_cast<int>(std::min<double>(std::ceil(quota / period), cores));
  }
  return cores;
}

int64_t GetAvailableMemory(const path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const path& directory : FindCgroupDirectories(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(directory / name) >> limit && limit > 0)
        bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace daggerfleet
