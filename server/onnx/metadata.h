// Writes the metadata of policy files. core/policy/policy.h defines the keys and reads them.

#ifndef DAGGERFLEET_SERVER_ONNX_METADATA_H_
#define DAGGERFLEET_SERVER_ONNX_METADATA_H_

#include <cstdint>
#include <optional>
#include <string>

#include "daggerfleet/store/records.pb.h"

namespace onnx {
class ModelProto;
}  // namespace onnx

namespace daggerfleet {

// Replaces all daggerfleet metadata of `model` with the run's name and spaces, `version`, and
// whether the graph contains convolutions. Other producers' entries are kept, and so is the entry
// of AddModelMetadata().
void SetPolicyMetadata(const store::RunDefinition& run, int64_t version, onnx::ModelProto& model);

// Records the config from which the built-in learner built `model`.
void AddModelMetadata(const v1::Config::Model& config, onnx::ModelProto& model);

// Each returns nullopt if `model` has no such entry, or the entry is malformed.
std::optional<v1::Config::Model> ReadModelMetadata(const onnx::ModelProto& model);
std::optional<v1::Spaces> ReadSpacesMetadata(const onnx::ModelProto& model);

// Returns whether the metadata of `model` identifies it as a policy for `spaces`.
bool IsPolicyForSpaces(const onnx::ModelProto& model, const v1::Spaces& spaces);

// Adds `thresholds` to the metadata of `policy_file`, a serialized policy that has none yet. The
// file is not parsed, so the cost does not depend on its size.
void AppendThresholdsMetadata(const v1::Thresholds& thresholds, std::string& policy_file);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_ONNX_METADATA_H_
