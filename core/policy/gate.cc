#include "daggerfleet/core/policy/gate.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "daggerfleet/core/data/space.h"

namespace daggerfleet {
namespace {

// Makes the gate's random stream independent of an environment that uses the same seed.
constexpr int kGateStream = 77;

}  // namespace

double ComputeDiscrepancy(const v1::Field& field, const Value& label, const Value& proposal,
                          std::span<const double> scale) {
  const std::vector<double> label_elements = AsDoubles(label);
  const std::vector<double> proposal_elements = AsDoubles(proposal);
  double sum_of_squares = 0;
  for (int64_t i = 0; i < std::ssize(label_elements); ++i) {
    const double error =
        std::clamp(label_elements[i], GetLowerBound(field, i), GetUpperBound(field, i)) -
        proposal_elements[i];
    const double unit = scale.size() == label_elements.size() ? scale[i] : 1;
    sum_of_squares += field.kind() == v1::Field::BOX ? std::pow(error / unit, 2) : error != 0;
  }
  return std::sqrt(sum_of_squares / static_cast<double>(label_elements.size()));
}

ExpertGate::ExpertGate(int64_t seed) : random_(seed, kGateStream) {}

bool ExpertGate::ShouldQueryExpert(const v1::Gate& gate, const Decision* decision) {
  const double draw = random_.Uniform();
  threshold_scale_ = expert_in_control_ ? gate.release() : 1;
  ++steps_since_query_;
  expert_in_control_ =
      decision == nullptr || draw < gate.beta() ||
      (gate.has_take_doubt() && decision->doubt >= threshold_scale_ * gate.take_doubt());
  const bool should_query = expert_in_control_ || draw < gate.ask_chance() ||
                            (gate.has_ask_doubt() && decision->doubt >= gate.ask_doubt() &&
                             steps_since_query_ >= gate.spacing());
  if (should_query) steps_since_query_ = 0;
  return should_query;
}

void ExpertGate::UpdateControl(const v1::Gate& gate, const v1::Field& field, const Value& label,
                               const Value& proposal) {
  expert_in_control_ = expert_in_control_ || gate.supervised() ||
                       (gate.has_take_discrepancy() &&
                        ComputeDiscrepancy(field, label, proposal, gate.action_scale()) >=
                            threshold_scale_ * gate.take_discrepancy());
}

}  // namespace daggerfleet
