#include "daggerfleet/server/dataset/row_buffer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {

RowBuffer::RowBuffer(int64_t row_bytes, MemoryBudget* budget)
    : row_bytes_(row_bytes),
      // A block holds 0.5 to 1 MiB, or a single larger row.
      log2_block_rows_(std::bit_width(static_cast<uint64_t>(kMiB / 2 / row_bytes))),
      budget_(budget) {}

void RowBuffer::Clear() {
  scratch_file_.reset();
  blocks_.clear();
  row_count_ = 0;
  if (budget_ == nullptr) return;
  budget_->used_bytes -= std::exchange(used_bytes_, 0);
  budget_->spilled_bytes -= std::exchange(spilled_bytes_, 0);
}

std::byte* RowBuffer::Append() {
  if (row_count_ >> log2_block_rows_ == std::ssize(blocks_)) {
    if (budget_ != nullptr && row_count_ > 0) SealLastBlock();
    blocks_.push_back(std::make_unique_for_overwrite<std::byte[]>(block_bytes()));
  }
  return blocks_.back().get() + row_count_++ * row_bytes_ % block_bytes();
}

void RowBuffer::SealLastBlock() {
  if (budget_->TryReserve(block_bytes())) {
    used_bytes_ += block_bytes();
    return;
  }
  if (!scratch_file_) scratch_file_.emplace(budget_->scratch_directory);
  const int64_t offset = (std::ssize(blocks_) - 1) * block_bytes();
  scratch_file_->Write(offset, {blocks_.back().get(), static_cast<size_t>(block_bytes())});
  blocks_.back().reset();
  spilled_bytes_ += block_bytes();
  budget_->spilled_bytes += block_bytes();
}

void RowBuffer::Fetch(std::span<const int64_t> indices, std::span<const std::byte*> rows) const {
  thread_local std::vector<std::byte> read_buffer;
  if (scratch_file_) {
    read_buffer.resize(std::max(read_buffer.size(), indices.size() * row_bytes_));
  }
  const auto get_buffer_row = [&](size_t k) {
    return std::span(read_buffer).subspan(k * row_bytes_, row_bytes_);
  };
  const int64_t block_row_mask = (int64_t{1} << log2_block_rows_) - 1;
  std::vector<size_t> page_cache_misses;
  for (size_t k = 0; k < indices.size(); ++k) {
    if (const std::byte* block = blocks_[indices[k] >> log2_block_rows_].get()) {
      rows[k] = block + (indices[k] & block_row_mask) * row_bytes_;
      continue;
    }
    rows[k] = get_buffer_row(k).data();
    // Submit all disk reads before blocking on any of them.
    if (!scratch_file_->ReadIfCached(indices[k] * row_bytes_, get_buffer_row(k)))
      page_cache_misses.push_back(k);
  }
  for (const size_t k : page_cache_misses)
    scratch_file_->Read(indices[k] * row_bytes_, get_buffer_row(k));
}

}  // namespace daggerfleet
