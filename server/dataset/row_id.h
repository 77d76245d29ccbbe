// The identity of a stored row.

#ifndef DAGGERFLEET_SERVER_DATASET_ROW_ID_H_
#define DAGGERFLEET_SERVER_DATASET_ROW_ID_H_

#include <compare>
#include <cstdint>
#include <utility>

namespace daggerfleet {

// A row's position in the store. Stored batches are immutable and hidden rows keep their positions,
// so an id is unaffected by discards, retractions and restarts. Ids sort in commit order.
struct RowId {
  int64_t batch_number = 0;
  int64_t row = 0;  // In the stored batch, counting hidden rows.

  friend auto operator<=>(const RowId&, const RowId&) = default;

  template <typename State>
  friend State AbslHashValue(State state, const RowId& id) {
    return State::combine(std::move(state), id.batch_number, id.row);
  }
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_ROW_ID_H_
