// Loads and runs a policy file.

#ifndef DAGGERFLEET_CORE_POLICY_POLICY_H_
#define DAGGERFLEET_CORE_POLICY_POLICY_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/core/data/value.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// Keys of a policy file's metadata.
inline constexpr char kRunKey[] = "daggerfleet.run";
inline constexpr char kVersionKey[] = "daggerfleet.version";
inline constexpr char kSpacesKey[] = "daggerfleet.spaces";
inline constexpr char kThresholdsKey[] = "daggerfleet.thresholds";
// The run's `model` section as JSON, in the files of the built-in learner.
inline constexpr char kModelKey[] = "daggerfleet.model";
// Present, with the value "1", if the graph contains convolutions.
inline constexpr char kConvolutionalKey[] = "daggerfleet.convolutional";

// The optional input of a policy that low-pass filters its action.
inline constexpr char kPreviousActionInput[] = "previous_action";

struct Decision {
  Value action;
  // The disagreement of the ensemble's members; 0 if they agree.
  float doubt = 0;
};

// The outputs for several rows.
struct BatchDecisions {
  std::string actions;
  std::vector<float> doubts;
};

// One policy version, backed by an ONNX file. Immutable, cheap to copy and thread-safe. Inference
// runs on the calling thread, and needs no server.
class Policy {
 public:
  // `optimize` enables graph optimizations, which make inference faster and loading slower. Load()
  // and convolutional policies always use them.
  // InvalidArgument: the bytes are not a daggerfleet policy file.
  static absl::StatusOr<Policy> FromBytes(std::string onnx, bool optimize = false);
  static absl::StatusOr<Policy> Load(const std::filesystem::path& path);

  absl::Status Save(const std::filesystem::path& path) const;

  // `previous` is the action executed on the previous step, by the policy or the expert, or null at
  // the start of an episode. Only a policy with a control filter uses it.
  // InvalidArgument: the observation does not match the policy's spaces, or is not finite.
  absl::StatusOr<Decision> Act(const Observation& observation,
                               const Value* previous = nullptr) const;
  absl::StatusOr<std::vector<Decision>> Act(std::span<const Observation* const> observations,
                                            std::span<const Value* const> previous = {}) const;
  // `columns` has `rows` validated rows of each observation field. `previous` is empty, or has one
  // action per row, with NaN for a row that has no previous action.
  absl::StatusOr<BatchDecisions> Run(std::span<const std::string> columns, int64_t rows,
                                     std::span<const float> previous = {}) const;

  const v1::Spaces& spaces() const;
  int64_t version() const;
  const v1::Thresholds& thresholds() const;
  const std::string& bytes() const;

 private:
  struct Session;
  explicit Policy(std::shared_ptr<const Session> session);

  std::shared_ptr<const Session> session_;
};

// Returns the value of ONNX's TensorProto.DataType for a dtype.
int GetOnnxType(std::string_view dtype);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_POLICY_POLICY_H_
