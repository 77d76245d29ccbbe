// Appends inputs, constants, operators and outputs to an ONNX graph.

#ifndef DAGGERFLEET_SERVER_ONNX_GRAPH_BUILDER_H_
#define DAGGERFLEET_SERVER_ONNX_GRAPH_BUILDER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daggerfleet/core/data/dtype.h"
#include "daggerfleet/v1/data.pb.h"

namespace onnx {
class GraphProto;
}  // namespace onnx

namespace daggerfleet {

// The name of a tensor in an ONNX graph.
using TensorName = std::string;
using TensorShape = std::vector<int64_t>;

inline constexpr char kProducerName[] = "daggerfleet";
inline constexpr char kGeneratedNamePrefix[] = "daggerfleet:";

// Methods that create a tensor return its name. The builder does not validate the graph: ONNX
// Runtime does when it loads the file. Not thread-safe.
class GraphBuilder {
 public:
  struct Attribute {
    const char* name;
    std::variant<int64_t, float, std::vector<int64_t>> value;
  };

  // `graph` must outlive the builder, and may already contain nodes.
  explicit GraphBuilder(onnx::GraphProto& graph) : graph_(graph) {}
  GraphBuilder(const GraphBuilder&) = delete;

  // Inputs and outputs have the dtype of `field`, and its shape after a leading batch axis.
  void AddInput(const TensorName& name, const v1::Field& field);
  // Returns a tensor that equals the input, or `fallback` if the caller omits the input.
  TensorName AddOptionalInput(const TensorName& name, const v1::Field& field,
                              const TensorName& fallback);
  // Exposes `tensor` as the output `name`. The conditions of RenameTensor() apply.
  void AddOutput(const TensorName& name, const v1::Field& field, const TensorName& tensor);
  // `tensor` must be the result of an operator, and no other operator may consume it.
  void RenameTensor(const TensorName& tensor, const TensorName& new_name);

  TensorName AddConstant(std::string_view dtype, std::string_view bytes, const TensorShape& shape);
  template <typename T>
  TensorName AddConstant(const std::vector<T>& values, const TensorShape& shape) {
    return AddConstant(GetDtypeName<T>(), AsBytes<T>(values), shape);
  }
  template <typename T>
  TensorName AddScalar(T value) {
    return AddConstant<T>({value}, {});
  }
  template <typename T>
  TensorName AddVector(const std::vector<T>& values) {
    return AddConstant(values, {std::ssize(values)});
  }
  // Adds the vector of get_element(0) to get_element(size - 1). `dtype` is float32 or float64.
  TensorName AddFloatVector(std::string_view dtype, int64_t size,
                            absl::FunctionRef<double(int)> get_element);
  // Adds an int64 vector with the lowest class of each element of the discrete `field`.
  TensorName AddLowestClasses(const v1::Field& field);

  // Adds an operator with one result.
  TensorName AddOp(const char* op_type, const std::vector<TensorName>& inputs,
                   const std::vector<Attribute>& attributes = {});
  // Adds a reduction such as ReduceMean, which removes `axes`. Requires opset 13 to 17.
  TensorName AddReduction(const char* op_type, const TensorName& input, const TensorShape& axes);
  TensorName AddCast(const TensorName& input, std::string_view to_dtype);
  // Returns `input` itself if the dtypes are equal.
  TensorName AddCastIfNeeded(const TensorName& input, std::string_view from_dtype,
                             std::string_view to_dtype);
  TensorName AddReshape(const TensorName& input, const TensorShape& shape);
  TensorName AddTranspose(const TensorName& input, const TensorShape& permutation);
  // `input` must be float32.
  TensorName AddClip(const TensorName& input, float low, float high);

 private:
  TensorName GenerateName();

  onnx::GraphProto& graph_;
  int generated_name_count_ = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_ONNX_GRAPH_BUILDER_H_
