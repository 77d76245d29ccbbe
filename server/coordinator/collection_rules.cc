#include "daggerfleet/server/coordinator/collection_rules.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_format.h"

namespace daggerfleet {

namespace {

constexpr int64_t kUnlimited = int64_t{1} << 60;
constexpr int kOfflineLabelsSignificantBits = 4;

}  // namespace

int64_t ComputeRound(const v1::Config& config, int64_t label_count) {
  const int64_t labels_after_first_round = label_count - config.rounds().first_labels();
  return labels_after_first_round < 0 ? 0 : 1 + labels_after_first_round / config.rounds().labels();
}

int64_t ComputeCurrentRound(const v1::Config& config, const store::RunState& state) {
  const int64_t round = ComputeRound(config, state.status().labels());
  return round == 0 ? 0 : std::max<int64_t>(round + state.round_offset(), 1);
}

int64_t ComputeRoundOffset(const v1::Config& config, const v1::RunStatus& status) {
  const int64_t round = ComputeRound(config, status.labels());
  return round == 0 || status.round() == 0 ? 0 : status.round() - round;
}

double ComputeBeta(const v1::Config& config, int64_t round) {
  if (config.method() == v1::Config::BC || round == 0) return 1;
  switch (config.beta().schedule()) {
    case v1::Config::Beta::EXPONENTIAL:
      return std::pow(config.beta().decay(), round);
    case v1::Config::Beta::LINEAR:
      return std::max(0.0, 1 - static_cast<double>(round) / config.beta().rounds());
    default:
      return 0;
  }
}

double ComputeCurrentBeta(const v1::Config& config, const store::RunState& state) {
  const int64_t min_round = state.has_initial_policy() ? 1 : 0;
  return ComputeBeta(config, std::max(state.status().round(), min_round));
}

int64_t ComputeRemainingBudget(const v1::Config& config, const v1::RunStatus& status) {
  const int64_t max_labels = config.has_labels() ? config.labels() : kUnlimited;
  const int64_t max_steps = config.has_steps() ? config.steps() : kUnlimited;
  return std::min(max_labels - std::max(status.labels(), status.expert_calls()),
                  max_steps - status.steps());
}

std::optional<int64_t> ComputeOfflineLabels(const v1::Config& config, const v1::RunStatus& status,
                                            int64_t worker_count) {
  if (config.method() != v1::Config::HG || (!config.has_labels() && !config.has_steps())) {
    return std::nullopt;
  }
  return RoundOfflineLabels(ComputeRemainingBudget(config, status) /
                            std::max<int64_t>(worker_count, 1));
}

int64_t RoundOfflineLabels(int64_t label_count) {
  const int64_t share = std::max<int64_t>(label_count, 0);
  const int dropped_bits =
      std::max(std::bit_width(static_cast<uint64_t>(share)) - kOfflineLabelsSignificantBits, 0);
  return share >> dropped_bits << dropped_bits;
}

int64_t ComputeStalenessLimit(const v1::Config& config, const store::RunState& state) {
  // In behavior cloning the policy never acts, so its age does not affect the data. The limit still
  // applies without a `labels` or `steps` budget, or the learner's backlog would be unbounded.
  if (config.method() == v1::Config::BC && (config.has_labels() || config.has_steps())) {
    return kUnlimited;
  }
  const v1::Config::Rounds& rounds = config.rounds();
  // The second round needs a version that was trained on the first, whatever `rounds.staleness` is.
  const int64_t max_labels =
      state.trained_labels() < rounds.first_labels()
          ? rounds.first_labels()
          : state.trained_labels() + (rounds.staleness() + int64_t{1}) * rounds.labels();
  return max_labels - state.status().labels();
}

std::optional<std::string> CheckBudgets(const v1::Config& config, const v1::RunStatus& status,
                                        double elapsed_seconds) {
  if (config.has_steps() && status.steps() >= config.steps()) {
    return absl::StrFormat("the budget of %d steps is spent", config.steps());
  }
  if (ComputeRemainingBudget(config, status) <= 0) {
    return absl::StrFormat("the budget of %d labels is spent", config.labels());
  }
  if (config.has_seconds() && elapsed_seconds >= config.seconds()) {
    return absl::StrFormat("the budget of %g seconds is spent", config.seconds());
  }
  return std::nullopt;
}

std::optional<std::string> CheckQuietEpisodes(const v1::Config& config,
                                              const store::RunState& state) {
  if (!config.has_quiet_episodes() || state.quiet_episodes() < config.quiet_episodes()) {
    return std::nullopt;
  }
  return absl::StrFormat("the expert was not needed in %d episodes", config.quiet_episodes());
}

}  // namespace daggerfleet
