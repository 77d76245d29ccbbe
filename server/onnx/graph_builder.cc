#include "daggerfleet/server/onnx/graph_builder.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/policy/policy.h"
#include "onnx/onnx_pb.h"

namespace daggerfleet {
namespace {

void SetBatchedType(const v1::Field& field, onnx::TypeProto& type) {
  onnx::TypeProto::Tensor& tensor = *type.mutable_tensor_type();
  tensor.set_elem_type(GetOnnxType(field.dtype()));
  tensor.mutable_shape()->add_dim()->set_dim_param("batch");
  for (const int64_t size : field.shape()) tensor.mutable_shape()->add_dim()->set_dim_value(size);
}

void DeclareTensor(const TensorName& name, const v1::Field& field, onnx::ValueInfoProto& info) {
  info.set_name(name);
  SetBatchedType(field, *info.mutable_type());
}

onnx::NodeProto& AddNode(onnx::GraphProto& graph, const char* op_type,
                         const std::vector<TensorName>& inputs, const TensorName& output) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(op_type);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.add_output(output);
  return node;
}

}  // namespace

void GraphBuilder::AddInput(const TensorName& name, const v1::Field& field) {
  DeclareTensor(name, field, *graph_.add_input());
}

TensorName GraphBuilder::AddOptionalInput(const TensorName& name, const v1::Field& field,
                                          const TensorName& fallback) {
  onnx::ValueInfoProto& input = *graph_.add_input();
  input.set_name(name);
  SetBatchedType(field, *input.mutable_type()->mutable_optional_type()->mutable_elem_type());

  const TensorName is_present = AddOp("OptionalHasElement", {name});
  onnx::NodeProto& if_node = AddNode(graph_, "If", {is_present}, GenerateName());
  const auto add_branch = [&](const char* branch_name, const char* op_type,
                              const TensorName& operand) {
    onnx::AttributeProto& attribute = *if_node.add_attribute();
    attribute.set_name(branch_name);
    attribute.set_type(onnx::AttributeProto::GRAPH);
    onnx::GraphProto& branch = *attribute.mutable_g();
    branch.set_name(branch_name);
    const TensorName result = AddNode(branch, op_type, {operand}, GenerateName()).output(0);
    DeclareTensor(result, field, *branch.add_output());
  };
  add_branch("then_branch", "OptionalGetElement", name);
  add_branch("else_branch", "Identity", fallback);
  return if_node.output(0);
}

void GraphBuilder::AddOutput(const TensorName& name, const v1::Field& field,
                             const TensorName& tensor) {
  DeclareTensor(name, field, *graph_.add_output());
  RenameTensor(tensor, name);
}

void GraphBuilder::RenameTensor(const TensorName& tensor, const TensorName& new_name) {
  for (onnx::NodeProto& node : *graph_.mutable_node()) {
    for (std::string& output : *node.mutable_output()) {
      if (output == tensor) output = new_name;
    }
  }
}

TensorName GraphBuilder::AddConstant(std::string_view dtype, std::string_view bytes,
                                     const TensorShape& shape) {
  onnx::TensorProto& tensor = *graph_.add_initializer();
  tensor.set_name(GenerateName());
  tensor.set_data_type(GetOnnxType(dtype));
  tensor.mutable_dims()->Assign(shape.begin(), shape.end());
  tensor.set_raw_data(bytes);
  return tensor.name();
}

TensorName GraphBuilder::AddFloatVector(std::string_view dtype, int64_t size,
                                        absl::FunctionRef<double(int)> get_element) {
  std::vector<double> values(size);
  for (int i = 0; i < size; ++i) values[i] = get_element(i);
  return dtype == "float64" ? AddVector(values)
                            : AddVector(std::vector<float>(values.begin(), values.end()));
}

TensorName GraphBuilder::AddLowestClasses(const v1::Field& field) {
  std::vector<int64_t> classes(GetElementCount(field));
  for (int64_t i = 0; i < std::ssize(classes); ++i)
    classes[i] = std::llround(GetLowerBound(field, i));
  return AddVector(classes);
}

TensorName GraphBuilder::AddOp(const char* op_type, const std::vector<TensorName>& inputs,
                               const std::vector<Attribute>& attributes) {
  onnx::NodeProto& node = AddNode(graph_, op_type, inputs, GenerateName());
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
      attribute.set_type(onnx::AttributeProto::INTS);
      attribute.mutable_ints()->Assign(list->begin(), list->end());
    } else if (const auto* number = std::get_if<float>(&value)) {
      attribute.set_type(onnx::AttributeProto::FLOAT);
      attribute.set_f(*number);
    } else {
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(std::get<int64_t>(value));
    }
  }
  return node.output(0);
}

TensorName GraphBuilder::AddReduction(const char* op_type, const TensorName& input,
                                      const TensorShape& axes) {
  // In opsets 13 to 17, ReduceSum takes its axes as an input, and the others as an attribute.
  if (std::string_view(op_type) == "ReduceSum")
    return AddOp(op_type, {input, AddVector(axes)}, {{"keepdims", 0}});
  return AddOp(op_type, {input}, {{"keepdims", 0}, {"axes", axes}});
}

TensorName GraphBuilder::AddCast(const TensorName& input, std::string_view to_dtype) {
  return AddOp("Cast", {input}, {{"to", GetOnnxType(to_dtype)}});
}

TensorName GraphBuilder::AddCastIfNeeded(const TensorName& input, std::string_view from_dtype,
                                         std::string_view to_dtype) {
  return from_dtype == to_dtype ? input : AddCast(input, to_dtype);
}

TensorName GraphBuilder::AddReshape(const TensorName& input, const TensorShape& shape) {
  return AddOp("Reshape", {input, AddVector(shape)});
}

TensorName GraphBuilder::AddTranspose(const TensorName& input, const TensorShape& permutation) {
  return AddOp("Transpose", {input}, {{"perm", permutation}});
}

TensorName GraphBuilder::AddClip(const TensorName& input, float low, float high) {
  return AddOp("Clip", {input, AddScalar(low), AddScalar(high)});
}

TensorName GraphBuilder::GenerateName() {
  return absl::StrCat(kGeneratedNamePrefix, ++generated_name_count_);
}

}  // namespace daggerfleet
