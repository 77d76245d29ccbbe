// Calibrates doubt thresholds against failures by split conformal prediction, with one score per
// failed episode.

#ifndef DAGGERFLEET_SERVER_REGISTRY_CALIBRATION_H_
#define DAGGERFLEET_SERVER_REGISTRY_CALIBRATION_H_

#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Adds the scores of `episode`, which must include the doubt of each step, to `scores`.
void AddCalibrationEpisode(const v1::Config::Calibration& config, const v1::EpisodeResult& episode,
                           store::CalibrationScores& scores);

// The result does not depend on the order of the episodes. If the scores do not support a threshold
// at `config.miss_rate`, the result has no threshold, and its `note` gives the reason.
v1::Calibration ComputeCalibration(const v1::Config::Calibration& config,
                                   const store::CalibrationScores& scores);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_REGISTRY_CALIBRATION_H_
