// Reads tests/vectors/sdk.json, which the Python SDK's tests also use.

#ifndef DAGGERFLEET_TESTS_HARNESS_TEST_VECTORS_H_
#define DAGGERFLEET_TESTS_HARNESS_TEST_VECTORS_H_

#include <fstream>
#include <string>

#include "absl/log/check.h"
#include "daggerfleet/core/util/json.h"
#include "google/protobuf/util/json_util.h"

namespace daggerfleet {

inline Json LoadTestVectors(const std::string& section) {
  std::ifstream file(DAGGERFLEET_TESTS_DIRECTORY "/vectors/sdk.json");
  Json vectors = Json::parse(file).at(section);
  CHECK(!vectors.empty()) << section;
  return vectors;
}

template <typename Message>
Message ParseMessage(const Json& json) {
  Message message;
  CHECK_OK(google::protobuf::util::JsonStringToMessage(json.dump(), &message));
  return message;
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_HARNESS_TEST_VECTORS_H_
