// The cores and the memory that this process may use.

#ifndef DAGGERFLEET_CORE_UTIL_RESOURCES_H_
#define DAGGERFLEET_CORE_UTIL_RESOURCES_H_

#include <cstdint>
#include <filesystem>

namespace daggerfleet {

// Both apply the lowest limit of the process's own cgroup and its ancestors, in cgroup v1 and v2.
// `root` is the directory that contains proc/ and sys/.

// Returns the number of cores in the affinity mask, limited by the cgroup's CPU quota.
int GetAvailableCores(const std::filesystem::path& root = "/");

// Returns the machine's memory in bytes, limited by the cgroup's memory limit.
int64_t GetAvailableMemory(const std::filesystem::path& root = "/");

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_RESOURCES_H_
