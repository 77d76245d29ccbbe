// Converts an ONNX model that was trained elsewhere into a policy file.

#ifndef DAGGERFLEET_SERVER_ONNX_IMPORT_H_
#define DAGGERFLEET_SERVER_ONNX_IMPORT_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Wraps the serialized ONNX model `file` as version `version` of `run`. Thread-safe.
//
// Inputs: the model takes observation fields by name, each with a leading batch axis. If both the
// model and the observation have exactly one input, its name does not matter.
// Outputs: the output named `action`, or else the first, holds either the action or class scores
// along its last axis. The output `doubt` is optional and defaults to 0.
//
// The wrapper casts the types and clamps the action to its bounds. A file that is already a policy
// for the run's spaces is not wrapped again; only its metadata is replaced.
//
// InvalidArgument: `file` is not such a model, or it stores tensors in external files.
absl::StatusOr<Policy> ImportOnnxModel(const store::RunDefinition& run, int64_t version,
                                       std::string file);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_ONNX_IMPORT_H_
