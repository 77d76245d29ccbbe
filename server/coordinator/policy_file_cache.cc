#include "daggerfleet/server/coordinator/policy_file_cache.h"

#include <optional>

#include "absl/strings/str_format.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/coordinator/gating.h"
#include "daggerfleet/server/onnx/metadata.h"
#include "daggerfleet/server/store/keys.h"

namespace daggerfleet {
namespace {

// `stored` is the result of reading the file of `version`.
absl::StatusOr<PolicyFile> MakePolicyFile(const v1::Version& version,
                                          absl::StatusOr<std::optional<std::string>> stored) {
  if (stored.ok() && !*stored) stored = absl::DataLossError("it is missing");
  if (!stored.ok())
    return PrefixError(absl::StrFormat("the file of version %d", version.number()),
                       stored.status());
  std::string bytes = std::move(*stored).value_or("");
  AppendThresholdsMetadata(version.thresholds(), bytes);
  return PolicyFile{.version = version.number(),
                    .bytes = std::make_shared<const std::string>(std::move(bytes))};
}

}  // namespace

PolicyFile PolicyFileCache::GetPolicyFile(CommitGroup& group, int64_t version) {
  const store::VersionRecord record = run_.GetRegistry(group).GetVersionRecord(version);
  if (file_.version != version) {
    file_ = MakePolicyFile(record.version(),
                           group.transaction.TryGet(keys::MakePolicyKey(run_.id(), version)))
                .value_or(
                    PolicyFile{.version = version, .bytes = std::make_shared<const std::string>()});
  }
  file_.gate = MakeGate(run_.config(), run_.state(), record);
  return file_;
}

PolicyFileReader PolicyFileCache::CreateReader(CommitGroup& group, int64_t version) const {
  if (file_.version == version && !file_.bytes->empty()) return [file = file_] { return file; };
  // The snapshot keeps the file if it is pruned before it is read.
  return [snapshot = std::shared_ptr(group.transaction.store().CreateSnapshot()),
          key = keys::MakePolicyKey(run_.id(), version),
          record = run_.GetRegistry(group).GetVersionRecord(version)] {
    return MakePolicyFile(record.version(), snapshot->Get(key));
  };
}

}  // namespace daggerfleet
