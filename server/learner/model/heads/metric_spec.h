// Describes which metrics are reported for one element of an action.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_METRIC_SPEC_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_METRIC_SPEC_H_

#include <cstdint>
#include <functional>
#include <string>

namespace daggerfleet {

struct MetricSpec {
  std::string name;
  // Whether RMSE and explained variance are reported.
  bool is_continuous = false;
  // Maps a value of the element to a class index. If set, accuracy and F1 are reported.
  std::function<int64_t(double value)> classify;
  // If true, F1 is that of class 1. Otherwise it is the mean over the classes that occur.
  bool is_binary = false;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_HEADS_METRIC_SPEC_H_
