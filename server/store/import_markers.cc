#include "daggerfleet/server/store/import_markers.h"

#include <algorithm>
#include <string>

#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/store/dataset.pb.h"

namespace daggerfleet {
namespace {

// Its value is empty.
std::string MakeImportKey(const store::Segment& segment, std::string_view stream_id) {
  return absl::StrCat(keys::MakeSegmentPrefix(segment.id(), "import/"), stream_id);
}

}  // namespace

void MarkImport(Transaction& transaction, const store::RunState& state,
                std::string_view stream_id) {
  if (state.has_open_segment()) transaction.Put(MakeImportKey(state.open_segment(), stream_id), "");
}

bool HasImport(Transaction& transaction, std::string_view run_id, std::string_view stream_id) {
  const auto list = transaction.GetRecord<store::SegmentList>(keys::MakeSegmentListKey(run_id));
  return std::ranges::any_of(list.segments(), [&](const store::Segment& segment) {
    return transaction.Get(MakeImportKey(segment, stream_id)).has_value();
  });
}

}  // namespace daggerfleet
