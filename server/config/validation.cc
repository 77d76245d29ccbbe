#include "daggerfleet/server/config/validation.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/config/config_queries.h"
#include "daggerfleet/server/dataset/sampling_rules.h"
#include "daggerfleet/server/learner/model/torch_runtime.h"
#include "daggerfleet/server/teleop/controls.h"
#include "google/protobuf/util/message_differencer.h"

namespace daggerfleet {
namespace {

constexpr double kMaxCount = 1e12;
constexpr int kMaxLayers = 32;

// Records an error for the first value that is outside its inclusive range.
class RangeChecker {
 public:
  template <typename Number>
  void Check(std::string_view key, Number number, double low, double high, bool is_set = true) {
    const auto value = static_cast<double>(number);
    if (is_set && (std::isnan(value) || value < low || value > high)) {
      status_.Update(InvalidArgument("%s: expected %g to %g, got %g", key, low, high, value));
    }
  }
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

absl::Status CheckRanges(const v1::Config& config) {
  RangeChecker ranges;
  ranges.Check("labels", config.labels(), 1, kMaxCount, config.has_labels());
  ranges.Check("steps", config.steps(), 1, kMaxCount, config.has_steps());
  ranges.Check("seconds", config.seconds(), 1e-3, kMaxCount, config.has_seconds());
  ranges.Check("target_return", config.target_return(), -kMaxMagnitude, kMaxMagnitude);
  ranges.Check("target_success", config.target_success(), 1e-3, 1, config.has_target_success());
  ranges.Check("max_episode_steps", config.max_episode_steps(), 1, INT32_MAX,
               config.has_max_episode_steps());
  ranges.Check("storage.jpeg_quality", config.storage().jpeg_quality(), 1, 100,
               config.storage().has_jpeg_quality());
  ranges.Check("keep_versions", config.keep_versions(), 1, 1e6);
  ranges.Check("rounds.labels", config.rounds().labels(), 1, kMaxCount);
  ranges.Check("rounds.first_labels", config.rounds().first_labels(), 1, kMaxCount);
  ranges.Check("rounds.staleness", config.rounds().staleness(), 0, 1e6);
  ranges.Check("rounds.lease_seconds", config.rounds().lease_seconds(), 1, 1e6);
  ranges.Check("beta.decay", config.beta().decay(), 0, 1);
  ranges.Check("beta.rounds", config.beta().rounds(), 1, 1e9);
  ranges.Check("augment.shift", config.augment().shift(), 0, 0.5);
  ranges.Check("augment.brightness", config.augment().brightness(), 0, 1);
  const v1::Config::Learner& learner = config.learner();
  ranges.Check("learner.learning_rate", learner.learning_rate(), 1e-12, 1e6,
               learner.has_learning_rate());
  ranges.Check("learner.batch_size", learner.batch_size(), 1, 16384, learner.has_batch_size());
  ranges.Check("learner.samples_per_label", learner.samples_per_label(), 1e-3, 1e6,
               learner.has_samples_per_label());
  ranges.Check("learner.max_samples_per_label", learner.max_samples_per_label(),
               learner.samples_per_label(), 4e6, learner.has_max_samples_per_label());
  ranges.Check("learner.final_samples_per_label", learner.final_samples_per_label(), 0, 1e6);
  ranges.Check("learner.weight_decay", learner.weight_decay(), 0, 100);
  ranges.Check("learner.threads", learner.threads(), 1, 1024, learner.has_threads());
  ranges.Check("evaluation.episodes", config.evaluation().episodes(), 0, 10'000);
  ranges.Check("evaluation.version_episodes", config.evaluation().version_episodes(), 1, 10'000,
               config.evaluation().has_version_episodes());
  const v1::Config::Gate& gate = config.gate();
  ranges.Check("gate.ask_rate", gate.ask_rate(), 1e-4, 1, gate.has_ask_rate());
  ranges.Check("gate.doubt", gate.doubt(), 0, kMaxMagnitude);
  ranges.Check("gate.discrepancy", gate.discrepancy(), 0, kMaxMagnitude);
  ranges.Check("gate.release", gate.release(), 0, 1);
  ranges.Check("gate.spacing", gate.spacing(), 1, 1 / gate.ask_rate(), gate.has_spacing());
  ranges.Check("gate.takeover", gate.takeover(), 1, kMaxMagnitude, gate.has_takeover());
  ranges.Check("quiet_episodes", config.quiet_episodes(), 1, 1e9, config.has_quiet_episodes());
  ranges.Check("calibration.episodes", config.calibration().episodes(), 0, 10'000);
  ranges.Check("calibration.miss_rate", config.calibration().miss_rate(), 1e-4, 0.5);
  ranges.Check("calibration.lead_steps", config.calibration().lead_steps(), 0, 1e9);
  return ranges.status();
}

absl::Status CheckCompatibility(const v1::Config& config) {
  if (IsExternal(config) && config.sync()) {
    return InvalidArgument(
        "sync: not supported with an external learner, because the server cannot synchronize it");
  }
  if (config.evaluation().has_version_episodes() && !config.sync()) {
    return InvalidArgument("evaluation.version_episodes: requires `sync: true`");
  }
  if (config.method() == v1::Config::HG && config.beta().schedule() != v1::Config::Beta::FIRST) {
    return InvalidArgument(
        "beta.schedule: not supported with `method: hg`, where the expert decides when to take "
        "control");
  }
  if (HasTarget(config) && config.evaluation().has_episodes() &&
      config.evaluation().episodes() == 0) {
    return InvalidArgument("%s: requires evaluation, but evaluation.episodes is 0",
                           config.has_target_return() ? "target_return" : "target_success");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckNameAndMethod(const v1::Config& config) {
  const std::string& name = config.name();
  if (name.empty() || std::ssize(name) > kMaxNameBytes ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return InvalidArgument("name: expected 1 to %d bytes with no control characters, got %d bytes",
                           kMaxNameBytes, name.size());
  }
  if (!v1::Config::Method_IsValid(config.method())) {
    return InvalidArgument("method: unknown value %d", config.method());
  }
  return absl::OkStatus();
}

absl::Status CheckModelRanges(const v1::Config::Model& model) {
  RangeChecker ranges;
  ranges.Check("model.members", model.members(), 1, 64);
  ranges.Check("the number of model.layers", model.layers_size(), 0, kMaxLayers);
  for (const v1::Config::Layer& layer : model.layers()) {
    ranges.Check("model.layers.units", layer.units(), 1, 16384, layer.units() != 0);
    ranges.Check("model.layers.conv", layer.conv(), 1, 2048, layer.conv() != 0);
    ranges.Check("model.layers.residual", layer.residual(), 1, 2048, layer.residual() != 0);
    ranges.Check("model.layers.pool", layer.pool(), 1, 64, layer.pool() != 0);
    ranges.Check("model.layers.dropout", layer.dropout(), 0, 0.95);
    ranges.Check("model.layers.kernel", layer.kernel(), 1, 64, layer.has_kernel());
    ranges.Check("model.layers.stride", layer.stride(), 1, 64, layer.has_stride());
  }
  ranges.Check("model.image.height", model.image().height(), 0, 1024);
  ranges.Check("model.image.width", model.image().width(), 0, 1024);
  return ranges.status();
}

absl::Status CheckResolvedConfig(const v1::Config& config, const v1::Spaces& spaces) {
  ABSL_RETURN_IF_ERROR(CheckRanges(config));
  ABSL_RETURN_IF_ERROR(ResolveControls(config.controls(), spaces.action()).status());
  ABSL_RETURN_IF_ERROR(ValidateSampling(config.sampling()));
  return CheckCompatibility(config);
}

absl::Status CheckDevice(const v1::Config& config) { return CheckDeviceAvailable(config.device()); }

absl::Status CheckSameConfig(const v1::Config& stored, const v1::Config& requested) {
  std::string differences;
  {
    // The differencer flushes its report when it is destroyed.
    google::protobuf::util::MessageDifferencer differencer;
    differencer.ReportDifferencesToString(&differences);
    if (differencer.Compare(stored, requested)) return absl::OkStatus();
  }
  return absl::AlreadyExistsError(absl::StrFormat(
      "run '%s' exists with other settings (%s); use the same settings, update the run, or choose "
      "another name",
      stored.name(), absl::StrReplaceAll(absl::StripAsciiWhitespace(differences), {{"\n", "; "}})));
}

}  // namespace daggerfleet
