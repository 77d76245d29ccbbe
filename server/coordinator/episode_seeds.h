// Derives the seeds of episodes, and the prefixes of their ids.
//
// Seeds stay below 2^31, which every simulator accepts. core/policy/seeds.h defines the ranges: the
// lowest is left for users' own tests, and training never enters those of evaluation.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_EPISODE_SEEDS_H_
#define DAGGERFLEET_SERVER_COORDINATOR_EPISODE_SEEDS_H_

#include <cstdint>

#include "daggerfleet/core/policy/seeds.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns the first seed for evaluations of `kind`. It is the same for all versions.
inline int64_t ComputeEvaluationSeed(int64_t run_seed, store::Evaluation::Kind kind) {
  // Confirmation is part of model selection, so it must stay outside the range of test seeds.
  const int64_t range_start = kind == store::Evaluation::CONFIRMATION
                                  ? kSelectionSeeds + kSeedRange / 2
                                  : kSelectionSeeds + kind * (kReportSeeds - kSelectionSeeds);
  return range_start + Random(run_seed).UniformInt(kSeedRange);
}

// Returns the first seed of a connection or a training assignment. `key` identifies it in the run.
inline int64_t ComputeTrainingSeed(int64_t run_seed, int64_t key) {
  return kTrainingSeeds + Random(run_seed, key).UniformInt(4 * kSeedRange);
}

// An origin is the prefix that makes episode ids unique in a run: even for an assignment, and odd
// for a stream.
inline int64_t ComputeAssignmentOrigin(int64_t assignment_id) { return 2 * assignment_id; }
inline int64_t ComputeStreamOrigin(int64_t serial) { return 2 * serial - 1; }

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_EPISODE_SEEDS_H_
