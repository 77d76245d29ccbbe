// The JSON form of messages, as printed with --json and served by the HTTP gateway.

#ifndef DAGGERFLEET_CORE_UTIL_JSON_H_
#define DAGGERFLEET_CORE_UTIL_JSON_H_

#include "google/protobuf/message.h"
#include "nlohmann/json.hpp"

namespace daggerfleet {

using Json = nlohmann::ordered_json;

// Unlike Protobuf's JSON mapping, this writes 64-bit integers as numbers, enum values in lower
// case, and every field, with null for an unset one.
Json ToJson(const google::protobuf::Message& message);

// Returns a single line. Invalid UTF-8 is replaced with U+FFFD.
std::string SerializeJson(const Json& json);
// Prints a single line to stdout.
void PrintJson(const Json& json);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_JSON_H_
