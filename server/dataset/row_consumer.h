// The interface of everything that is derived from a dataset's labels.

#ifndef DAGGERFLEET_SERVER_DATASET_ROW_CONSUMER_H_
#define DAGGERFLEET_SERVER_DATASET_ROW_CONSUMER_H_

#include <span>

#include "daggerfleet/server/dataset/label_weights.h"
#include "daggerfleet/server/dataset/row_id.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// Receives each label that training uses once: the visible, labelled rows of the episodes that
// `Config.sampling` does not exclude. A row's label index is the number of rows that were consumed
// before it. All methods are called by Dataset::CatchUp(), on the caller's thread.
class RowConsumer {
 public:
  virtual ~RowConsumer() = default;

  // Removes all rows. The dataset then delivers its labels again, from label index 0.
  virtual void ClearRows() = 0;
  // `batch` is valid and not empty, its observations are decoded, and every row is labelled.
  // `ids[i]` identifies its row i. May throw std::system_error if a scratch file fails.
  virtual void ConsumeRows(const v1::Batch& batch, std::span<const RowId> ids) = 0;
  // Called at the end of a catch-up that changed the rows or their weights, with the weights of all
  // rows consumed so far. The reference is valid only during the call.
  virtual void SetWeights(const LabelWeights& /*weights*/) {}
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_ROW_CONSUMER_H_
