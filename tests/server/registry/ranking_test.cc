#include "daggerfleet/server/registry/ranking.h"

#include <algorithm>
#include <iterator>
#include <random>
#include <string_view>
#include <vector>

#include "gtest/gtest.h"

namespace daggerfleet {
namespace {

TEST(RankingTest, ComparesPairedReturns) {
  const struct {
    std::string_view name;
    std::vector<double> candidate_returns;
    std::vector<double> incumbent_returns;
    bool expected_win;
    bool expected_significance;
  } cases[] = {
      {"outlier in the candidate", {1, 1, 1, 1, 900}, {9, 9, 9, 9, 9}, false, false},
      {"outlier in the incumbent", {9, 9, 9, 9, 9}, {1, 1, 1, 1, 900}, true, false},
      {"the candidate wins a tie", {8, 10, 9, 11, 9}, {9, 10, 8, 11, 9}, true, false},
      {"slightly worse", {8, 10, 9, 11, 7}, {9, 10, 8, 11, 9}, false, false},
      {"the only success is lost", {0, 0, 0, 0, 0}, {0, 1, 0, 0, 0}, false, false},
      {"worse on every seed", {99, 199, 299, 399}, {100, 200, 300, 400}, false, true},
      {"better on every seed", {101, 201, 301, 401}, {100, 200, 300, 400}, true, true},
  };
  for (const auto& [name, candidate, incumbent, expected_win, expected_significance] : cases) {
    const Ranking ranking = CompareReturns(candidate, incumbent);
    EXPECT_EQ(ranking.candidate_wins, expected_win) << name;
    EXPECT_EQ(ranking.is_significant, expected_significance) << name;
  }
}

// Returns how many of `test_count` tests confirm a success rate of 0.9.
int CountConfirmations(double success_rate, int test_count) {
  std::mt19937 generator(0);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::bernoulli_distribution succeeds(success_rate);
  int confirmation_count = 0;
  for (int i = 0; i < test_count; ++i) {
    std::vector<double> returns;
    TargetDecision decision = TestTargetReturn(returns, 0.9);
    for (; decision.missing_episode_count > 0; decision = TestTargetReturn(returns, 0.9)) {
      std::generate_n(std::back_inserter(returns), decision.missing_episode_count,
                      [&] { return succeeds(generator) ? 1 : 0; });
    }
    confirmation_count += decision.is_confirmed ? 1 : 0;
  }
  return confirmation_count;
}

TEST(RankingTest, ConfirmsOnlyVersionsThatReachTheTarget) {
  EXPECT_LE(CountConfirmations(0.7, 10'000), 2);
  EXPECT_LE(CountConfirmations(0.85, 1000), 25);
  EXPECT_GE(CountConfirmations(0.95, 1000), 750);
  EXPECT_EQ(CountConfirmations(1, 10), 10);
}

// Each character of `outcomes` is an episode: '1' for a success.
std::vector<v1::EpisodeResult> MakeResults(std::string_view outcomes, double total_reward) {
  std::vector<v1::EpisodeResult> results(outcomes.size());
  for (size_t i = 0; i < outcomes.size(); ++i) {
    results[i].set_success(outcomes[i] == '1');
    results[i].set_total_reward(total_reward);
  }
  return results;
}

TEST(RankingTest, ComparesSuccessBeforeReturn) {
  const struct {
    std::string_view name;
    std::string_view candidate;  // Its returns are always lower.
    std::string_view incumbent;
    bool expected_win;
    bool expected_significance;
  } cases[] = {
      {"one more success", "11100", "11000", true, false},
      {"5 wins have p = 1/16", "11111", "00000", true, false},
      {"6 wins have p = 1/32", "1111111", "0000001", true, true},
      {"1 win and 9 losses", "1000000000", "0111111111", false, true},
      {"no successes", "00000", "00000", false, true},
      {"equal on few episodes", "11111", "11111", false, false},
      {"equal on many episodes", "11111111111111111110", "01111111111111111111", false, true},
  };
  for (const auto& [name, candidate, incumbent, expected_win, expected_significance] : cases) {
    const Ranking ranking = CompareEpisodes(MakeResults(candidate, 0), MakeResults(incumbent, 9));
    EXPECT_EQ(ranking.candidate_wins, expected_win) << name;
    EXPECT_EQ(ranking.is_significant, expected_significance) << name;
  }
}

TEST(RankingTest, IgnoresPairsOfDifferentTasks) {
  std::vector<v1::EpisodeResult> candidate = MakeResults("110", 0);
  candidate[0].set_task("easy");
  candidate[1].set_task("easy");
  EXPECT_FALSE(CompareEpisodes(candidate, MakeResults("001", 0)).candidate_wins);
}

struct SimulatedRun {
  double confirmed_rate = -1;  // The true success rate of the confirmed version, if there is one.
  int version_count = 0;
  int64_t episode_count = 0;
};

// Tests versions with the true `success_rates` in turn, until one is confirmed.
SimulatedRun SimulateRun(std::span<const double> success_rates, double target, int seed) {
  std::mt19937 generator(seed);
  SimulatedRun run;
  for (const double rate : success_rates) {
    std::bernoulli_distribution succeeds(rate);
    int success_count = 0;
    int episode_count = 0;
    TargetDecision decision;
    do {
      for (int i = 0; i < decision.missing_episode_count; ++i)
        success_count += succeeds(generator) ? 1 : 0;
      episode_count += decision.missing_episode_count;
      decision = TestTargetSuccess(success_count, episode_count, target, run.episode_count);
    } while (decision.missing_episode_count > 0);
    run.episode_count += episode_count;
    ++run.version_count;
    if (decision.is_confirmed) {
      run.confirmed_rate = rate;
      break;
    }
  }
  return run;
}

TEST(RankingTest, ManyVersionsJustBelowTheToleranceAreRarelyConfirmed) {
  for (const double target : {0.5, 0.9, 1.0}) {
    const std::vector<double> rates(100, target - 0.051);
    int confirmation_count = 0;
    for (int seed = 0; seed < 200; ++seed) {
      confirmation_count += SimulateRun(rates, target, seed).confirmed_rate > 0 ? 1 : 0;
    }
    EXPECT_LE(confirmation_count, 10) << target;
  }
}

TEST(RankingTest, SlowlyImprovingRunStopsAtATrueRateWithinTheTolerance) {
  std::vector<double> rates(200);
  for (int i = 0; i < 200; ++i) rates[i] = 0.6 + 0.002 * i;
  int correct_count = 0;
  for (int seed = 0; seed < 200; ++seed) {
    correct_count += SimulateRun(rates, 0.9, seed).confirmed_rate >= 0.85 ? 1 : 0;
  }
  EXPECT_GE(correct_count, 196);
}

TEST(RankingTest, GoodVersionsAreConfirmedPromptly) {
  const struct {
    double rate;
    double target;
    double max_mean_versions;
    double max_mean_episodes;
  } cases[] = {{1, 0.9, 1, 50}, {0.95, 0.9, 1.3, 130}, {1, 1, 1, 100}, {0.7, 0.5, 1.1, 80}};
  for (const auto& [rate, target, max_mean_versions, max_mean_episodes] : cases) {
    double version_count = 0;
    double episode_count = 0;
    for (int seed = 0; seed < 200; ++seed) {
      const SimulatedRun run = SimulateRun(std::vector(20, rate), target, seed);
      version_count += run.version_count;
      episode_count += static_cast<double>(run.episode_count);
    }
    EXPECT_LE(version_count / 200, max_mean_versions) << rate;
    EXPECT_LE(episode_count / 200, max_mean_episodes) << rate;
  }
}

TEST(RankingTest, OneOutlierDoesNotReachTheTargetReturn) {
  std::vector<double> returns(120, 0);
  returns[0] = 12'000;
  EXPECT_FALSE(TestTargetReturn(returns, 90).is_confirmed);
}

}  // namespace
}  // namespace daggerfleet
