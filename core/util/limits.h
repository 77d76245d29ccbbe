// Size limits. docs/limits.md lists them for users.

#ifndef DAGGERFLEET_CORE_UTIL_LIMITS_H_
#define DAGGERFLEET_CORE_UTIL_LIMITS_H_

#include <cstdint>

namespace daggerfleet {

inline constexpr int64_t kMiB = int64_t{1} << 20;

// The total over an observation's fields, before compression.
inline constexpr int64_t kMaxObservationBytes = 64 * kMiB;
// Holds one row with the largest observation, and the largest action, label and proposal. It also
// limits a batch after its frames are decoded.
inline constexpr int kMaxMessageBytes = 128 * kMiB;
// The target size of a batch, and the size of a policy file's chunks.
inline constexpr int64_t kChunkBytes = kMiB;
inline constexpr int64_t kMaxConfigBytes = kMiB;
inline constexpr int64_t kMaxNameBytes = 128;
inline constexpr int64_t kMaxRuns = 10'000;
inline constexpr int64_t kMaxTokens = 10'000;
inline constexpr int kMaxRetractions = 256;
inline constexpr int kMaxRetractedEpisodes = 1000;
inline constexpr int64_t kMaxTaskBytes = 1024;
inline constexpr int64_t kMaxTagBytes = 128;
inline constexpr int kMaxTags = 32;  // Per episode.

// The keepalive ping interval, and the timeout for a ping's response.
inline constexpr int kKeepaliveMilliseconds = 10'000;

inline constexpr int kMaxFields = 256;
inline constexpr int kMaxRank = 8;
// Per action, and over an observation's discrete fields. A discrete element counts once per class.
// Also the size of the largest field that may have different bounds for each element.
inline constexpr int64_t kMaxElements = int64_t{1} << 21;
// The number of named elements, over all fields. Each name is limited by kMaxNameBytes.
inline constexpr int64_t kMaxElementNames = 16'384;
inline constexpr int64_t kMaxParameters = int64_t{1} << 27;
// Larger values would overflow float32 after normalization.
inline constexpr double kMaxMagnitude = 1e30;

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_LIMITS_H_
