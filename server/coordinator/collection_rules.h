// Pure functions for rounds, β and budgets. Every config here has its defaults resolved.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_COLLECTION_RULES_H_
#define DAGGERFLEET_SERVER_COORDINATOR_COLLECTION_RULES_H_

#include <cstdint>
#include <optional>
#include <string>

#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns the index of the round that follows `label_count` labels in a run without `sync`.
int64_t ComputeRound(const v1::Config& config, int64_t label_count);
// Returns the run's round without `sync`, which includes `state.round_offset`.
int64_t ComputeCurrentRound(const v1::Config& config, const store::RunState& state);
// Returns the `round_offset` with which a new `config` continues from the round in `status`.
int64_t ComputeRoundOffset(const v1::Config& config, const v1::RunStatus& status);
// Returns β, the probability that the expert controls a step of `round`.
double ComputeBeta(const v1::Config& config, int64_t round);
// Returns β for the run's current round. An initial policy replaces the expert in round 0.
double ComputeCurrentBeta(const v1::Config& config, const store::RunState& state);

// Returns how many more calls of a program expert the `labels` and `steps` budgets allow.
int64_t ComputeRemainingBudget(const v1::Config& config, const v1::RunStatus& status);
// Returns each of `worker_count` supervisors' share of the remaining budget, or nullopt unless the
// run is `hg` with a budget. It is rounded down, so that it changes rarely.
std::optional<int64_t> ComputeOfflineLabels(const v1::Config& config, const v1::RunStatus& status,
                                            int64_t worker_count);
// Rounds a share of the budget down as ComputeOfflineLabels() does, to at least 0.
int64_t RoundOfflineLabels(int64_t label_count);
// Returns how many more labels may be collected before the learner must catch up.
int64_t ComputeStalenessLimit(const v1::Config& config, const store::RunState& state);

// These return the reason to end collection, if there is one.
std::optional<std::string> CheckBudgets(const v1::Config& config, const v1::RunStatus& status,
                                        double elapsed_seconds);
std::optional<std::string> CheckQuietEpisodes(const v1::Config& config,
                                              const store::RunState& state);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_COLLECTION_RULES_H_
