// A run's policy versions, and the aliases `latest`, `best` and `stable`.

#ifndef DAGGERFLEET_SERVER_REGISTRY_REGISTRY_H_
#define DAGGERFLEET_SERVER_REGISTRY_REGISTRY_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// A view of one run's version records for the duration of one transaction. It modifies `state` in
// memory, and the caller writes `state` to the transaction. Not thread-safe.
class Registry {
 public:
  // The arguments must outlive the registry.
  Registry(const store::RunDefinition& run, store::RunState& state, Transaction& transaction)
      : run_(run), state_(state), transaction_(transaction) {}

  // Stores a version, which must have the next number, makes it `latest`, and prunes old policy
  // files. It also becomes `best` if the current `best` is unset or outdated, or if there is no
  // incumbent and `has_lower_loss` is true. Both losses must be measured on the same rows.
  // `onnx` is empty if the file is already stored.
  void PublishVersion(store::VersionRecord record, std::string onnx, bool has_lower_loss);

  // Adds the error of each labelled row of `batch` to the version that proposed its action.
  void RecordOnPolicyErrors(const v1::Batch& batch);

  // Appends the results on the version's next selection seeds, and returns its updated record.
  store::VersionRecord AddSelectionResults(int64_t number,
                                           std::span<const v1::EpisodeResult> results);

  // Returns the version that a candidate's returns are compared with: the winner of the comparisons
  // so far, else the initial policy, else 0.
  int64_t GetIncumbentVersion() const;
  // Makes the version the incumbent, and `best`.
  void SetIncumbentVersion(int64_t number);
  // Makes `best` the incumbent, unless it is unset or outdated. Only a comparison then replaces it.
  void DefendBestVersion();
  // Records that the version reaches the run's target, and makes it the incumbent.
  void RecordReachedTarget(int64_t number);
  // Forgets that the incumbent reaches the run's target.
  void ClearReachedTarget();
  // Forgets the selection results that a later comparison could use.
  void ClearSelectionResults();
  // For when versions cannot be evaluated: makes `latest` `best` if it has a lower loss and no
  // selection results. An initial policy is replaced only by a fit to a complete first round. The
  // incumbent does not change.
  void SelectLatestByLoss();

  // Call it after labels were removed. Every version but the initial policy loses `best` to the
  // next version. If less than a first round of labels is left, workers stop acting with them.
  void OutdateVersions();

  void SetCalibration(int64_t number, const v1::Calibration& calibration);

  // Points `stable` at the version `name`, or at its previous target if `name` is "previous".
  // FailedPrecondition: there is no previous target. Other errors are those of ResolveVersion().
  absl::StatusOr<v1::Version> PromoteVersion(std::string_view name);

  // Returns the version that `alias` points at, or 0 if it is unset.
  // InvalidArgument: `alias` is not latest, best or stable.
  absl::StatusOr<int64_t> ResolveAlias(std::string_view alias) const;

  // Returns the version that a follower of the valid `alias` may act with, or 0 if there is none.
  // Until the first round is complete or the run has its final fit, `latest` and `best` give the
  // initial policy instead.
  int64_t GetActingVersion(std::string_view alias) const;

  // Resolves an alias or a decimal number to a version whose policy file exists.
  // InvalidArgument: `name` is neither. NotFound: the version was not published, or was pruned,
  // or `name` is `latest` or `best` and all labels that trained it were removed.
  absl::StatusOr<int64_t> ResolveVersion(std::string_view name) const;

  // Returns the version with its derived fields: `own_loss`, `pruned` and `aliases`.
  v1::Version DescribeVersion(int64_t number) const;

  // Returns an empty record if the version does not exist.
  store::VersionRecord GetVersionRecord(int64_t number) const;

 private:
  // Returns the number of labels that complete the first round.
  int64_t ComputeRequiredLabels() const;
  // Returns 0 if there is no initial policy, or if its file was pruned.
  int64_t GetInitialVersion() const;
  bool IsOutdated(int64_t number) const;
  bool IsRetained(int64_t number) const;
  void PutVersionRecord(int64_t number, const store::VersionRecord& record);
  void SetBestVersion(const v1::Version& version);
  void PrunePolicyFiles();

  const store::RunDefinition& run_;
  store::RunState& state_;
  Transaction& transaction_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_REGISTRY_REGISTRY_H_
