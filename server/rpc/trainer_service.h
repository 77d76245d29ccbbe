// The RPC handlers of daggerfleet.v1.Trainer.

#ifndef DAGGERFLEET_SERVER_RPC_TRAINER_SERVICE_H_
#define DAGGERFLEET_SERVER_RPC_TRAINER_SERVICE_H_

#include <memory>

#include "daggerfleet/server/auth/authorizer.h"
#include "daggerfleet/server/coordinator/commit_loop.h"
#include "daggerfleet/server/dataset/dataset_cache.h"
#include "grpcpp/impl/service_type.h"

namespace daggerfleet {

// The arguments must outlive every call to the service.
std::unique_ptr<grpc::Service> MakeTrainerService(Store& store, DatasetCache& datasets,
                                                  CommitLoop& commit_loop, TokenStore& tokens,
                                                  Authorizer& authorizer,
                                                  AdmissionController& admission);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_RPC_TRAINER_SERVICE_H_
