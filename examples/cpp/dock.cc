// Your own environment and expert, in C++: a cart that must stop at the origin.
//
//   daggerfleet-server --data runs &
//   dock 127.0.0.1:7420 dock.onnx

#include <algorithm>
#include <cmath>
#include <iostream>
#include <memory>
#include <vector>

#include "absl/status/status_macros.h"
#include "daggerfleet/worker/sdk.h"

namespace {

namespace df = daggerfleet;

class Cart final : public df::Environment {
 public:
  df::v1::Spaces spaces() const override {
    return df::MakeSpaces(df::Box({2}, -INFINITY, INFINITY), df::Box({1}, -1, 1));
  }

  df::Observation Reset(int64_t seed) override {
    position_ = static_cast<float>(df::Random(seed).Uniform(-2, 2));
    speed_ = 0;
    steps_ = 0;
    return {df::Value{position_, speed_}};
  }

  df::Transition Step(const df::Value& action) override {
    speed_ += 0.1F * action.As<float>()[0];
    position_ += 0.1F * speed_;
    return {{df::Value{position_, speed_}},
            {.reward = -std::abs(position_), .truncated = ++steps_ == 60}};
  }

 private:
  float position_ = 0;
  float speed_ = 0;
  int steps_ = 0;
};

class Brake final : public df::Expert {
 public:
  df::Value Act(const df::Observation& observation) override {
    const auto state = observation[0].As<float>();
    return df::Value{std::clamp(-3 * state[0] - 3 * state[1], -1.0F, 1.0F)};
  }
};

absl::Status TrainPolicy(const char* address, const char* path) {
  std::vector<df::Actor> actors;
  actors.emplace_back(std::make_unique<Cart>(), std::make_unique<Brake>());

  df::v1::Config config;
  config.set_name("dock");
  config.set_labels(2000);
  const df::Client client(address);
  ABSL_ASSIGN_OR_RETURN(const df::v1::Run run,
                        client.CreateRun(config, Cart().spaces(), /*exist_ok=*/true));
  ABSL_RETURN_IF_ERROR(df::Rollout(client, run, actors, {.stop = df::StopOnInterrupt()}).status());

  ABSL_ASSIGN_OR_RETURN(const df::Policy policy, client.GetPolicy(run, "best"));
  ABSL_ASSIGN_OR_RETURN(const df::Decision decision, policy.Act({df::Value{1.0F, 0.0F}}));
  std::cout << "At 1 m it pushes " << decision.action.As<float>()[0] << ", with doubt "
            << decision.doubt << '\n';
  return policy.Save(path);
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = argc == 3 ? TrainPolicy(argv[1], argv[2])
                                        : absl::InvalidArgumentError("usage: dock SERVER FILE");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
