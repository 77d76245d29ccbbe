// Builds a run's definition for tests. It needs the library daggerfleet_config.

#ifndef DAGGERFLEET_TESTS_HARNESS_RUN_DEFINITION_H_
#define DAGGERFLEET_TESTS_HARNESS_RUN_DEFINITION_H_

#include <string_view>

#include "daggerfleet/server/config/defaults.h"
#include "daggerfleet/store/records.pb.h"
#include "harness/test_util.h"

namespace daggerfleet {

// Returns the definition of a run named "test" with the settings in `yaml` and resolved defaults.
inline store::RunDefinition MakeRunDefinition(std::string_view yaml,
                                              const v1::Spaces& spaces = MakeSmallSpaces()) {
  store::RunDefinition run;
  run.set_id("id");
  run.mutable_user_config()->set_name("test");
  CHECK_OK(MergeYaml(yaml, *run.mutable_user_config()));
  *run.mutable_spaces() = spaces;
  *run.mutable_config() = ResolveConfig(run.user_config(), spaces).value();
  return run;
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_HARNESS_RUN_DEFINITION_H_
