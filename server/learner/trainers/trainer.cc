#include "daggerfleet/server/learner/trainers/trainer.h"

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/learner/trainers/autograd.h"
#include "daggerfleet/server/learner/trainers/fused_mlp.h"
#include "daggerfleet/server/learner/trainers/ridge.h"
#include "daggerfleet/server/learner/trainers/svm.h"

namespace daggerfleet {
namespace {

// Distinguishes these random streams from the others that derive from the run's seed.
constexpr int kMinibatchStream = 1;

}  // namespace

Minibatch Trainer::AllocateMinibatch() const {
  return {model().encoding.GetMinibatchShape(), settings().batch_size()};
}

void Trainer::SampleMinibatch(const TrainingPlan& plan, int64_t member, int64_t step,
                              Minibatch& minibatch) const {
  const Random random(context_.config.seed(), kMinibatchStream, member,
                      plan.completed_step_count + step);
  sampler().SampleMinibatch(member, random, plan.first_new_label, minibatch);
}

std::unique_ptr<Trainer> CreateTrainer(const TrainerContext& context) {
  const ModelSpec& model = context.network.model();
  switch (model.family) {
    case ModelFamily::kRidge:
      return std::make_unique<RidgeTrainer>(context);
    case ModelFamily::kSvm:
      return std::make_unique<SvmTrainer>(context);
    case ModelFamily::kNeuralNetwork:
      break;
  }
  if (context.config.learner().engine() == v1::Config::Learner::FUSED &&
      context.config.device() == v1::Config::CPU && FusedMlpTrainer::SupportsModel(model)) {
    return std::make_unique<FusedMlpTrainer>(context);
  }
  return std::make_unique<AutogradTrainer>(context);
}

SamplingOptions ChooseSamplingOptions(const ModelSpec& model) {
  const Bootstrap bootstrap = model.is_linear() ? Bootstrap::kPoisson : Bootstrap::kOneOrTwo;
  return {.bootstrap = model.member_count == 1 ? Bootstrap::kNone : bootstrap,
          // Ridge regression accumulates the rows in order, and has no training to stop early.
          .hold_out_episodes = model.family != ModelFamily::kRidge};
}

}  // namespace daggerfleet
