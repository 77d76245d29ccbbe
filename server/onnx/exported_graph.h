// Reads back the graph of a policy file that ExportPolicy() wrote, in this or an earlier release.

#ifndef DAGGERFLEET_SERVER_ONNX_EXPORTED_GRAPH_H_
#define DAGGERFLEET_SERVER_ONNX_EXPORTED_GRAPH_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/server/onnx/graph_builder.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// A constant of float32, float64 or int64, whose `bytes` match its shape.
struct GraphConstant {
  std::string_view dtype;
  TensorShape shape;
  std::string bytes;

  std::vector<double> ToDoubles() const;
};

struct GraphNode {
  // Exactly one member is set, unless the operand is an input of the graph or has another dtype.
  struct Operand {
    const GraphConstant* constant = nullptr;
    const GraphNode* producer = nullptr;
  };

  // Returns operand `index` if it is a constant with `rank` axes, and otherwise null.
  const GraphConstant* FindConstant(size_t index, size_t rank) const;
  // Returns the node that computes operand `index` if it has the type `type`, and otherwise null.
  const GraphNode* FindProducer(size_t index, std::string_view type) const;
  // Returns the first element of a list of integers, or 0 if the node has no such attribute.
  int32_t GetFirstInteger(std::string_view attribute) const;

  std::string op_type;
  std::vector<Operand> operands;
  std::map<std::string, int32_t, std::less<>> first_integers;
};

// The nodes refer to each other and to the constants by address.
struct ExportedGraph {
  // InvalidArgument: `file` is not a policy file of the built-in learner.
  static absl::StatusOr<std::unique_ptr<const ExportedGraph>> Parse(std::string_view file);

  v1::Spaces spaces;  // Not validated.
  // Not validated. The files of earlier releases do not have it.
  std::optional<v1::Config::Model> model;
  std::vector<TensorName> output_names;
  std::deque<GraphConstant> constants;
  std::deque<GraphNode> nodes;  // In the order in which they were added.
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_ONNX_EXPORTED_GRAPH_H_
