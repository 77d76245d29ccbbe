// The consistency check behind `daggerfleet check`, `restore` and `repair`.

#ifndef DAGGERFLEET_SERVER_STORE_CHECK_H_
#define DAGGERFLEET_SERVER_STORE_CHECK_H_

#include <cstdint>
#include <set>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// Returns the versions whose policy files the store must have.
std::set<int64_t> ListStoredPolicies(const store::RunState& state);

// Reads every value, compares each run's counters with its records, and loads every policy. It
// works on a snapshot, so it does not block commits. A damaged value is not an error: it is listed
// in `quarantined`, and reported to the store.
// DataLoss: the message describes the first inconsistency.
// Cancelled: `should_continue`, which is polled for each record, returned false.
absl::StatusOr<v1::CheckResponse> CheckStore(
    const Store& store, absl::FunctionRef<bool()> should_continue = [] { return true; });

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_CHECK_H_
