// Records in a segment which imports it holds, so that a fork recognizes its source's imports.

#ifndef DAGGERFLEET_SERVER_STORE_IMPORT_MARKERS_H_
#define DAGGERFLEET_SERVER_STORE_IMPORT_MARKERS_H_

#include <string_view>

#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Marks the run's open segment, if it has one.
void MarkImport(Transaction& transaction, const store::RunState& state, std::string_view stream_id);

// Whether one of the run's segments has the marker.
bool HasImport(Transaction& transaction, std::string_view run_id, std::string_view stream_id);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_IMPORT_MARKERS_H_
