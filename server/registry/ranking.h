// Statistical tests of episode results, which decide the alias `best` and the run's targets.

#ifndef DAGGERFLEET_SERVER_REGISTRY_RANKING_H_
#define DAGGERFLEET_SERVER_REGISTRY_RANKING_H_

#include <cstdint>
#include <span>

#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

struct Ranking {
  bool candidate_wins = false;
  // The paired difference is significant at the 5% level.
  bool is_significant = false;
  bool is_decided_by_success = false;
};

// Compares two versions. Element i of both spans is the return on the same seed, and they must have
// the same, nonzero size. Unless the difference is significant, the higher mean wins after each
// version's highest return is dropped, so that one outlier does not decide. The candidate was
// trained on more labels, so it wins an exact tie. There is no tolerance, because a sequence of
// slightly worse versions could each use it.
Ranking CompareReturns(std::span<const double> candidate_returns,
                       std::span<const double> incumbent_returns);

// Compares two versions by their successes, and by CompareReturns() if they have equally many.
// Element i of both spans is the result on the same seed, and they must have the same, nonzero
// size. Pairs of different tasks are left out, unless there are no others.
Ranking CompareEpisodes(std::span<const v1::EpisodeResult> candidate,
                        std::span<const v1::EpisodeResult> incumbent);

// Whether the mean of `returns` is above `target_return`, or within one standard error of it.
bool MayReachTargetReturn(std::span<const double> returns, double target_return);

struct TargetDecision {
  bool is_confirmed = false;
  // The number of further episodes that the test needs. 0 if the decision is final.
  int missing_episode_count = 0;
  bool is_about_success = false;
};

// A sequential test of whether a version's expected return reaches `target_return`, after 10, 30,
// 60 and 120 episodes. `returns` must come from episodes that nothing else has used. A run repeats
// the test for many versions, so it never confirms on fewer than 30.
TargetDecision TestTargetReturn(std::span<const double> returns, double target_return);

// A sequential test of whether a version's success rate reaches `target_success`, which may be
// repeated after any number of episodes that nothing else has used. It confirms once the measured
// rate reaches the target, and a rate 0.05 below the target is ruled out. The evidence that it
// needs grows with `earlier_episode_count`, the episodes that the run's earlier tests used, so that
// the chance of a false confirmation is about 5% over all versions of a run.
TargetDecision TestTargetSuccess(int success_count, int episode_count, double target_success,
                                 int64_t earlier_episode_count);

// Whether the selection results of a candidate justify a test of the config's targets. `incumbent`
// has the incumbent's results from the same first seed, and may be empty.
bool MayReachTargets(const v1::Config& config, std::span<const v1::EpisodeResult> candidate,
                     std::span<const v1::EpisodeResult> incumbent);

// Tests each target that `config` has on the confirmation episodes of `comparison`. One confirmed
// target is enough.
TargetDecision TestTargets(const v1::Config& config, const store::Comparison& comparison,
                           int64_t earlier_episode_count);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_REGISTRY_RANKING_H_
