// Converts the runs of store formats 1 and 2 to segments.

#ifndef DAGGERFLEET_SERVER_STORE_MIGRATION_H_
#define DAGGERFLEET_SERVER_STORE_MIGRATION_H_

#include "absl/status/status.h"
#include "daggerfleet/server/store/store.h"

namespace daggerfleet {

// Converts each run that needs it, in commits of bounded size, and resumes an interrupted
// conversion. A batch that cannot be read is recorded as damaged. Nothing else may use `store`
// meanwhile. It reads only each run's state if no run needs it.
absl::Status MigrateStore(Store& store);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_MIGRATION_H_
