#include "daggerfleet/server/learner/model/heads/dronet_head.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/server/learner/model/heads/output_graph.h"
#include "daggerfleet/server/onnx/export.h"

namespace daggerfleet {
namespace {

// The paper's schedule assumes this many epochs. It is compressed to fit a shorter run.
constexpr double kScheduledEpochs = 50;
// The collision loss is phased in from this epoch.
constexpr double kCollisionStartEpoch = 10;
// Hard example mining starts at this epoch, and approaches these row counts.
constexpr double kMiningStartEpoch = 30;
constexpr double kMinSteeringRows = 10;
constexpr double kMinCollisionRows = 5;

// The low-pass filter's weight of the previous action, for the steering and for the speed.
constexpr std::array kPreviousActionWeights = {0.5, 0.3};

// Is 0 until `start_epoch`, then approaches 1 with `start_epoch` as its time constant.
double ComputeRamp(double epoch, double start_epoch) {
  return std::max(0.0, 1 - std::exp(-(epoch - start_epoch) / start_epoch));
}

}  // namespace

DronetHead::Schedule DronetHead::ComputeSchedule(const TrainingProgress& progress,
                                                 int64_t row_count) {
  const double epoch_scale = std::max(1.0, kScheduledEpochs / progress.planned_epochs);
  const double epoch =
      epoch_scale * progress.step_count * progress.batch_size / progress.label_count;
  const auto count_mined_rows = [&, rows = static_cast<double>(row_count)](double min_rows) {
    return std::llround(
        std::lerp(rows, std::min(min_rows, rows), ComputeRamp(epoch, kMiningStartEpoch)));
  };
  return {.collision_weight = ComputeRamp(epoch, kCollisionStartEpoch),
          .steering_row_count = count_mined_rows(kMinSteeringRows),
          .collision_row_count = count_mined_rows(kMinCollisionRows)};
}

void DronetHead::AddOutputs(const HeadGraph& context, const TensorName& member_outputs) const {
  GraphBuilder& graph = context.graph;
  TensorName controls = member_outputs;
  if (has_speed()) {
    const TensorName is_steering = graph.AddConstant("bool", std::string_view("\1\0", 2), {2});
    const TensorName speed = graph.AddOp("Sigmoid", {graph.AddOp("Neg", {member_outputs})});
    controls = graph.AddOp("Where", {is_steering, member_outputs, speed});
  }
  const TensorName mean = AddEnsembleMean(graph, controls);
  const TensorName filtered = AddLowPassFilter(graph, AddDenormalization(context, action(), mean));
  AddBoundedActionOutput(graph, action(), filtered, GetComputeDtype(action()));
  AddDoubtOutput(context, action(), controls, mean);
  if (has_speed()) {
    const TensorName one = graph.AddScalar(1.F);
    const TensorName speed = graph.AddOp("Gather", {mean, graph.AddScalar(kSpeed)}, {{"axis", 1}});
    AddFloatOutput(graph, kCollisionOutput, {}, graph.AddOp("Sub", {one, speed}));
  }
}

// The previous action is the one that was executed, so no filter state survives a takeover. If it
// is omitted or NaN, `values` pass through unchanged.
TensorName DronetHead::AddLowPassFilter(GraphBuilder& graph, const TensorName& values) const {
  const std::string_view dtype = GetComputeDtype(action());
  const TensorName fallback = graph.AddCastIfNeeded(values, dtype, "float32");
  TensorName previous = graph.AddOptionalInput(
      kPreviousActionInput, Box(TensorShape{target_count()}, -INFINITY, INFINITY), fallback);
  previous = graph.AddOp("Where", {graph.AddOp("IsNaN", {previous}), fallback, previous});
  previous = graph.AddCastIfNeeded(previous, "float32", dtype);
  const TensorName difference = graph.AddOp("Sub", {previous, values});
  const TensorName weights = graph.AddFloatVector(
      dtype, target_count(), [](int element) { return kPreviousActionWeights.at(element); });
  return graph.AddOp("Add", {values, graph.AddOp("Mul", {difference, weights})});
}

MetricSpec DronetHead::GetMetricSpec(int64_t element) const {
  if (element != kSpeed) return SteeringHead::GetMetricSpec(element);
  return {.name = "collision",
          .classify = [to_unit_interval = MakeUnitIntervalMap(element)](
                          double speed) { return to_unit_interval(speed) < 0.5 ? 1 : 0; },
          .is_binary = true};
}

}  // namespace daggerfleet
