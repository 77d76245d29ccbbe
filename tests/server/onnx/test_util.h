// Helpers for the tests of server/onnx.

#ifndef DAGGERFLEET_TESTS_SERVER_ONNX_TEST_UTIL_H_
#define DAGGERFLEET_TESTS_SERVER_ONNX_TEST_UTIL_H_

#include <map>
#include <string>

#include "daggerfleet/store/records.pb.h"
#include "harness/test_util.h"
#include "onnx/onnx_pb.h"

namespace daggerfleet {

inline store::RunDefinition MakeRun(const v1::Field& observation, const v1::Field& action) {
  store::RunDefinition run;
  run.mutable_config()->set_name("test");
  *run.mutable_spaces() = MakeSpaces(observation, action);
  return run;
}

inline std::multimap<std::string, std::string> ReadMetadata(const std::string& file) {
  onnx::ModelProto model;
  CHECK(model.ParseFromString(file));
  std::multimap<std::string, std::string> metadata;
  for (const auto& entry : model.metadata_props()) metadata.emplace(entry.key(), entry.value());
  return metadata;
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_SERVER_ONNX_TEST_UTIL_H_
