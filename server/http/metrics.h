// The server's metrics. docs/operations.md lists them.

#ifndef DAGGERFLEET_SERVER_HTTP_METRICS_H_
#define DAGGERFLEET_SERVER_HTTP_METRICS_H_

#include <string>

#include "daggerfleet/server/auth/admission_controller.h"
#include "daggerfleet/server/auth/authorizer.h"
#include "daggerfleet/server/dataset/memory_budget.h"
#include "daggerfleet/server/store/store.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// Returns the current values in the Prometheus text format. Thread-safe.
std::string FormatMetrics(const Store& store, const Authorizer& authorizer,
                          const AdmissionController& admission, const MemoryBudget& memory_budget,
                          const v1::ListRunsResponse& runs);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_HTTP_METRICS_H_
