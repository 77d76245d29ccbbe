// daggerfleet eval

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/policy/score.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"
#include "daggerfleet/worker/cli/output/episode_video.h"
#include "daggerfleet/worker/rollout/episode.h"
#include "daggerfleet/worker/tasks/registry.h"

namespace daggerfleet::cli {
namespace {

// Whether --guard has exactly one value, which is `keyword`.
bool IsFallback(const Flags::Eval& flags, std::string_view keyword) {
  return flags.fallbacks.size() == 1 && flags.fallbacks[0] == keyword;
}

// Whether the expert controls the steps that a policy file does not.
bool UsesExpert(const Flags::Eval& flags) {
  return flags.policy == "expert" || IsFallback(flags, "expert");
}

absl::StatusOr<Policy> LoadMatchingPolicy(const std::string& path, const v1::Spaces& spaces) {
  ABSL_ASSIGN_OR_RETURN(Policy policy, Policy::Load(path));
  ABSL_RETURN_IF_ERROR(CheckSameSpaces(policy.spaces(), spaces, path));
  return policy;
}

// `actor` must outlive the result.
absl::StatusOr<Fallback> CreateFallback(const Flags::Eval& flags, const Actor& actor) {
  if (UsesExpert(flags)) {
    return [&actor](const Observation& observation) { return actor.expert->Act(observation); };
  }
  const v1::Spaces& spaces = actor.environment->spaces();
  if (IsFallback(flags, "stop")) return SafeStop(MakeNeutralValue(spaces.action()));
  std::vector<Policy> policies;
  for (const std::string& path : flags.fallbacks) {
    ABSL_ASSIGN_OR_RETURN(Policy policy, LoadMatchingPolicy(path, spaces));
    policies.push_back(std::move(policy));
  }
  return LeastDoubtful(std::move(policies));
}

// Selects the actions to evaluate: the expert's, a policy's, or those of a policy that hands over
// to a fallback, either by its doubt or at random.
class Controller {
 public:
  // `actor` must outlive the controller.
  static absl::StatusOr<Controller> Create(const Flags::Eval& flags, const Actor& actor) {
    const bool is_expert = flags.policy == "expert";
    if (is_expert && !flags.fallbacks.empty()) {
      return InvalidArgument(
          "--guard: expected an ONNX file as --policy, got `expert`, which reports no doubt");
    }
    Controller controller;
    controller.random_handover_rate_ = flags.random_handover_rate.value_or(0);
    ABSL_ASSIGN_OR_RETURN(controller.fallback_, CreateFallback(flags, actor));
    if (is_expert) return controller;
    ABSL_ASSIGN_OR_RETURN(controller.policy_,
                          LoadMatchingPolicy(flags.policy, actor.environment->spaces()));
    if (!flags.fallbacks.empty() && !flags.random_handover_rate) {
      ABSL_ASSIGN_OR_RETURN(
          controller.guard_,
          Guard::Create(*controller.policy_, controller.fallback_, flags.guard_options));
    }
    return controller;
  }

  void StartEpisode(int64_t seed) {
    random_ = Random(seed, seed);
    previous_action_.reset();
    if (guard_) guard_->Reset();
  }

  absl::StatusOr<GuardDecision> SelectAction(const Observation& observation) {
    if (guard_) return guard_->Act(observation);
    GuardDecision result{.handed_over = !policy_ || random_.Uniform() < random_handover_rate_};
    if (policy_) {
      ABSL_ASSIGN_OR_RETURN(
          Decision decision,
          policy_->Act(observation, previous_action_ ? &*previous_action_ : nullptr));
      result.action = std::move(decision.action);
      result.doubt = decision.doubt;
    }
    if (result.handed_over) {
      ABSL_ASSIGN_OR_RETURN(result.action, fallback_(observation));
    }
    previous_action_ = result.action;
    return result;
  }

  std::optional<double> guard_threshold() const {
    return guard_ ? std::optional(guard_->threshold()) : std::nullopt;
  }

