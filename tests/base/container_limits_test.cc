#include "base/container_limits.h"

#include <unistd.h>

#include <fstream>
#include <map>
#include <string>

#include <gtest/gtest.h>

namespace fenc {
namespace {

std::optional<int64_t> LimitWith(const std::map<std::string, std::string>& files,
                                 decltype(&CpuLimit) read = CpuLimit) {
  const std::filesystem::path root = testing::TempDir() + "/cgroup" + std::to_string(getpid());
  for (const auto& [name, text] : files) {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const std::optional<int64_t> limit = read(root / "self", root);
  remove_all(root);
  return limit;
}

TEST(CpuLimit, IsTheTightestOfAGroupAndItsAncestorsRoundedUp) {
  EXPECT_EQ(LimitWith({{"self", "0::/"}, {"cpu.max", "50000 100000"}}), 1);
  EXPECT_EQ(LimitWith({{"self", "0::/pod/app"},
                       {"pod/cpu.max", "250000 100000"},
                       {"pod/app/cpu.max", "800000 100000"}}),
            3);
  EXPECT_EQ(LimitWith({{"self", "4:cpuset:/\n3:cpu,cpuacct:/docker/a"},
                       {"cpu/cpu.cfs_quota_us", "200000"},
                       {"cpu/cpu.cfs_period_us", "100000"}}),
            2);
}

TEST(MemoryLimit, IsReadInBothVersions) {
  EXPECT_EQ(
      LimitWith({{"self", "0::/pod"}, {"memory.max", "max"}, {"pod/memory.max", "8589934592"}},
                MemoryLimit),
      int64_t{8} << 30);
  EXPECT_EQ(
      LimitWith({{"self", "4:memory:/a"}, {"memory/memory.limit_in_bytes", "4096"}}, MemoryLimit),
      4096);
}

TEST(CpuLimit, MayBeAbsent) {
  EXPECT_EQ(LimitWith({}), std::nullopt);
  EXPECT_EQ(LimitWith({{"self", "0::/"}, {"cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(LimitWith({{"self", "1:cpu:/"},
                       {"cpu/cpu.cfs_quota_us", "-1"},
                       {"cpu/cpu.cfs_period_us", "100000"}}),
            std::nullopt);
}

}  // namespace
}  // namespace fenc
