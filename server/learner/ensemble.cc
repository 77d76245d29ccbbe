#include "daggerfleet/server/learner/ensemble.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "daggerfleet/core/util/resources.h"
#include "daggerfleet/server/learner/divergence.h"
#include "daggerfleet/server/learner/model/head_metrics.h"
#include "daggerfleet/server/learner/model/policy_graph.h"
#include "daggerfleet/server/learner/model/torch_runtime.h"
#include "daggerfleet/server/learner/rescaling.h"
#include "daggerfleet/server/registry/loss.h"

namespace daggerfleet {
namespace {

// The nice value of training threads while human operators may be connected.
constexpr int kBackgroundNiceValue = 10;
// People do not wait for training, so a slow model would otherwise fall further behind with each
// fit, and publish nothing for minutes.
constexpr absl::Duration kMaxIdleFitDuration = absl::Seconds(20);
// Steps of dense and linear models are so short that switching members after each would dominate.
constexpr int64_t kDenseStepsPerSlice = 16;
// The largest factor by which changes of scaling may multiply a weight, in one fit and on average
// over all fits. A nearly constant input has a huge gain and weights that fit its noise. Preserving
// them once the input really varies saturates hidden units, which never recover.
constexpr double kMaxWeightGrowth = 4;
// Beyond this drift of the scaling, new weights reach a lower error than rescaled ones. Training a
// convolutional model again is so slow that it is worthwhile only beyond kMaxWeightGrowth.
constexpr double kMaxDenseDrift = 1.5;
// A final fit that follows at most kMaxShortTrainingSteps, about a second's work, has a lower
// limit.
constexpr double kMaxShortTrainingDrift = 1.1;
constexpr int64_t kMaxShortTrainingSteps = 5000;
// Before the final fit, training restarts only once the labels have grown by more than this factor
// since it last started, so that its total cost stays linear in their number.
constexpr int64_t kMinLabelGrowthPerRestart = 2;

double GetMaxDrift(const ModelSpec& model, int64_t step_count, bool is_final_fit) {
  if (model.is_convolutional()) return kMaxWeightGrowth;
  return is_final_fit && step_count <= kMaxShortTrainingSteps ? kMaxShortTrainingDrift
                                                              : kMaxDenseDrift;
}

bool IsTaughtInRealTime(const v1::Config& config) {
  return config.method() == v1::Config::HG && !config.sync();
}

}  // namespace

Ensemble::Ensemble(store::RunDefinition run, MemoryBudget* budget)
    : run_(std::move(run)),
      core_count_(run_.config().learner().has_threads() ? run_.config().learner().threads()
                                                        : GetAvailableCores()),
      network_(MakeModelSpec(run_.config().model(), run_.spaces()).value(), run_.config().seed(),
               run_.config().device()),
      sampler_(run_, model().encoding, ChooseSamplingOptions(model()), budget),
      trainer_(CreateTrainer({run_.config(), sampler_, network_})) {}

void Ensemble::ClearRows() {
  sampler_.ClearRows();
  trainer_ = CreateTrainer({run_.config(), sampler_, network_});
}

absl::Status Ensemble::Fit(const FitOptions& options, const std::stop_token& stop) {
  ConfigureTrainingThread();
  if (options.is_final_fit) sampler_.ReleaseHeldOutRows();
  const int64_t previous_step_count = step_count_;
  UpdateScaling(options.is_final_fit);
  // After a restart, the learning rate must not start to decay before the lost steps are repeated.
  if (options.is_final_fit && step_count_ < previous_step_count) {
    ABSL_RETURN_IF_ERROR(Train({}, previous_step_count, stop));
  }
  return Train(options, previous_step_count, stop);
}

absl::Status Ensemble::Train(const FitOptions& options, int64_t min_total_steps,
                             const std::stop_token& stop) {
  TrainingPlan plan =
      MakeTrainingPlan(run_.config().learner(),
                       {.label_count = label_count(),
                        // Discards and retractions can remove labels that were already trained on.
                        .trained_label_count = std::min(trained_label_count_, label_count()),
                        .completed_step_count = step_count_,
                        .requested_sample_count = options.sample_count,
                        .is_final_fit = options.is_final_fit,
                        .is_convolutional = model().is_convolutional(),
                        .has_initial_weights = initial_weights_.has_value()});
  plan.step_count =
      trainer_->GetStepCount(std::max(plan.step_count, min_total_steps - step_count_));
  std::optional<Rehearsal> rehearsal;
  if (plan.rehearsal_weight > 0) plan.rehearsal = &rehearsal.emplace(CreateRehearsal(plan));
  const bool has_time_limit =
      IsTaughtInRealTime(run_.config()) && options.sample_count > 0 && !options.is_final_fit;
  const int64_t step_count =
      RunSteps(plan, has_time_limit ? kMaxIdleFitDuration : absl::InfiniteDuration(), stop);
  if (stop.stop_requested()) return absl::CancelledError();
  step_count_ += step_count;
  // After a fit that ended early, later fits still owe samples to the remaining labels.
  trained_label_count_ += (label_count() - trained_label_count_) * step_count / plan.step_count;
  return CheckWeightsForDivergence(network_);
}

void Ensemble::UpdateScaling(bool is_final_fit) {
  const store::Scaling previous = std::exchange(
      scaling_,
      sampler_.UpdateScaling(initial_weights_ ? &initial_weights_->normalization : nullptr));
  // A linear model has a convex loss, so it recovers from any weights. Initial weights were not
  // fitted to the noise of the first labels, and a restart would lose them.
  const double drift = step_count_ == 0 || model().is_linear() || initial_weights_
                           ? 1
                           : ComputeScalingDrift(initial_scaling_, scaling_);
  if (drift > GetMaxDrift(model(), step_count_, is_final_fit) &&
      (is_final_fit || label_count() > kMinLabelGrowthPerRestart * initial_label_count_)) {
    network_.Reset(run_.config().seed());
    step_count_ = 0;
    trained_label_count_ = 0;
  }
  if (step_count_ == 0) {
    if (initial_weights_) LoadInitialWeights(network_);
    initial_scaling_ = scaling_;
    initial_label_count_ = label_count();
    return;
  }
  FillConstantInputGains(scaling_, initial_scaling_);
  const double max_growth = drift > kMaxWeightGrowth ? 1 : kMaxWeightGrowth;
  network_.Rescale(MakeInputMap(previous, scaling_, max_growth),
                   MakeOutputMap(previous, scaling_, max_growth));
}

void Ensemble::LoadInitialWeights(Network& network) const {
  const InitialWeights& weights = initial_weights_.value();
  const store::Scaling& scaling = weights.normalization.scaling;
  network.SetParameters(weights.parameters);
  network.Rescale(MakeInputMap(scaling, scaling_, kMaxWeightGrowth),
                  MakeOutputMap(scaling, scaling_, kMaxWeightGrowth));
}

Rehearsal Ensemble::CreateRehearsal(const TrainingPlan& plan) const {
  const v1::Config& config = run_.config();
  Network initial_network(model(), config.seed(), config.device());
  LoadInitialWeights(initial_network);
  return {run_.spaces(),
          sampler_,
          initial_network,
          initial_weights_.value().normalization.scaling,
          {.seed = config.seed(),
           .first_step = plan.completed_step_count,
           .step_count = plan.step_count,
           .batch_size = config.learner().batch_size(),
           .weight = plan.rehearsal_weight}};
}

int64_t Ensemble::RunSteps(const TrainingPlan& plan, absl::Duration time_limit,
                           const std::stop_token& stop) {
  const v1::Config& config = run_.config();
  const ParallelTrainingOptions options{
      .member_count = model().member_count,
      .step_count = plan.step_count,
      .thread_count = std::min(core_count_, model().member_count),
      .steps_per_slice = model().is_convolutional() ? 1 : kDenseStepsPerSlice,
      .deadline = absl::Now() + time_limit};
  // Spare cores parallelize each convolution. Its rounding then depends on their number, which a
  // `sync` run must not.
  const bool uses_spare_cores =
      model().is_convolutional() && !config.sync() && config.device() == v1::Config::CPU;
  const auto intra_op_threads =
      static_cast<int>(uses_spare_cores ? core_count_ / options.thread_count : 1);
  return TrainMembersInParallel(options, stop, [&] {
    ConfigureTrainingThread(intra_op_threads);
    // An operator's commands must not wait for a core. On Linux, this affects only this thread.
    if (IsTaughtInRealTime(config)) setpriority(PRIO_PROCESS, 0, kBackgroundNiceValue);
    return trainer_->CreateStepFunction(plan);
  });
}

absl::StatusOr<Policy> Ensemble::ExportPolicy(int64_t version) const {
  return Policy::FromBytes(BuildPolicyFile(run_, version, model(), sampler_.normalization(),
                                           network_.GetAveragedParameters()));
}

absl::StatusOr<PolicyLosses> Ensemble::EvaluatePolicy(const Policy& policy) const {
  // Large outputs are legitimate for a closed-form fit, which cannot diverge, and on held-out
  // episodes, which may be far from the training data.
  const ReservoirSample* sample = &sampler_.label_sample();
  const double training_fraction =
      model().family == ModelFamily::kRidge
          ? 0
          : static_cast<double>(sample->row_count()) / static_cast<double>(label_count());
  ABSL_ASSIGN_OR_RETURN(SampleResult result, EvaluateSample(policy, *sample, training_fraction));
  PolicyLosses losses{.training_loss = result.loss};
  if (sampler_.validation_sample().row_count() > 0) {
    sample = &sampler_.validation_sample();
    ABSL_ASSIGN_OR_RETURN(result, EvaluateSample(policy, *sample, /*training_fraction=*/0));
    losses.validation_loss = result.loss;
  }
  HeadMetrics metrics(run_);
  metrics.AddRows(result.decisions.actions, sample->labels(), sample->label_masks());
  losses.head_metrics = metrics.Summarize();
  return losses;
}

absl::StatusOr<Ensemble::SampleResult> Ensemble::EvaluateSample(const Policy& policy,
                                                                const ReservoirSample& sample,
                                                                double training_fraction) const {
  ABSL_ASSIGN_OR_RETURN(BatchDecisions decisions,
                        policy.Run(sample.observations(), sample.row_count()));
  store::ErrorSums errors;
  AccumulateErrors(run_.spaces().action(), decisions.actions, sample.labels(),
                   sampler_.MaskOutlierLabels(sample), errors);
  const double loss = ComputeMeanLoss(errors, scaling_.action_scale()).value_or(0);
  ABSL_RETURN_IF_ERROR(CheckOutputsForDivergence(
      {.loss = loss, .doubts = decisions.doubts, .training_fraction = training_fraction}));
  return SampleResult{.loss = loss, .decisions = std::move(decisions)};
}

std::vector<float> Ensemble::ComputeMemberOutputs(int64_t row_count) const {
  Minibatch minibatch(model().encoding.GetMinibatchShape(), row_count);
  sampler_.ReadFirstRows(minibatch);
  return network_.ComputeOutputs(minibatch);
}

store::Checkpoint Ensemble::SaveCheckpoint() const {
  store::Checkpoint checkpoint;
  checkpoint.set_updates(step_count_);
  checkpoint.set_labels(trained_label_count_);
  *checkpoint.mutable_scaling() = scaling_;
  *checkpoint.mutable_initial_scaling() = initial_scaling_;
  checkpoint.set_initial_labels(initial_label_count_);
  checkpoint.set_state(AsBytes<float>(network_.SaveState()));
  return checkpoint;
}

absl::Status Ensemble::RestoreCheckpoint(const store::Checkpoint& checkpoint) {
  ABSL_RETURN_IF_ERROR(network_.RestoreState(AsElements<float>(checkpoint.state())));
  step_count_ = checkpoint.updates();
  trained_label_count_ = checkpoint.labels();
  scaling_ = checkpoint.scaling();
  initial_scaling_ = checkpoint.has_initial_scaling() ? checkpoint.initial_scaling() : scaling_;
  initial_label_count_ = checkpoint.initial_labels();
  return absl::OkStatus();
}

}  // namespace daggerfleet
