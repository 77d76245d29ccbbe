#include "daggerfleet/core/util/json.h"

#include <iostream>
#include <map>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

namespace daggerfleet {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// `index` is negative for a field that is not repeated.
Json ElementToJson(const Message& message, const FieldDescriptor* field, int index) {
  const auto& reflection = *message.GetReflection();
  const bool is_singular = index < 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return is_singular ? reflection.GetInt32(message, field)
                         : reflection.GetRepeatedInt32(message, field, index);
    case FieldDescriptor::CPPTYPE_INT64:
      return is_singular ? reflection.GetInt64(message, field)
                         : reflection.GetRepeatedInt64(message, field, index);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return is_singular ? reflection.GetDouble(message, field)
                         : reflection.GetRepeatedDouble(message, field, index);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return is_singular ? reflection.GetFloat(message, field)
                         : reflection.GetRepeatedFloat(message, field, index);
    case FieldDescriptor::CPPTYPE_BOOL:
      return is_singular ? reflection.GetBool(message, field)
                         : reflection.GetRepeatedBool(message, field, index);
    case FieldDescriptor::CPPTYPE_STRING: {
      const std::string text = is_singular ? reflection.GetString(message, field)
                                           : reflection.GetRepeatedString(message, field, index);
      return field->type() == FieldDescriptor::TYPE_BYTES ? absl::Base64Escape(text) : text;
    }
    case FieldDescriptor::CPPTYPE_ENUM:
      return absl::AsciiStrToLower((is_singular ? reflection.GetEnum(message, field)
                                                : reflection.GetRepeatedEnum(message, field, index))
                                       ->name());
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(is_singular ? reflection.GetMessage(message, field)
                                : reflection.GetRepeatedMessage(message, field, index));
    default:
      return nullptr;  // The API has no field of another type.
  }
}

Json RepeatedFieldToJson(const Message& message, const FieldDescriptor* field) {
  Json list = Json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    list.push_back(ElementToJson(message, field, i));
  }
  if (!field->is_map()) return list;
  std::map<std::string, Json> sorted;
  for (const Json& entry : list) sorted[entry["key"].get<std::string>()] = entry["value"];
  return sorted;
}

}  // namespace

Json ToJson(const Message& message) {
  Json json = Json::object();
  const auto& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* field = type.field(i);
    Json& value = json[std::string(field->name())];
    if (field->is_repeated()) {
      value = RepeatedFieldToJson(message, field);
    } else if (!field->has_presence() || type.map_key() != nullptr ||
               message.GetReflection()->HasField(message, field)) {
      value = ElementToJson(message, field, -1);
    }
  }
  return json;
}

std::string SerializeJson(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void PrintJson(const Json& json) { std::cout << SerializeJson(json) << '\n' << std::flush; }

}  // namespace daggerfleet
