#include "daggerfleet/worker/tasks/platformer/planner.h"

#include <array>
#include <limits>
#include <tuple>

#include "absl/container/flat_hash_map.h"

namespace daggerfleet::platformer {
namespace {

constexpr int kSearchDepth = 20;
constexpr int kSafetyMargin = 2;
// The score of a state from which every plan touches a hazard.
constexpr int kInfeasibleScore = std::numeric_limits<int>::min() / 2;

// On a tie, the earlier action is chosen.
constexpr auto kCandidateActions = std::to_array<Buttons>({
    {.right = true, .speed = true},
    {.right = true, .jump = true, .speed = true},
    {.right = true},
    {},
    {.jump = true},
    {.left = true, .speed = true},
});

struct Plan {
  int score = kInfeasibleScore;  // The sum of the player's x over the plan's steps.
  Buttons first_action = kCandidateActions[0];
};

// A memoized branch-and-bound search. Use one instance for one initial state.
class Planner {
 public:
  Planner(const Level& level, int hazard_margin) : level_(level), hazard_margin_(hazard_margin) {}

  Plan FindBestPlan(const Player& player, int depth) {
    if (depth == 0) return {.score = 0};
    const StateKey key(depth, player.x, player.y, player.velocity_y, player.is_jump_held);
    if (const auto cached = cache_.find(key); cached != cache_.end()) return cached->second;
    Plan best;
    for (const Buttons& action : kCandidateActions) {
      if (action.jump && (player.is_jump_held || !level_.IsOnGround(player))) continue;
      const Player next = level_.Step(player, action);
      // The score of running at the top speed, 2 units per step, from `next` on.
      const int upper_bound = depth * next.x + depth * (depth - 1);
      if (upper_bound <= best.score || level_.TouchesHazard(next, hazard_margin_)) continue;
      const int remaining_score = FindBestPlan(next, depth - 1).score;
      if (remaining_score != kInfeasibleScore && next.x + remaining_score > best.score) {
        best = {next.x + remaining_score, action};
      }
    }
    return cache_[key] = best;
  }

 private:
  using StateKey = std::tuple<int, int, int, int, bool>;

  const Level& level_;
  int hazard_margin_;
  absl::flat_hash_map<StateKey, Plan> cache_;
};

}  // namespace

Buttons PlanAction(const Level& level, const Player& player) {
  const Plan safe_plan = Planner(level, kSafetyMargin).FindBestPlan(player, kSearchDepth);
  if (safe_plan.score != kInfeasibleScore) return safe_plan.first_action;
  return Planner(level, /*hazard_margin=*/0).FindBestPlan(player, kSearchDepth).first_action;
}

}  // namespace daggerfleet::platformer
