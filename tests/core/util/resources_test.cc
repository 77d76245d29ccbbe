#include "daggerfleet/core/util/resources.h"

#include <map>

#include "daggerfleet/core/util/files.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

using FileContents = std::map<std::string, std::string>;

constexpr char kV2Mount[] = "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

void WriteFiles(const std::filesystem::path& root, const FileContents& files) {
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    CHECK_OK(ReplaceFile(root / name, contents));
  }
}

TEST(ResourcesTest, AppliesTheLowestLimitOfTheOwnCgroupAndItsAncestors) {
  const struct {
    std::string_view name;
    FileContents files;
  } cases[] = {
      {"v2 in a cgroup namespace",
       {{"proc/self/cgroup", "0::/\n"},
        {"proc/self/mountinfo", kV2Mount},
        {"sys/fs/cgroup/memory.max", "4096\n"},
        {"sys/fs/cgroup/cpu.max", "50000 100000\n"}}},
      {"v2 with limits on an ancestor",
       {{"proc/self/cgroup", "0::/a.slice/b:c.service\n"},
        {"proc/self/mountinfo", kV2Mount},
        {"sys/fs/cgroup/a.slice/memory.max", "4096\n"},
        {"sys/fs/cgroup/a.slice/b:c.service/memory.max", "max\n"},
        {"sys/fs/cgroup/a.slice/b:c.service/cpu.max", "100000 100000\n"},
        {"sys/fs/cgroup/other.slice/memory.max", "1024\n"}}},
      {"v1, of which a container mounts its own part",
       {{"proc/self/cgroup", "4:memory:/docker/id/job\n2:cpu,cpuacct:/docker/id\n0::/\n"},
        {"proc/self/mountinfo",
         "40 36 0:36 /docker/id /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
         "41 36 0:37 /docker/id /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"},
        {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
        {"sys/fs/cgroup/memory/job/memory.limit_in_bytes", "4096\n"},
        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}},
  };
  for (const auto& [name, files] : cases) {
    SCOPED_TRACE(name);
    const TemporaryDirectory root;
    WriteFiles(root.path(), files);
    EXPECT_EQ(GetAvailableMemory(root.path()), 4096);
    EXPECT_EQ(GetAvailableCores(root.path()), 1);
  }
}

TEST(ResourcesTest, ACgroupWithoutLimitsChangesNothing) {
  const TemporaryDirectory root;
  const int64_t machine_bytes = GetAvailableMemory(root.path());
  const int machine_cores = GetAvailableCores(root.path());
  WriteFiles(root.path(), {{"proc/self/cgroup", "0::/\n"},
                           {"proc/self/mountinfo", kV2Mount},
                           {"sys/fs/cgroup/memory.max", "max\n"},
                           {"sys/fs/cgroup/cpu.max", "max 100000\n"}});
  EXPECT_EQ(GetAvailableMemory(root.path()), machine_bytes);
  EXPECT_EQ(GetAvailableCores(root.path()), machine_cores);
}

}  // namespace
}  // namespace daggerfleet