 private:
  std::optional<Policy> policy_;  // Unset if the expert is evaluated.
  Fallback fallback_;
  std::optional<Guard> guard_;  // Set if the handover depends on the doubt.
  double random_handover_rate_ = 0;
  Random random_;
  std::optional<Value> previous_action_;
};

struct EvaluationResult {
  std::vector<v1::EpisodeResult> episodes;
  int64_t step_count = 0;
  int64_t handover_step_count = 0;
};

// Runs the episodes, and saves the first as a video if --video is set.
absl::StatusOr<EvaluationResult> RunEpisodes(const Flags::Eval& flags, int64_t first_seed,
                                             int64_t max_steps, const Actor& actor,
                                             Controller& controller) {
  std::optional<EpisodeVideo> video;
  if (!flags.video_path.empty())
    video.emplace(UsesExpert(flags) ? "EXPERT" : "FALLBACK", controller.guard_threshold());
  EvaluationResult result;
  std::vector<float> doubts;  // Of the current episode.
  const auto select_action = [&](const Observation& observation) -> absl::StatusOr<Value> {
    // The expert is reset after the environment, whose state it may read.
    if (doubts.empty()) actor.expert->Reset();
    ABSL_ASSIGN_OR_RETURN(GuardDecision decision, controller.SelectAction(observation));
    doubts.push_back(decision.doubt);
    if (video) video->AddFrame(actor.environment->Render(), decision.doubt, decision.handed_over);
    ++result.step_count;
    if (decision.handed_over) ++result.handover_step_count;
    return std::move(decision.action);
  };
  for (int i = 0; i < flags.episode_count; ++i) {
    doubts.clear();
    controller.StartEpisode(first_seed + i);
    ABSL_ASSIGN_OR_RETURN(v1::EpisodeResult episode,
                          RunEpisode(*actor.environment, first_seed + i, max_steps, select_action));
    if (video) {
      ABSL_RETURN_IF_ERROR(video->Save(flags.video_path));
      video.reset();
    }
    if (flags.list_episodes) episode.mutable_doubts()->Assign(doubts.begin(), doubts.end());
    result.episodes.push_back(std::move(episode));
  }
  return result;
}

}  // namespace

absl::Status EvaluatePolicy(const Flags& flags) {
  const Flags::Eval& eval = flags.eval;
  ABSL_ASSIGN_OR_RETURN(const v1::Config config, LoadConfig(flags.config_path, flags.settings));
  ABSL_ASSIGN_OR_RETURN(const Actor actor, MakeActor(config.task()));
  ABSL_ASSIGN_OR_RETURN(Controller controller, Controller::Create(eval, actor));
  if (!eval.video_path.empty() && !absl::EndsWithIgnoreCase(eval.video_path, ".gif")) {
    return InvalidArgument("--video: expected a name that ends in .gif, got '%s'", eval.video_path);
  }
  ABSL_ASSIGN_OR_RETURN(
      const EvaluationResult result,
      RunEpisodes(eval, flags.seed.value_or(0), config.max_episode_steps(), actor, controller));

  const v1::Score score = SummarizeEpisodes(result.episodes);
  Json json = ScoreToJson(score);
  TextTable lines = {{absl::StrFormat("Return %s.", FormatScore(score))}};
  if (!eval.fallbacks.empty()) {
    const double handover_rate =
        static_cast<double>(result.handover_step_count) / static_cast<double>(result.step_count);
    json.update({{"handed_over", handover_rate}, {"threshold", controller.guard_threshold()}});
    lines.push_back(
        {absl::StrFormat("The fallback controlled %.1f%% of the steps.", 100 * handover_rate)});
  }
  if (flags.json && eval.list_episodes) {
    for (const v1::EpisodeResult& episode : result.episodes)
      json["each"].push_back(ToJson(episode));
  }
  return PrintResult(flags, json, lines);
}

}  // namespace daggerfleet::cli
