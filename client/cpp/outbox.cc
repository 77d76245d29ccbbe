#include "daggerfleet/client/cpp/outbox.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "daggerfleet/core/data/frame_codec.h"

namespace daggerfleet {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kStallTimeout{500};
// New batches are written at once. Acks are written, and failed writes retried, at this interval.
constexpr absl::Duration kJournalWriteInterval = absl::Milliseconds(500);
// A backlog is written in several transactions, so that a nearly full disk saves what fits.
constexpr int64_t kTransactionBytes = 16 * kMiB;

}  // namespace

Outbox::Outbox(std::unique_ptr<Journal> journal, int64_t max_bytes)
    : path_(journal ? journal->path() : ""), max_bytes_(max_bytes), journal_(std::move(journal)) {
  if (!path_.empty()) journal_writer_ = std::jthread([this] { RunJournalWriter(); });
}

absl::StatusOr<std::unique_ptr<Outbox>> Outbox::Recover(std::unique_ptr<Journal> journal) {
  ABSL_ASSIGN_OR_RETURN(std::vector<OutboxEntry> entries, journal->ListEntries());
  const int64_t last_acked = journal->hello().acked();
  auto outbox = std::make_unique<Outbox>(std::move(journal));
  const absl::MutexLock lock(outbox->mu_);
  outbox->is_recovered_ = true;
  outbox->is_dirty_ = true;
  outbox->last_acked_ = last_acked;
  for (OutboxEntry& entry : entries) {
    if (entry.number <= last_acked) continue;  // A refused batch is not sent again.
    outbox->unacked_steps_ += entry.step_count;
    outbox->unacked_bytes_ += entry.byte_count;
    outbox->unacked_.push_back(std::move(entry));
  }
  outbox->last_written_ = outbox->last_appended();
  return outbox;
}

Outbox::~Outbox() {
  const absl::MutexLock lock(mu_);
  is_closing_ = true;
}

void Outbox::SetCompression(const v1::Spaces& spaces, int jpeg_quality) {
  const absl::MutexLock lock(mu_);
  if (compression_ ? compression_->jpeg_quality == jpeg_quality
                   : !HasFrameColumns(spaces, jpeg_quality)) {
    return;
  }
  compression_ = std::make_shared<Compression>(spaces, jpeg_quality);
  if (!compressor_.joinable()) compressor_ = std::jthread([this] { RunCompressor(); });
}

int64_t Outbox::Append(v1::Batch batch) {
  const auto message = std::make_shared<v1::WorkerMessage>();
  const int64_t step_count = batch.rows();
  *message->mutable_delivery()->mutable_batch() = std::move(batch);
  const auto byte_count = static_cast<int64_t>(message->ByteSizeLong());
  const absl::MutexLock lock(mu_);
  const int64_t number = last_appended() + 1;
  message->mutable_delivery()->set_number(number);
  if (unacked_.empty()) last_progress_time_ = Clock::now();
  unacked_.emplace_back(number, step_count, byte_count, message);
  if (compression_ != nullptr) compression_jobs_.emplace_back(message, compression_);
  unacked_steps_ += step_count;
  unacked_bytes_ += byte_count;
  memory_bytes_ += byte_count;
  is_dirty_ = true;
  return number;
}

absl::StatusOr<std::shared_ptr<const v1::WorkerMessage>> Outbox::ReadMessage(int64_t number) {
  const auto is_ready = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return number <= last_compressed() || number > last_appended();
  };
  absl::ReleasableMutexLock lock(mu_, absl::Condition(&is_ready));
  if (number <= last_acked_ || number > last_appended()) {
    return absl::DataLossError(absl::StrFormat(
        "batch %d is not in the outbox: the last batch acked is %d, and the last appended is %d",
        number, last_acked_, last_appended()));
  }
  if (const auto& message = unacked_[number - last_acked_ - 1].message) return message;
  const std::shared_ptr<Journal> journal = journal_;
  lock.Release();
  return journal->ReadMessage(number);
}

void Outbox::Release(const v1::ServerMessage::Ack& ack) {
  const absl::MutexLock lock(mu_);
  for (; last_acked_ < std::min(ack.number(), last_compressed()); unacked_.pop_front()) {
    OutboxEntry& entry = unacked_.front();
    ++last_acked_;
    unacked_steps_ -= entry.step_count;
    unacked_bytes_ -= entry.byte_count;
    if (entry.message != nullptr) memory_bytes_ -= entry.byte_count;
    if (last_acked_ == ack.number() && !ack.refusal().empty() && journal_ != nullptr) {
      entry.refusal = ack.refusal();
      unwritten_refusals_.push_back(std::move(entry));
    }
  }
  last_written_ = std::max(last_written_, last_acked_);
  last_progress_time_ = Clock::now();
  is_dirty_ = true;
}

