// The C++ worker of the conformance suite. worker.py is the equivalent Python program, and
// documents the task and the options. Usage: conformance-worker OPTIONS_JSON

#include <array>
#include <atomic>
#include <cmath>
#include <csignal>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/json.h"
#include "daggerfleet/worker/sdk.h"

namespace {

std::atomic<bool> is_clock_ahead = false;

}  // namespace

// Replaces the wall clock of the SDK, which is linked statically, but not that of shared libraries.
[[gnu::visibility("hidden")]] absl::Time absl::Now() {
  return FromUnixNanos(GetCurrentTimeNanos()) + (is_clock_ahead ? Hours(24) : ZeroDuration());
}

namespace daggerfleet {
namespace {

constexpr std::array<int64_t, 3> kCameraShape = {192, 240, 3};

Value RenderFrame(int64_t seed, int64_t step) {
  std::vector<uint8_t> pixels(kCameraShape[0] * kCameraShape[1] * kCameraShape[2]);
  for (int64_t i = 0; i < std::ssize(pixels); ++i) {
    pixels[i] = static_cast<uint8_t>(((i * i / 7) + (31 * seed) + step) % 251);
  }
  return Value(pixels);
}

// State that all the worker's environments and experts share.
struct TestContext {
  Json options;
  std::ofstream ledger;  // One line for each label: the seed, the step and the time.
  int expert_call_count = 0;

  bool ShouldInjectFault(std::string_view fault) const {
    return options.value("fault", "") == fault && expert_call_count == options.value("at", 0);
  }
};

// An observation is (seed, step, the first element of the previous action).
class CountingEnvironment final : public Environment {
 public:
  explicit CountingEnvironment(TestContext& context) : context_(context) {}

  v1::Spaces spaces() const override {
    const int64_t size = context_.options.value("fault", "") == "spaces" ? 4 : 3;
    v1::Spaces spaces = MakeSpaces(Box({size}, -INFINITY, INFINITY, "float64"), Box({2}, -1, 1));
    if (context_.options.value("camera", false)) {
      spaces.mutable_observation(0)->set_key("counters");
      *spaces.add_observation() =
          Box(std::vector<int64_t>(std::from_range, kCameraShape), 0, 255, "uint8");
      spaces.mutable_observation(1)->set_key("frame");
    }
    return spaces;
  }

  Observation Reset(int64_t seed) override {
    seed_ = seed;
    step_ = 0;
    return MakeObservation(0);
  }

  Transition Step(const Value& action) override {
    if (context_.ShouldInjectFault("environment")) throw std::runtime_error("the motor burnt out");
    const bool is_last_step = ++step_ == 7 + seed_ % 5;
    return {
        MakeObservation(context_.ShouldInjectFault("observation") ? NAN : action.As<float>()[0]),
        {.reward = static_cast<double>(step_),
         .terminated = is_last_step && seed_ % 2 == 0,
         .truncated = is_last_step && seed_ % 2 == 1,
         .failed = step_ == 3 && seed_ % 3 == 0}};
  }

 private:
  Observation MakeObservation(double previous_action) const {
    Observation observation = {
        Value{static_cast<double>(seed_), static_cast<double>(step_), previous_action}};
    if (context_.options.value("camera", false)) observation.push_back(RenderFrame(seed_, step_));
    return observation;
  }

  TestContext& context_;
  int64_t seed_ = 0;
  int64_t step_ = 0;
};

// Its label encodes the number of calls in this episode, which shows that it sees every step once.
class CountingExpert final : public Expert {
 public:
  explicit CountingExpert(TestContext& context) : context_(context) {}

  void Reset() override { step_count_ = 0; }

  void Observe(const Observation& /*observation*/) override { ++step_count_; }

  std::optional<Value> Supervise(const Observation& observation,
                                 const Value& /*proposal*/) override {
    if (step_count_ == 2 || (step_count_ >= 4 && step_count_ <= 6)) return Act(observation);
    ++step_count_;
    return std::nullopt;
  }

  Value Act(const Observation& observation) override {
    ++context_.expert_call_count;
    if (context_.ShouldInjectFault("expert")) throw std::runtime_error("the planner gave up");
    if (context_.ShouldInjectFault("nan")) return Value{0.F, NAN};
    if (context_.ShouldInjectFault("shape")) return Value{0.F, 0.F, 0.F};
    absl::SleepFor(absl::Seconds(context_.options.value("delay", 0.0)));
    const auto features = observation[0].As<double>();
    context_.ledger << std::llround(features[0]) << ' ' << features[1] << ' '
                    << absl::GetCurrentTimeNanos() / 1'000'000 << '\n'
                    << std::flush;
    return Value{static_cast<float>(step_count_++) / 16, -0.5F};
  }

 private:
  TestContext& context_;
  int step_count_ = 0;
};

absl::Status RunWorker(const Json& options) {
  TestContext context{options, std::ofstream(options.value("ledger", ""))};
  RolloutOptions rollout_options{.follow = options.value("follow", "latest"),
                                 .stop = StopOnInterrupt()};
  if (options.contains("evaluates")) rollout_options.evaluates = options.value("evaluates", true);
  rollout_options.outbox_bytes = options.value("outbox_bytes", rollout_options.outbox_bytes);
  std::vector<Actor> actors(options.value("envs", 1));
  for (Actor& actor : actors) {
    actor = {std::make_unique<CountingEnvironment>(context),
             std::make_unique<CountingExpert>(context)};
  }
  const Client client(options.value("server", ""));
  ABSL_ASSIGN_OR_RETURN(const v1::Run run, client.GetRun(options.value("run", "")));
  return Rollout(client, run, actors, rollout_options).status();
}

}  // namespace
}  // namespace daggerfleet

int main(int /*argc*/, char** argv) {
  (void)std::signal(SIGUSR1, [](int /*signal*/) { is_clock_ahead = !is_clock_ahead; });
  const absl::Status status = daggerfleet::RunWorker(daggerfleet::Json::parse(argv[1]));
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}
