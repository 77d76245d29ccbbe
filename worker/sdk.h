// The umbrella header of the C++ SDK. Link the CMake target daggerfleet::sdk.

#ifndef DAGGERFLEET_WORKER_SDK_H_
#define DAGGERFLEET_WORKER_SDK_H_

// IWYU pragma: begin_exports
#include "daggerfleet/client/cpp/client.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/policy/guard.h"
#include "daggerfleet/core/policy/policy.h"
#include "daggerfleet/core/util/interrupt.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/worker/actor.h"
#include "daggerfleet/worker/rollout/episode.h"
#include "daggerfleet/worker/rollout/rollout.h"
// IWYU pragma: end_exports

#endif  // DAGGERFLEET_WORKER_SDK_H_
