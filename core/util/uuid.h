#ifndef DAGGERFLEET_CORE_UTIL_UUID_H_
#define DAGGERFLEET_CORE_UTIL_UUID_H_

#include <random>
#include <string>

#include "absl/strings/str_format.h"

namespace daggerfleet {

// Returns a version 4 UUID from the system's entropy source.
inline std::string GenerateUuid() {
  std::random_device random;
  return absl::StrFormat("%08x-%04x-4%03x-%04x-%04x%08x", random(), random() & 0xffff,
                         random() & 0xfff, (random() & 0x3fff) | 0x8000, random() & 0xffff,
                         random());
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_UUID_H_
