#include "daggerfleet/server/dataset/row_buffer.h"

#include <algorithm>
#include <array>
#include <system_error>

#include "daggerfleet/core/util/limits.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

// Each row fills a block.
constexpr int64_t kRowBytes = kMiB;

TEST(RowBufferTest, SpillsRowsBeyondTheBudgetAndReadsThemBack) {
  const TemporaryDirectory directory;
  MemoryBudget budget{.max_bytes = kRowBytes, .scratch_directory = directory.path()};
  RowBuffer buffer(kRowBytes, &budget);
  for (int i = 0; i < 4; ++i) std::fill_n(buffer.Append(), kRowBytes, static_cast<std::byte>(i));
  EXPECT_EQ(budget.used_bytes, kRowBytes);
  EXPECT_EQ(budget.spilled_bytes, 2 * kRowBytes);

  const std::array<int64_t, 4> indices = {2, 0, 3, 1};
  std::array<const std::byte*, 4> rows{};
  buffer.Fetch(indices, rows);
  for (size_t k = 0; k < rows.size(); ++k) {
    EXPECT_EQ(std::to_integer<int>(rows[k][0]), indices[k]);
    EXPECT_EQ(std::to_integer<int>(rows[k][kRowBytes - 1]), indices[k]);
  }

  buffer.Clear();
  EXPECT_EQ(buffer.row_count(), 0);
  EXPECT_EQ(budget.used_bytes, 0);
  EXPECT_EQ(budget.spilled_bytes, 0);
}

TEST(RowBufferTest, ThrowsIfTheScratchFileCannotBeCreated) {
  const TemporaryDirectory directory;
  MemoryBudget budget{.max_bytes = 0, .scratch_directory = directory.path() / "missing"};
  RowBuffer buffer(kRowBytes, &budget);
  buffer.Append();
  EXPECT_THROW(buffer.Append(), std::system_error);
}

}  // namespace
}  // namespace daggerfleet
