// Assembles a policy file: the inputs, outputs and metadata that surround a model's own graph.

#ifndef DAGGERFLEET_SERVER_ONNX_EXPORT_H_
#define DAGGERFLEET_SERVER_ONNX_EXPORT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "daggerfleet/server/onnx/graph_builder.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// The outputs that every policy has.
inline constexpr char kActionOutput[] = "action";
inline constexpr char kDoubtOutput[] = "doubt";

// Returns the serialized policy file for version `version` of `run`. `add_model` is called once the
// observation inputs are declared. It must add the outputs `action` and `doubt`, and may add more.
std::string ExportPolicy(const store::RunDefinition& run, int64_t version,
                         absl::FunctionRef<void(GraphBuilder&)> add_model);

// Declares one input for each observation field, named by GetInputName().
void AddObservationInputs(GraphBuilder& graph, const v1::Spaces& spaces);

// Adds the output `action` from `values`, which has the shape [batch, elements] and the dtype of
// `action`. The conditions of GraphBuilder::RenameTensor() apply to `values`.
void AddActionOutput(GraphBuilder& graph, const v1::Field& action, const TensorName& values);

// Like AddActionOutput(), for a Box action whose `values` are `dtype`, float32 or float64. Rounds
// the values if the action is an integer, clamps them to its bounds, and casts them.
void AddBoundedActionOutput(GraphBuilder& graph, const v1::Field& action, TensorName values,
                            std::string_view dtype);

// Adds the float32 output `name`, which has `shape` after its batch axis.
void AddFloatOutput(GraphBuilder& graph, const TensorName& name, const TensorShape& shape,
                    const TensorName& values);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_ONNX_EXPORT_H_
