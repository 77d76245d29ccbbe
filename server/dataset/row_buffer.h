// Storage for fixed-size rows: in memory up to a budget, and in a scratch file beyond it.

#ifndef DAGGERFLEET_SERVER_DATASET_ROW_BUFFER_H_
#define DAGGERFLEET_SERVER_DATASET_ROW_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daggerfleet/server/dataset/memory_budget.h"
#include "daggerfleet/server/dataset/scratch_file.h"

namespace daggerfleet {

// An append-only array of rows. A row reads the same from memory and from the file, so the budget
// does not affect training results.
//
// Append() and Fetch() throw std::system_error if the scratch file fails. Fetch() may be called
// concurrently; the other methods need exclusive access.
class RowBuffer {
 public:
  // `budget` must outlive the buffer. If it is null, all rows stay in memory.
  RowBuffer(int64_t row_bytes, MemoryBudget* budget);
  RowBuffer(const RowBuffer&) = delete;
  RowBuffer& operator=(const RowBuffer&) = delete;
  ~RowBuffer() { Clear(); }

  // Returns uninitialized storage for a new row, which the caller must fill before the next call.
  std::byte* Append();
  // Sets `rows[k]` to the address of row `indices[k]`. The addresses are valid until the calling
  // thread's next Fetch() on any buffer, or until this buffer is modified.
  void Fetch(std::span<const int64_t> indices, std::span<const std::byte*> rows) const;
  // Removes all rows and returns their memory to the budget.
  void Clear();

  int64_t row_count() const { return row_count_; }

 private:
  int64_t block_bytes() const { return row_bytes_ << log2_block_rows_; }
  // Charges the last block, which is full, to the budget, or spills it to the file.
  void SealLastBlock();

  const int64_t row_bytes_;
  const int log2_block_rows_;
  MemoryBudget* const budget_;
  int64_t row_count_ = 0;
  // Block i is null if it was spilled, to file offset i * block_bytes(). The last is in memory.
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  int64_t used_bytes_ = 0;
  int64_t spilled_bytes_ = 0;
  std::optional<ScratchFile> scratch_file_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_ROW_BUFFER_H_
