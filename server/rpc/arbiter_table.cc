#include "daggerfleet/server/rpc/arbiter_table.h"

#include "absl/status/status_macros.h"
#include "daggerfleet/server/teleop/controls.h"

namespace daggerfleet {

absl::StatusOr<std::shared_ptr<SharedArbiter>> ArbiterTable::GetOrCreateArbiter(const Run& run) {
  const store::RunDefinition& definition = run.definition();
  const std::string& name = definition.config().name();
  const absl::MutexLock lock(mu_);
  if (const auto it = arbiters_.find(name);
      it != arbiters_.end() && it->second->run_id == definition.id() &&
      it->second->stated_controls == definition.config().controls().SerializeAsString()) {
    return it->second;
  }
  ABSL_ASSIGN_OR_RETURN(
      v1::Config::Controls controls,
      ResolveControls(definition.config().controls(), definition.spaces().action()));
  return arbiters_[name] = std::make_shared<SharedArbiter>(run, std::move(controls));
}

std::shared_ptr<SharedArbiter> ArbiterTable::FindArbiter(const v1::RunRequest& request) const {
  const absl::MutexLock lock(mu_);
  const auto it = arbiters_.find(request.run());
  return it != arbiters_.end() && it->second->run_id == request.id() ? it->second : nullptr;
}

}  // namespace daggerfleet
