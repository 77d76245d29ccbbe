#include "daggerfleet/worker/tasks/tightrope/tightrope.h"

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/worker/tasks/common/supervisor.h"

namespace daggerfleet {
namespace {

constexpr int kDefaultHorizon = 40;
constexpr double kDefaultSlipProbability = 0.002;
// The actions 0 and 1 lean against the sway direction with the same number.
constexpr int64_t kClimbAction = 2;

// An observation is (the apparent sway direction, whether the walker has fallen).
class TightropeEnvironment final : public Environment {
 public:
  explicit TightropeEnvironment(const v1::Config::Task& task)
      : horizon_(task.has_horizon() ? task.horizon() : kDefaultHorizon),
        slip_probability_(task.has_slip() ? task.slip() : kDefaultSlipProbability) {}

  v1::Spaces spaces() const override { return MakeSpaces(Box({2}, 0, 1), Discrete(3)); }

  Observation Reset(int64_t seed) override {
    random_ = Random(seed);
    step_count_ = 0;
    has_fallen_ = false;
    return SampleSwayAndObserve();
  }

  Transition Step(const Value& action) override {
    has_fallen_ = action != ComputeExpertAction();
    ++step_count_;
    return {SampleSwayAndObserve(),
            {.reward = has_fallen_ ? -1.0 : 0.0,
             .truncated = step_count_ == horizon_,
             .failed = has_fallen_}};
  }

  Image Render() const override {
    Image image(300, 120, {235, 240, 250});
    image.FillRectangle(0, 70, 300, 72, {110, 80, 50});
    image.FillRotatedRectangle(15 + 270.0 * step_count_ / horizon_, has_fallen_ ? 92 : 50, 40, 6,
                               sway_direction_ == 0 ? 1.4 : 1.74,
                               has_fallen_ ? Color{210, 30, 30} : Color{40, 90, 200});
    return image;
  }

  Value ComputeExpertAction() const { return Value{has_fallen_ ? kClimbAction : sway_direction_}; }

 private:
  Observation SampleSwayAndObserve() {
    sway_direction_ = random_.UniformInt(2);
    const int64_t observed_direction =
        random_.Uniform() < slip_probability_ ? 1 - sway_direction_ : sway_direction_;
    return {Value{static_cast<float>(observed_direction), has_fallen_ ? 1.F : 0.F}};
  }

  int horizon_;
  double slip_probability_;
  Random random_;
  int step_count_ = 0;
  int64_t sway_direction_ = 0;
  bool has_fallen_ = false;
};

bool FailsToClimb(const Value& proposal, const Value& expert_action) {
  return expert_action == Value{kClimbAction} && proposal != expert_action;
}

}  // namespace

absl::StatusOr<Actor> MakeTightropeActor(const v1::Config::Task& task) {
  auto tightrope = std::make_unique<TightropeEnvironment>(task);
  auto expert = MakeSimulatedSupervisor(
      MakePrivilegedExpert([&tightrope = *tightrope] { return tightrope.ComputeExpertAction(); }),
      tightrope->spaces().action(), task,
      {.should_take_over = FailsToClimb, .reaction_steps = 0, .agreement_steps = 1});
  return Actor{std::move(tightrope), std::move(expert)};
}

}  // namespace daggerfleet
