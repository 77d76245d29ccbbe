#include "daggerfleet/worker/tasks/common/supervisor.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "daggerfleet/core/policy/gate.h"
#include "daggerfleet/core/util/random.h"

namespace daggerfleet {
namespace {

// Two actions agree if their discrepancy is less than this fraction of the action's range.
constexpr double kAgreementThreshold = 0.05;

class SimulatedSupervisor final : public Expert {
 public:
  SimulatedSupervisor(std::unique_ptr<Expert> expert, v1::Field action_field, double label_noise,
                      SupervisorOptions options)
      : expert_(std::move(expert)),
        action_field_(std::move(action_field)),
        label_noise_(label_noise),
        options_(std::move(options)) {
    for (int64_t i = 0; i < GetElementCount(action_field_); ++i) {
      action_ranges_.push_back(GetUpperBound(action_field_, i) - GetLowerBound(action_field_, i));
    }
  }

  void Reset() override {
    EndTakeover();
    random_ = Random();
  }

  Value Act(const Observation& observation) override { return expert_->Act(observation); }

  // Adds Gaussian noise to a continuous element, and replaces a discrete one with a random class.
  Value Advise(const Observation& observation) override {
    Value expert_action = Act(observation);
    if (label_noise_ == 0) return expert_action;
    // An expert is not given the episode's seed, so seed the noise from the observations. Repeating
    // an episode then repeats its noise.
    for (const char byte : observation[0].bytes()) {
      random_ = Random(random_.Next(), static_cast<uint8_t>(byte));
    }
    std::vector<double> label = AsDoubles(expert_action);
    for (int64_t i = 0; i < std::ssize(label); ++i) {
      const double lower_bound = GetLowerBound(action_field_, i);
      if (action_field_.kind() == v1::Field::BOX) {
        label[i] = std::clamp(label[i] + label_noise_ * action_ranges_[i] * random_.Normal(),
                              lower_bound, GetUpperBound(action_field_, i));
      } else if (random_.Uniform() < label_noise_) {
        const int64_t class_count = static_cast<int64_t>(action_ranges_[i]) + 1;
        label[i] = lower_bound + static_cast<double>(random_.UniformInt(class_count));
      }
    }
    return MakeValue(action_field_, label);
  }

  std::optional<Value> Supervise(const Observation& observation, const Value& proposal) override {
    Value expert_action = Act(observation);
    if (steps_since_trigger_ == 0 && !options_.should_take_over(proposal, expert_action)) {
      return std::nullopt;
    }
    if (++steps_since_trigger_ <= options_.reaction_steps) return std::nullopt;
    const double discrepancy =
        ComputeDiscrepancy(action_field_, expert_action, proposal, action_ranges_);
    consecutive_agreements_ = discrepancy < kAgreementThreshold ? consecutive_agreements_ + 1 : 0;
    if (consecutive_agreements_ >= options_.agreement_steps) EndTakeover();
    return expert_action;
  }

 private:
  void EndTakeover() {
    steps_since_trigger_ = 0;
    consecutive_agreements_ = 0;
  }

  std::unique_ptr<Expert> expert_;
  v1::Field action_field_;
  std::vector<double> action_ranges_;
  double label_noise_;
  SupervisorOptions options_;
  Random random_;
  int steps_since_trigger_ = 0;  // 0 while no takeover is pending or in progress.
  int consecutive_agreements_ = 0;
};

class PrivilegedExpert final : public Expert {
 public:
  explicit PrivilegedExpert(std::function<Value()> compute_action)
      : compute_action_(std::move(compute_action)) {}

  Value Act(const Observation& /*observation*/) override { return compute_action_(); }

 private:
  std::function<Value()> compute_action_;
};

}  // namespace

TakeoverCondition MakeDeviationCondition(double threshold) {
  return [threshold](const Value& proposal, const Value& expert_action) {
    return !std::ranges::equal(AsDoubles(proposal), AsDoubles(expert_action),
                               [&](double a, double b) { return std::abs(a - b) <= threshold; });
  };
}

std::unique_ptr<Expert> MakePrivilegedExpert(std::function<Value()> compute_action) {
  return std::make_unique<PrivilegedExpert>(std::move(compute_action));
}

std::unique_ptr<Expert> MakeSimulatedSupervisor(std::unique_ptr<Expert> expert,
                                                v1::Field action_field,
                                                const v1::Config::Task& task,
                                                SupervisorOptions options) {
  if (task.has_reaction_steps()) options.reaction_steps = task.reaction_steps();
  return std::make_unique<SimulatedSupervisor>(std::move(expert), std::move(action_field),
                                               task.label_noise(), std::move(options));
}

}  // namespace daggerfleet