Outbox::SaveResult Outbox::Save(absl::Duration timeout) {
  const absl::MutexLock lock(mu_);
  const auto is_done = [this, last_number = last_appended()]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return path_.empty() || !write_status_.ok() ||
           (last_written_ >= last_number && unwritten_refusals_.empty());
  };
  mu_.AwaitWithTimeout(absl::Condition(&is_done), timeout);
  SaveResult result{.status = write_status_};
  for (const OutboxEntry& entry : unacked_) {
    (entry.message == nullptr ? result.saved_steps : result.unsaved_steps) += entry.step_count;
  }
  for (const OutboxEntry& entry : unwritten_refusals_) {
    if (entry.message != nullptr) result.unsaved_steps += entry.step_count;
  }
  return result;
}

Outbox::State Outbox::GetState() const {
  const absl::MutexLock lock(mu_);
  return {.last_acked = last_acked_,
          .last_appended = last_appended(),
          .unacked_steps = unacked_steps_,
          .is_full = unacked_bytes_ >= max_bytes_ || memory_bytes_ >= kMaxMemoryBytes,
          .is_stalled = !unacked_.empty() && Clock::now() - last_progress_time_ > kStallTimeout};
}

void Outbox::RunCompressor() {
  const auto has_work = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return is_closing_ || !compression_jobs_.empty();
  };
  for (;;) {
    absl::ReleasableMutexLock job_lock(mu_, absl::Condition(&has_work));
    if (compression_jobs_.empty()) return;
    const auto [message, compression] = compression_jobs_.front();
    job_lock.Release();

    EncodeFrameColumns(compression->spaces, compression->jpeg_quality,
                       *message->mutable_delivery()->mutable_batch());
    const auto byte_count = static_cast<int64_t>(message->ByteSizeLong());

    const absl::MutexLock lock(mu_);
    OutboxEntry& entry = unacked_[last_compressed() - last_acked_];
    const int64_t saved_bytes = std::exchange(entry.byte_count, byte_count) - byte_count;
    unacked_bytes_ -= saved_bytes;
    memory_bytes_ -= saved_bytes;
    compression_jobs_.pop_front();
  }
}

void Outbox::RunJournalWriter() {
  const auto has_backlog = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return last_written_ < last_compressed() || !unwritten_refusals_.empty();
  };
  const auto is_finished = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return is_closing_ && compression_jobs_.empty();
  };
  const auto should_write_now = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return is_finished() || (write_status_.ok() && has_backlog());
  };
  for (;;) {
    absl::ReleasableMutexLock snapshot_lock(mu_);
    mu_.AwaitWithTimeout(absl::Condition(&should_write_now), kJournalWriteInterval);
    // A recovered journal is closed, and so deleted, as soon as all its batches are acked.
    const bool is_last_pass = is_finished() || (is_recovered_ && unacked_.empty());
    const bool needs_write =
        std::exchange(is_dirty_, false) || has_backlog() || !write_status_.ok();
    const std::shared_ptr<Journal> journal = journal_;
    snapshot_lock.Release();

    const absl::Status status =
        needs_write ? WriteToJournal(*journal, kTransactionBytes) : absl::OkStatus();
    // If the disk is full, deleting the acked batches makes room for the next attempt.
    if (!status.ok()) WriteToJournal(*journal, /*max_bytes=*/0).IgnoreError();
    if (needs_write) journal->ReclaimSpace().IgnoreError();  // The file stays valid.
    LOG_IF_EVERY_N_SEC(ERROR, !status.ok(), 10) << status.message() << "; steps are kept in memory";

    const absl::MutexLock lock(mu_);
    write_status_ = status;
    if (is_last_pass && (!status.ok() || !has_backlog())) {
      journal_.reset();
      return;
    }
  }
}

absl::Status Outbox::WriteToJournal(Journal& journal, int64_t max_bytes) {
  absl::ReleasableMutexLock snapshot_lock(mu_);
  std::vector<OutboxEntry> entries = unwritten_refusals_;
  const auto refusal_count = std::ssize(unwritten_refusals_);
  const int64_t last_acked = last_acked_;
  int64_t last_in_snapshot = last_written_;
  for (int64_t byte_count = 0; byte_count < max_bytes && last_in_snapshot < last_compressed();) {
    entries.push_back(unacked_[last_in_snapshot++ - last_acked]);
    byte_count += entries.back().byte_count;
  }
  snapshot_lock.Release();

  ABSL_RETURN_IF_ERROR(journal.Update(entries, last_acked));

  // Batches may have been appended or acked during the write. Free only those that it wrote.
  const absl::MutexLock lock(mu_);
  unwritten_refusals_.erase(unwritten_refusals_.begin(),
                            unwritten_refusals_.begin() + refusal_count);
  for (; last_written_ < last_in_snapshot; ++last_written_) {
    OutboxEntry& entry = unacked_[last_written_ - last_acked_];
    entry.message.reset();
    memory_bytes_ -= entry.byte_count;
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
