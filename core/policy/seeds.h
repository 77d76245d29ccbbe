// The seed ranges for resetting episodes. Each purpose has its own range, and all fit in 31 bits.

#ifndef DAGGERFLEET_CORE_POLICY_SEEDS_H_
#define DAGGERFLEET_CORE_POLICY_SEEDS_H_

#include <cstdint>

namespace daggerfleet {

inline constexpr int64_t kSeedRange = int64_t{1} << 27;
// Selects `best`. Lower seeds are reserved for users and for `daggerfleet eval`.
inline constexpr int64_t kSelectionSeeds = 2 * kSeedRange;
// Measures the reported return. The following range is for calibration.
inline constexpr int64_t kReportSeeds = 4 * kSeedRange;
inline constexpr int64_t kTrainingSeeds = 8 * kSeedRange;

// Whether the episode is used only to measure a policy. A task with a test set must use that set
// only for these seeds.
inline bool IsTestSeed(int64_t seed) {
  return seed < kSelectionSeeds || (seed >= kReportSeeds && seed < kTrainingSeeds);
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_POLICY_SEEDS_H_
