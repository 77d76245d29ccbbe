// The RPC handlers of daggerfleet.v1.Console, which serves the dashboard and teleoperation.

#ifndef DAGGERFLEET_SERVER_RPC_CONSOLE_SERVICE_H_
#define DAGGERFLEET_SERVER_RPC_CONSOLE_SERVICE_H_

#include <memory>

#include "daggerfleet/server/auth/authorizer.h"
#include "daggerfleet/server/coordinator/commit_loop.h"
#include "daggerfleet/server/dataset/dataset_cache.h"
#include "daggerfleet/server/rpc/arbiter_table.h"
#include "grpcpp/impl/service_type.h"

namespace daggerfleet {

// The arguments must outlive every call to the service. `arbiters` must also outlive `commit_loop`,
// because queued operations refer to it.
std::unique_ptr<grpc::Service> MakeConsoleService(DatasetCache& datasets, ArbiterTable& arbiters,
                                                  CommitLoop& commit_loop, Authorizer& authorizer,
                                                  const AdmissionController& admission);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_RPC_CONSOLE_SERVICE_H_
