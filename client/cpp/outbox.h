// Keeps a stream's batches until the server has made them durable.

#ifndef DAGGERFLEET_CLIENT_CPP_OUTBOX_H_
#define DAGGERFLEET_CLIENT_CPP_OUTBOX_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/client/cpp/journal.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {

// Thread-safe. One background thread compresses images, and another moves batches from memory to
// the journal, so only ReadMessage(), Save() and the destructor block. While journal writes fail,
// batches stay in memory and can still be sent.
class Outbox {
 public:
  // The limit on unacked batches that are not on disk. The Python SDK has the same limit.
  static constexpr int64_t kMaxMemoryBytes = 1024 * kMiB;

  struct State {
    int64_t last_acked = 0;     // A sequence number, or 0 for none.
    int64_t last_appended = 0;  // A sequence number, or 0 for none.
    int64_t unacked_steps = 0;
    // The unacked batches have reached `max_bytes`, or those in memory kMaxMemoryBytes.
    bool is_full = false;
    // A batch has been waiting for 500 ms, and no ack has arrived in that time.
    bool is_stalled = false;
  };

  struct SaveResult {
    int64_t saved_steps = 0;  // The unacked steps that are in the journal.
    // The steps that are only in memory: unacked ones, and refused ones that should be in the
    // journal.
    int64_t unsaved_steps = 0;
    absl::Status status;  // Of the last journal write.
  };

  // Creates the outbox of a new stream. If `journal` is null, batches are kept only in memory.
  explicit Outbox(std::unique_ptr<Journal> journal = nullptr,
                  int64_t max_bytes = std::numeric_limits<int64_t>::max());
  // Loads the unacked batches of an orphaned journal. A recovered outbox is read-only: a copy of
  // the file may exist elsewhere, and two different batches must never share a sequence number.
  static absl::StatusOr<std::unique_ptr<Outbox>> Recover(std::unique_ptr<Journal> journal);
  // Writes the remaining batches and acks to the journal.
  ~Outbox();

  // Applies EncodeFrameColumns() to the batches that are appended from now on. Until a batch is
  // compressed, it counts toward the limits with its raw size.
  void SetCompression(const v1::Spaces& spaces, int jpeg_quality) ABSL_LOCKS_EXCLUDED(mu_);

  // Returns the batch's sequence number. Accepts the batch even if the outbox is full, so that no
  // recorded step is lost; callers must stop collecting while State::is_full.
  int64_t Append(v1::Batch batch) ABSL_LOCKS_EXCLUDED(mu_);
  // Returns the message that carries an unacked batch, from memory or from the journal.
  // DataLoss: `number` is not an unacked batch, or the journal cannot be read.
  absl::StatusOr<std::shared_ptr<const v1::WorkerMessage>> ReadMessage(int64_t number)
      ABSL_LOCKS_EXCLUDED(mu_);
  // Drops the batches up to and including `ack.number`. If the ack is a refusal, that batch stays
  // in the journal with the reason. Idempotent.
  void Release(const v1::ServerMessage::Ack& ack) ABSL_LOCKS_EXCLUDED(mu_);

  // Blocks until the batches so far are in the journal, a write fails, or `timeout` has passed.
  SaveResult Save(absl::Duration timeout) ABSL_LOCKS_EXCLUDED(mu_);

  State GetState() const ABSL_LOCKS_EXCLUDED(mu_);
  // The path of the journal, or empty if there is none.
  const std::string& path() const { return path_; }
  bool is_recovered() const { return is_recovered_; }

 private:
  struct Compression {
    v1::Spaces spaces;
    int jpeg_quality = 0;
  };
  struct CompressionJob {
    std::shared_ptr<v1::WorkerMessage> message;
    std::shared_ptr<const Compression> compression;
  };

  void RunCompressor() ABSL_LOCKS_EXCLUDED(mu_);
  void RunJournalWriter() ABSL_LOCKS_EXCLUDED(mu_);
  // Writes the refusals, the last ack, and new batches until they exceed `max_bytes`.
  absl::Status WriteToJournal(Journal& journal, int64_t max_bytes) ABSL_LOCKS_EXCLUDED(mu_);
  // Every batch up to this number is final, and may be sent or written.
  int64_t last_compressed() const ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return last_appended() - std::ssize(compression_jobs_);
  }
  int64_t last_appended() const ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return last_acked_ + std::ssize(unacked_);
  }

  const std::string path_;
  const int64_t max_bytes_;
  bool is_recovered_ = false;  // Constant once Recover() has returned.

  mutable absl::Mutex mu_;
  std::shared_ptr<Journal> journal_ ABSL_GUARDED_BY(mu_);
  std::deque<OutboxEntry> unacked_ ABSL_GUARDED_BY(mu_);  // Numbered from last_acked_ + 1.
  std::vector<OutboxEntry> unwritten_refusals_ ABSL_GUARDED_BY(mu_);
  std::shared_ptr<const Compression> compression_ ABSL_GUARDED_BY(mu_);
  std::deque<CompressionJob> compression_jobs_ ABSL_GUARDED_BY(mu_);  // For the newest batches.
  absl::Status write_status_ ABSL_GUARDED_BY(mu_);
  int64_t last_acked_ ABSL_GUARDED_BY(mu_) = 0;
  // Every batch up to this number is either in the journal or acked.
  int64_t last_written_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t unacked_steps_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t unacked_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t memory_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  // The time of the last ack, or of the last append to an empty outbox.
  std::chrono::steady_clock::time_point last_progress_time_ ABSL_GUARDED_BY(mu_);
  bool is_dirty_ ABSL_GUARDED_BY(mu_) = false;
  bool is_closing_ ABSL_GUARDED_BY(mu_) = false;

  // Declared last, so that they are joined first.
  std::jthread compressor_;
  std::jthread journal_writer_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CLIENT_CPP_OUTBOX_H_
