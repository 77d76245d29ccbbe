#include "daggerfleet/server/coordinator/commit_group.h"

#include "absl/status/status_macros.h"

namespace daggerfleet {

void CommitGroup::EndPart(std::string_view run_id) {
  part_run_ids_.emplace_back(run_id);
  if (absl::Status status = transaction.EndPart(); !status.ok()) {
    read_errors_.emplace(run_id, std::move(status));
  }
}

absl::Status CommitGroup::Commit() {
  for (size_t part_index = 0; part_index < part_run_ids_.size(); ++part_index) {
    if (IsDiscarded(part_index)) transaction.DiscardPart(static_cast<int>(part_index));
  }
  ABSL_RETURN_IF_ERROR(transaction.Commit());
  for (Callback& callback : callbacks_) {
    if (!IsDiscarded(callback.part_index)) callback.run();
  }
  return absl::OkStatus();
}

bool CommitGroup::IsDiscarded(size_t part_index) const {
  return part_index < part_run_ids_.size() && read_errors_.contains(part_run_ids_[part_index]);
}

}  // namespace daggerfleet
