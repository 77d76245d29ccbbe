// The training settings whose defaults depend on the model.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HYPERPARAMETERS_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HYPERPARAMETERS_H_

namespace daggerfleet {

// The fields have the meaning of the config keys under `learner`.
struct Hyperparameters {
  double learning_rate;
  int batch_size;
  double samples_per_label;
  double final_samples_per_label;
  double weight_decay;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HYPERPARAMETERS_H_
