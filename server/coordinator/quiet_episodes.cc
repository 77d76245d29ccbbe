#include "daggerfleet/server/coordinator/quiet_episodes.h"

#include <algorithm>

#include "daggerfleet/core/data/batch.h"

namespace daggerfleet {

int64_t CountQuietEpisodes(const v1::Batch& batch, store::StreamRecord& stream) {
  const ControlModeColumn modes(batch);
  const ScalarColumn<int64_t> versions(batch, "version");
  const FlagColumn terminated(batch, "terminated");
  const FlagColumn truncated(batch, "truncated");
  bool excludes_results = stream.has_uncontrolled_step();
  if (batch.rows() == 0) stream.set_has_uncontrolled_step(false);
  for (int64_t row = 0; row < batch.rows(); ++row) {
    const bool is_controlled = modes[row] == ControlMode::kExpert ||
                               (modes[row] == ControlMode::kPolicy && versions[row] > 0);
    if (!is_controlled) {
      excludes_results = true;
      stream.set_has_uncontrolled_step(true);
    }
    if (terminated[row] || truncated[row]) stream.set_has_uncontrolled_step(false);
  }
  if (excludes_results) return 0;
  return std::ranges::count(batch.results(), false, IsUnsuccessful);
}

}  // namespace daggerfleet
