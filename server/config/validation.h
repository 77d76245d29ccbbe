// Checks of a run's config. Unless stated otherwise, each returns InvalidArgument with a message
// that starts with the offending key.

#ifndef DAGGERFLEET_SERVER_CONFIG_VALIDATION_H_
#define DAGGERFLEET_SERVER_CONFIG_VALIDATION_H_

#include "absl/status/status.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// Checks the run's name and method. It needs no defaults.
absl::Status CheckNameAndMethod(const v1::Config& config);

// Checks the numeric ranges of a model whose defaults are resolved.
absl::Status CheckModelRanges(const v1::Config::Model& model);

// Checks the other numeric ranges of a resolved config, and that its settings are compatible.
absl::Status CheckResolvedConfig(const v1::Config& config, const v1::Spaces& spaces);

// Checks that this server can train on `config.device`.
absl::Status CheckDevice(const v1::Config& config);

// AlreadyExists, listing the keys that differ: `requested` is not equal to `stored`.
absl::Status CheckSameConfig(const v1::Config& stored, const v1::Config& requested);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_CONFIG_VALIDATION_H_
