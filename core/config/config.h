// Parses run settings. The server resolves defaults and validates ranges.

#ifndef DAGGERFLEET_CORE_CONFIG_CONFIG_H_
#define DAGGERFLEET_CORE_CONFIG_CONFIG_H_

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// Merges YAML or JSON into `config`. Keys and enum values are case-insensitive. A list replaces the
// previous list, and null restores the default.
// InvalidArgument: the message names the key, and with `include_line_numbers` its line.
absl::Status MergeYaml(std::string_view yaml, v1::Config& config, bool include_line_numbers = true);

// Merges one "a.b=value" into `config`. The value is parsed as YAML.
absl::Status MergeSetting(std::string_view setting, v1::Config& config);

// Returns one YAML document for MergeYaml() that has the effect of `settings`, each an "a.b=value".
// InvalidArgument: as for MergeSetting().
absl::StatusOr<std::string> ConvertSettingsToYaml(std::span<const std::string> settings);

// Reads a config file and applies `settings`. The run's name defaults to the file's stem.
absl::StatusOr<v1::Config> LoadConfig(const std::filesystem::path& path,
                                      std::span<const std::string> settings = {});

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_CONFIG_CONFIG_H_
