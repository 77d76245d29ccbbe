#include "daggerfleet/server/onnx/metadata.h"

#include <algorithm>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/policy/policy.h"
#include "google/protobuf/util/json_util.h"
#include "onnx/onnx_pb.h"

namespace daggerfleet {
namespace {

constexpr std::string_view kKeyPrefix = "daggerfleet.";

std::string ToJson(const google::protobuf::Message& message,
                   const google::protobuf::util::JsonPrintOptions& options = {}) {
  std::string json;
  CHECK_OK(google::protobuf::util::MessageToJsonString(message, &json, options));
  return json;
}

void AddEntry(std::string_view key, std::string_view value, onnx::ModelProto& model) {
  onnx::StringStringEntryProto& entry = *model.add_metadata_props();
  entry.set_key(key);
  entry.set_value(value);
}

template <typename Message>
std::optional<Message> ParseEntry(std::string_view key, const onnx::ModelProto& model) {
  const auto entry =
      std::ranges::find(model.metadata_props(), key, &onnx::StringStringEntryProto::key);
  Message message;
  if (entry == model.metadata_props().end() ||
      !google::protobuf::util::JsonStringToMessage(entry->value(), &message).ok()) {
    return std::nullopt;
  }
  return message;
}

// Also searches subgraphs, such as the branches of an If node.
bool ContainsConvolution(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  return std::ranges::any_of(nodes, [](const onnx::NodeProto& node) {
    // Matches Conv, ConvTranspose, ConvInteger, QLinearConv and DeformConv.
    return std::string_view(node.op_type()).contains("Conv") ||
           std::ranges::any_of(node.attribute(), [](const onnx::AttributeProto& attribute) {
             return ContainsConvolution(attribute.g().node());
           });
  });
}

bool IsConvolutional(const onnx::ModelProto& model) {
  return ContainsConvolution(model.graph().node()) ||
         std::ranges::any_of(model.functions(), [](const onnx::FunctionProto& function) {
           return ContainsConvolution(function.node());
         });
}

}  // namespace

void SetPolicyMetadata(const store::RunDefinition& run, int64_t version, onnx::ModelProto& model) {
  google::protobuf::erase_if(*model.mutable_metadata_props(), [](const auto& entry) {
    return entry.key().starts_with(kKeyPrefix) && entry.key() != kModelKey;
  });
  AddEntry(kRunKey, run.config().name(), model);
  AddEntry(kSpacesKey, ToJson(run.spaces()), model);
  AddEntry(kVersionKey, absl::StrCat(version), model);
  if (IsConvolutional(model)) AddEntry(kConvolutionalKey, "1", model);
}

void AddModelMetadata(const v1::Config::Model& config, onnx::ModelProto& model) {
  AddEntry(kModelKey, ToJson(config), model);
}

std::optional<v1::Config::Model> ReadModelMetadata(const onnx::ModelProto& model) {
  return ParseEntry<v1::Config::Model>(kModelKey, model);
}

std::optional<v1::Spaces> ReadSpacesMetadata(const onnx::ModelProto& model) {
  return ParseEntry<v1::Spaces>(kSpacesKey, model);
}

bool IsPolicyForSpaces(const onnx::ModelProto& model, const v1::Spaces& spaces) {
  const std::optional<v1::Spaces> model_spaces = ReadSpacesMetadata(model);
  return model_spaces && CheckSameSpaces(spaces, *model_spaces, "the run").ok();
}

void AppendThresholdsMetadata(const v1::Thresholds& thresholds, std::string& policy_file) {
  // Concatenating two serialized protobuf messages merges them.
  onnx::ModelProto addition;
  AddEntry(kThresholdsKey,
           ToJson(thresholds, {.always_print_fields_with_no_presence = true,
                               .preserve_proto_field_names = true,
                               .unquote_int64_if_possible = true}),
           addition);
  policy_file += addition.SerializeAsString();
}

}  // namespace daggerfleet
