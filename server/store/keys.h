// The keys of the database, and the type of the value at each. `run_id` is RunDefinition.id: a
// run's name is never part of a key or a path.

#ifndef DAGGERFLEET_SERVER_STORE_KEYS_H_
#define DAGGERFLEET_SERVER_STORE_KEYS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace daggerfleet::keys {

// The store format number, in decimal.
inline constexpr char kFormat[] = "format";
// Followed by a run id: a store.RunDefinition.
inline constexpr char kRunPrefix[] = "run/";
// Followed by the hash of a secret: a store.TokenRecord.
inline constexpr char kTokenPrefix[] = "token/";
// Followed by a run id and '/': every other record of that run.
inline constexpr char kDataPrefix[] = "data/";

// Followed by a segment id and '/': the batches, frames and indexes of that segment.
inline constexpr char kSegmentPrefix[] = "segment/";
// Followed by a segment id: a store.SegmentOwners.
inline constexpr char kOwnersPrefix[] = "owners/";

// The prefix of all keys of a run, except its definition and its segments.
inline std::string MakeDataPrefix(std::string_view run_id) {
  return absl::StrCat(kDataPrefix, run_id, "/");
}

// Returns the exclusive upper bound of the keys that start with `prefix`, which must end in '/'.
inline std::string MakePrefixEnd(std::string prefix) {
  ++prefix.back();
  return prefix;
}

// `number` is zero-padded, so that keys sort in numeric order.
inline std::string MakeNumberedKey(std::string_view run_id, std::string_view kind, int64_t number) {
  return absl::StrCat(MakeDataPrefix(run_id), kind, absl::Dec(number, absl::kZeroPad16));
}

// A store.RunDefinition.
inline std::string MakeDefinitionKey(std::string_view run_id) {
  return absl::StrCat(kRunPrefix, run_id);
}

// A store.RunState.
inline std::string MakeStateKey(std::string_view run_id) {
  return MakeDataPrefix(run_id) + "state";
}

// A store.Checkpoint.
inline std::string MakeCheckpointKey(std::string_view run_id) {
  return MakeDataPrefix(run_id) + "checkpoint";
}

// A store.StreamRecord.
inline std::string MakeStreamKey(std::string_view run_id, std::string_view stream_id) {
  return absl::StrCat(MakeDataPrefix(run_id), "stream/", stream_id);
}

// A store.SegmentList.
inline std::string MakeSegmentListKey(std::string_view run_id) {
  return MakeDataPrefix(run_id) + "segments";
}

// A store.EpisodeUpdate, numbered from 0.
inline std::string MakeEpisodeUpdateKey(std::string_view run_id, int64_t number) {
  return MakeNumberedKey(run_id, "update/", number);
}

inline std::string MakeDiscardPrefix(std::string_view run_id) {
  return MakeDataPrefix(run_id) + "discard/";
}

// A store.EpisodeRowCount that names a discarded episode, numbered from 0.
inline std::string MakeDiscardKey(std::string_view run_id, int64_t number) {
  return MakeNumberedKey(run_id, "discard/", number);
}

// A store.VersionRecord, numbered from 1.
inline std::string MakeVersionKey(std::string_view run_id, int64_t version) {
  return MakeNumberedKey(run_id, "version/", version);
}

// The ONNX file of a version.
inline std::string MakePolicyKey(std::string_view run_id, int64_t version) {
  return MakeNumberedKey(run_id, "policy/", version);
}

// A store.SegmentOwners.
inline std::string MakeOwnersKey(std::string_view segment_id) {
  return absl::StrCat(kOwnersPrefix, segment_id);
}

// The prefix of a segment's keys, or of those of one `kind`.
inline std::string MakeSegmentPrefix(std::string_view segment_id, std::string_view kind = "") {
  return absl::StrCat(kSegmentPrefix, segment_id, "/", kind);
}

// The kinds of a segment's records. Batch numbers in their keys count from the segment's start.
inline constexpr char kBatchKind[] = "batch/";
inline constexpr char kFrameKind[] = "frame/";
inline constexpr char kLabelKind[] = "label/";
inline constexpr char kEpisodeKind[] = "episode/";
inline constexpr char kSpanKind[] = "span/";

inline std::string MakeSegmentKey(std::string_view segment_id, std::string_view kind,
                                  int64_t number) {
  return absl::StrCat(kSegmentPrefix, segment_id, "/", kind, absl::Hex(number, absl::kZeroPad16));
}

// A store.BatchRecord.
inline std::string MakeBatchRecordKey(std::string_view segment_id, int64_t batch_number) {
  return MakeSegmentKey(segment_id, kBatchKind, batch_number);
}

// The prefix of the frames of a batch.
inline std::string MakeFramePrefix(std::string_view segment_id, int64_t batch_number) {
  return MakeSegmentKey(segment_id, kFrameKind, batch_number) + "/";
}

// A v1.Column.Frame. `field_index` is an index in `Spaces.observation`.
inline std::string MakeFrameKey(std::string_view segment_id, int64_t batch_number, int field_index,
                                int64_t row) {
  return absl::StrCat(MakeFramePrefix(segment_id, batch_number),
                      absl::Hex(field_index, absl::kZeroPad2), "/",
                      absl::Hex(row, absl::kZeroPad8));
}

// A store.LabelIndexEntry.
inline std::string MakeLabelIndexKey(std::string_view segment_id, int64_t batch_number) {
  return MakeSegmentKey(segment_id, kLabelKind, batch_number);
}

// A store.EpisodeRecord.
inline std::string MakeEpisodeKey(std::string_view segment_id, int64_t episode_id) {
  return MakeSegmentKey(segment_id, kEpisodeKind, episode_id);
}

// A store.Span, numbered from 0 within the episode and the segment.
inline std::string MakeSpanKey(std::string_view segment_id, int64_t episode_id, int64_t number) {
  return absl::StrCat(MakeSegmentKey(segment_id, kSpanKind, episode_id), "/",
                      absl::Hex(number, absl::kZeroPad8));
}

// The inverse of MakeSegmentKey(), which ignores a suffix. Returns nullopt for any other key.
inline std::optional<int64_t> ParseSegmentKey(std::string_view key, std::string_view segment_id,
                                              std::string_view kind) {
  int64_t number = 0;
  if (absl::ConsumePrefix(&key, MakeSegmentPrefix(segment_id, kind)) &&
      absl::SimpleHexAtoi(key.substr(0, key.find('/')), &number)) {
    return number;
  }
  return std::nullopt;
}

}  // namespace daggerfleet::keys

#endif  // DAGGERFLEET_SERVER_STORE_KEYS_H_
