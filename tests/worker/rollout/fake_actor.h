// A scriptable environment and expert for the rollout tests.

#ifndef DAGGERFLEET_TESTS_WORKER_ROLLOUT_FAKE_ACTOR_H_
#define DAGGERFLEET_TESTS_WORKER_ROLLOUT_FAKE_ACTOR_H_

#include <functional>
#include <vector>

#include "daggerfleet/worker/actor.h"

namespace daggerfleet {

// The observation is the step index, and every step has a reward of 1.
class FakeEnvironment final : public Environment {
 public:
  v1::Spaces spaces() const override { return MakeSpaces(Box({1}, 0, 1e6), Box({1}, -1, 1)); }

  Observation Reset(int64_t seed) override {
    seeds.push_back(seed);
    step_count_ = 0;
    return {Value{0.F}};
  }

  Transition Step(const Value& action) override {
    actions.push_back(action.As<float>()[0]);
    Outcome outcome{.reward = 1, .terminated = ++step_count_ == episode_length};
    if (on_step) on_step(outcome);
    return {{Value{static_cast<float>(step_count_)}}, outcome};
  }

  std::map<std::string, double> Metrics() const override { return {{"total", 7}, {"mean", 0.5}}; }
  std::vector<std::string> GetStepAveragedMetrics() const override { return {"mean", "missing"}; }

  std::string GetTask() const override { return task; }
  std::vector<std::string> GetTags() const override { return tags; }

  int episode_length = 3;
  std::string task;
  std::vector<std::string> tags;
  // Called on each step, after its action is logged. It may change the outcome, or throw.
  std::function<void(Outcome&)> on_step;
  std::vector<int64_t> seeds;
  std::vector<float> actions;

 private:
  int step_count_ = 0;
};

class ConstantExpert final : public Expert {
 public:
  Value Act(const Observation& /*observation*/) override { return Value{0.5F}; }
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_WORKER_ROLLOUT_FAKE_ACTOR_H_
