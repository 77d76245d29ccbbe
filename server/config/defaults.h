// Resolves the settings that a user's config omits.

#ifndef DAGGERFLEET_SERVER_CONFIG_DEFAULTS_H_
#define DAGGERFLEET_SERVER_CONFIG_DEFAULTS_H_

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// Returns `config` with every default derived from `spaces` and the budget, and validates it.
// InvalidArgument, naming the key: `spaces` is malformed, or a setting is out of range or conflicts
// with another.
absl::StatusOr<v1::Config> ResolveConfig(v1::Config config, const v1::Spaces& spaces);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_CONFIG_DEFAULTS_H_
