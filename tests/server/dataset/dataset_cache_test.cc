#include "daggerfleet/server/dataset/dataset_cache.h"

#include "absl/time/clock.h"
#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

TEST(DatasetCacheTest, SharesViewsAndEvictsOnlyUnreferencedOnes) {
  StoredRun run;
  MemoryBudget budget;
  DatasetCache cache(run.store(), budget, absl::Milliseconds(1));
  const auto browser = cache.GetBrowser(run.definition(), run.snapshot()).value();
  run.AppendRows({{1, 0}});
  const std::weak_ptr sampler = cache.GetWindowSampler(run.definition(), run.snapshot()).value();

  const absl::Time deadline = absl::Now() + absl::Seconds(30);
  while (!sampler.expired() && absl::Now() < deadline) absl::SleepFor(absl::Milliseconds(1));
  EXPECT_TRUE(sampler.expired());
  EXPECT_EQ(cache.GetBrowser(run.definition(), run.snapshot()).value(), browser);
  EXPECT_EQ(browser->ListEpisodes({})->total(), 1);
}

TEST(DatasetCacheTest, ASamplerFollowsAChangedConfig) {
  StoredRun run;
  run.AppendRows({{1, 0}, {2, 0}});
  MemoryBudget budget;
  DatasetCache cache(run.store(), budget);
  EXPECT_EQ(cache.GetWindowSampler(run.definition(), run.snapshot()).value()->GetLabelCount(), 2);
  const store::RunDefinition updated = MakeTestRun("sampling: {episodes: {ids: [2]}}");
  EXPECT_EQ(cache.GetWindowSampler(updated, run.snapshot()).value()->GetLabelCount(), 1);
}

}  // namespace
}  // namespace daggerfleet
