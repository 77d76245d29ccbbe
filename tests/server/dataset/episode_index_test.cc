#include "daggerfleet/server/dataset/episode_index.h"

#include <utility>
#include <vector>

#include "daggerfleet/core/util/random.h"
#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

TEST(EpisodeIndexTest, StaysInTheOrderOfFirstRowsWhileEpisodesGrowAndAreDiscarded) {
  StoredRun run;
  EpisodeIndex index;
  Random random(2);
  std::vector<std::pair<int64_t, int64_t>> expected;  // Ids and step counts.
  for (int64_t round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    if (expected.size() < 3 || random.Uniform() < 0.4) {
      expected.emplace_back(round * 37 % 61, 1);
      run.AppendRows({{expected.back().first, 0}});
    } else if (const auto episode = expected.begin() + random.UniformInt(std::ssize(expected));
               random.Uniform() < 0.7) {
      run.AppendRows({{episode->first, static_cast<int32_t>(episode->second++)}});
    } else {
      run.DiscardEpisode(episode->first);
      expected.erase(episode);
    }
    if (random.Uniform() < 0.5) continue;
    CHECK_OK(index.CatchUp(run.OpenDataset()));
    std::vector<std::pair<int64_t, int64_t>> actual;
    for (const StoredEpisode& episode : index.episodes()) {
      actual.emplace_back(episode.id, episode.totals.step_count());
      EXPECT_TRUE(index.Contains(episode.id));
    }
    ASSERT_EQ(actual, expected);
  }
}

TEST(EpisodeIndexTest, OmitsEpisodesWithoutVisibleRows) {
  StoredRun run;
  EpisodeIndex index;
  run.AppendRows({{1, 0}, {2, 1}});
  CHECK_OK(index.CatchUp(run.OpenDataset()));
  run.RetractStep(0);
  CHECK_OK(index.CatchUp(run.OpenDataset()));
  EXPECT_FALSE(index.Contains(1));
  EXPECT_EQ(index.episodes().size(), 1);
}

}  // namespace
}  // namespace daggerfleet
