#include "daggerfleet/server/coordinator/ingest.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/episode_attributes.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/core/util/log.h"
#include "daggerfleet/server/coordinator/assignments.h"
#include "daggerfleet/server/coordinator/episode_seeds.h"
#include "daggerfleet/server/coordinator/quiet_episodes.h"
#include "daggerfleet/server/coordinator/stream_clock.h"
#include "daggerfleet/server/coordinator/training_outcomes.h"
#include "daggerfleet/server/dataset/sampling_rules.h"
#include "daggerfleet/server/store/import_markers.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/segments.h"

namespace daggerfleet {

namespace {

constexpr int64_t kMaxBatchNumber = int64_t{1} << 40;

bool HasAssignment(const v1::Batch& batch) {
  return batch.assignment() != 0 || batch.purpose() != v1::Batch::TRAINING;
}

void UpdateSessionCounters(const v1::Batch& batch, Session& session) {
  if (batch.rows() == 0) return;
  session.step_count += batch.rows();
  session.label_count += CountLabels(batch);
  session.acting_version = ScalarColumn<int64_t>(batch, "version")[batch.rows() - 1];
}

int64_t GetLastEpisode(const v1::Batch& batch) {
  return ScalarColumn<int64_t>(batch, "episode")[batch.rows() - 1];
}

}  // namespace

absl::Status Ingest::ValidateHello(const v1::Hello& hello) const {
  if (hello.stream_id().empty() || std::ssize(hello.stream_id()) > kMaxNameBytes) {
    return InvalidArgument("stream_id: expected 1 to %d bytes, got %d", kMaxNameBytes,
                           hello.stream_id().size());
  }
  if (std::ssize(hello.source()) > kMaxNameBytes) {
    return InvalidArgument("source: expected at most %d bytes, got %d", kMaxNameBytes,
                           hello.source().size());
  }
  if (hello.acked() < 0 || hello.acked() > kMaxBatchNumber) {
    return InvalidArgument("acked: expected 0 to %d, got %d", kMaxBatchNumber, hello.acked());
  }
  if (!std::isfinite(hello.time())) {
    return InvalidArgument("time: expected a finite number, got %g", hello.time());
  }
  return CheckSameSpaces(run_.definition().spaces(), hello.spaces(),
                         absl::StrFormat("run '%s'", run_.config().name()));
}

absl::Status Ingest::ClaimStream(CommitGroup& group, const v1::Hello& hello, const Sender& sender) {
  const std::string key = keys::MakeStreamKey(run_.id(), hello.stream_id());
  auto stream = group.transaction.GetRecord<store::StreamRecord>(key);
  // A worker cannot start without the server, so a new stream has no older rows. That does not hold
  // for one that is moved from another run, or that a restore has removed.
  if (stream.ByteSizeLong() == 0 && hello.acked() == 0 && !hello.run().id().empty()) {
    stream.set_newest_time(sender.hello_time);
  }
  ABSL_RETURN_IF_ERROR(ClaimOwnership(sender, stream));
  group.transaction.PutRecord(key, stream);
  return absl::OkStatus();
}

int64_t Ingest::ResumeStream(CommitGroup& group, const v1::Hello& hello) {
  const std::string key = keys::MakeStreamKey(run_.id(), hello.stream_id());
  auto stream = group.transaction.GetRecord<store::StreamRecord>(key);
  if (!stream.has_joined()) {
    run_.mutable_status().set_joined_workers(run_.status().joined_workers() + 1);
    stream.set_has_joined(true);
    group.transaction.PutRecord(key, stream);
  }
  if (hello.acked() <= stream.high_water_mark()) return stream.lost_batches();

  // The worker has deleted its acked batches, so skipping them lets it deliver the later ones.
  // Without a run id, the stream is being moved from another run, which has those batches.
  const int64_t lost_count =
      hello.run().id().empty() ? 0 : hello.acked() - stream.high_water_mark();
  if (lost_count > 0) {
    LogEvent(kError, "batches_lost",
             {{"run", run_.config().name()}, {"source", hello.source()}, {"batches", lost_count}});
  }
  run_.mutable_status().set_lost_batches(run_.status().lost_batches() + lost_count);
  stream.set_lost_batches(stream.lost_batches() + lost_count);
  stream.set_high_water_mark(hello.acked());
  group.transaction.PutRecord(key, stream);
  return stream.lost_batches();
}

absl::Status Ingest::DeliverBatch(CommitGroup& group, Session& session, int64_t number,
                                  PreparedBatch& batch) {
  const std::string key = keys::MakeStreamKey(run_.id(), session.hello.stream_id());
  auto stream = group.transaction.GetRecord<store::StreamRecord>(key);
  if (stream.origin() == 0) {
    stream.set_origin(AllocateOrigin());
    stream.set_episode_id_limit(0);
  }
  if (number < 1 || number > stream.high_water_mark() + 1) {
    // The worker still has the missing batches, and sends them again when it reconnects.
    return {
        number < 1 ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kUnavailable,
        absl::StrFormat("number: expected 1 to %d, got %d", stream.high_water_mark() + 1, number)};
  }
  // An invalid duplicate is rejected again, because the first ack may have been lost.
  absl::Status rejection = batch.validation_status();
  if (number > stream.high_water_mark()) {
    credits_.SpendCredits(session, std::max<int64_t>(batch.fields().expert_calls(), 0));
    if (rejection.ok()) {
      UpdateSessionCounters(batch.fields(), session);
      rejection = AcceptBatch(group, session, stream, batch);
    }
    if (!rejection.ok()) {
      run_.mutable_status().set_refused_batches(run_.status().refused_batches() + 1);
      LogEvent(kWarning, "batch_refused",
               {{"run", run_.config().name()},
                {"source", session.hello.source()},
                {"reason", rejection.message()}});
    }
    stream.set_high_water_mark(number);
    group.transaction.PutRecord(key, stream);
  }
  v1::ServerMessage message;
  message.mutable_ack()->set_number(number);
  message.mutable_ack()->set_refusal(rejection.message());
  session.Send(group, std::move(message));
  return absl::OkStatus();
}

int64_t Ingest::AllocateOrigin() { return ComputeStreamOrigin(run_.AllocateSerial()); }

absl::StatusOr<v1::AddDataResponse> Ingest::CommitImport(CommitGroup& group, const v1::Hello& hello,
                                                         const Sender& sender,
                                                         const StagedImport* staged,
                                                         std::span<PreparedBatch> batches) {
  ABSL_RETURN_IF_ERROR(ValidateHello(hello));
  for (const PreparedBatch& batch : batches) ABSL_RETURN_IF_ERROR(batch.validation_status());
  const std::string key = keys::MakeStreamKey(run_.id(), hello.stream_id());
  auto stream = group.transaction.GetRecord<store::StreamRecord>(key);
  v1::AddDataResponse response;
  // Any token may repeat an import, whose id can be a hash of its content.
  response.set_repeated(stream.high_water_mark() > 0 ||
                        HasImport(group.transaction, run_.id(), hello.stream_id()));
  if (stream.has_joined() || !response.repeated()) {
    ABSL_RETURN_IF_ERROR(ClaimOwnership(sender, stream));
  }
  if (response.repeated()) return response;

  const int64_t previous_label_count = run_.status().labels();
  if (staged != nullptr) {
    AppendStagedImport(group, *staged);
    stream.set_high_water_mark(staged->segment.batch_count);
  } else {
    const int64_t origin = AllocateOrigin();
    int64_t episode_id_limit = 0;
    for (PreparedBatch& batch : batches) {
      QualifyEpisodes(batch.mutable_fields(), origin);
      AppendBatch(group, batch, episode_id_limit, /*quiet_episode_count=*/0);
      episode_id_limit = std::max(episode_id_limit, ComputeEpisodeIdLimit(batch.fields()));
    }
    stream.set_high_water_mark(std::ssize(batches));
  }
  run_.mutable_state().set_imported_labels(run_.state().imported_labels() + run_.status().labels() -
                                           previous_label_count);
  MarkImport(group.transaction, run_.state(), hello.stream_id());
  run_.AdoptElementNames(group, hello.spaces());
  group.transaction.PutRecord(key, stream);
  return response;
}

absl::StatusOr<v1::EpisodeAttributes> Ingest::UpdateEpisode(
    CommitGroup& group, const v1::UpdateEpisodeRequest& request) {
  const v1::EpisodeAttributes& update = request.attributes();
  ABSL_RETURN_IF_ERROR(ValidateEpisodeAttributes(update));
  if (request.clear_success() && update.has_success()) {
    return InvalidArgument("clear_success: expected false, because `success` is set");
  }
  DatasetWriter writer = GetWriter(group);
  ABSL_ASSIGN_OR_RETURN(std::optional<StoredEpisode> episode, writer.FindEpisode(update.episode()));
  if (!episode) {
    return absl::NotFoundError(
        absl::StrFormat("run '%s' has no episode %d", run_.config().name(), update.episode()));
  }
  const double weight = ComputeEpisodeWeight(run_.config().sampling(), *episode);
  writer.UpdateEpisode(update, request.clear_success());
  if (episode->totals.label_count() > 0) {
    HandleWeightChanges(group, {{episode->id, weight}}, /*may_restart=*/true);
  }

  // Correcting the outcome of an old episode does not make it recent.
  const bool is_recent = !episode->attributes.has_success() ||
                         std::ranges::contains(run_.state().recent_outcomes(), episode->id,
                                               &store::EpisodeOutcome::episode);
  if (request.clear_success()) {
    episode->attributes.clear_success();
    SetRecentOutcome(episode->id, std::nullopt, run_.mutable_state());
  } else if (update.has_success() && is_recent) {
    SetRecentOutcome(episode->id, update.success(), run_.mutable_state());
  }
  MergeEpisodeAttributes(update, episode->attributes);
  return episode->attributes;
}

void Ingest::ApplyRetractions(CommitGroup& group, Retractions retractions, const RowCount& change) {
  DatasetWriter writer = GetWriter(group);
  writer.SetRetractions(std::move(retractions), change);
  for (const store::EpisodeOutcome& outcome : auto(run_.state().recent_outcomes())) {
    if (const auto episode = writer.FindEpisode(outcome.episode()); episode.ok() && !*episode) {
      SetRecentOutcome(outcome.episode(), std::nullopt, run_.mutable_state());
    }
  }
  RestartTraining(group);
  run_.ApplyEvent(lifecycle::RetryRequested{}, group.now);
  training_.HandleLabelChange(group.now);
}

void Ingest::BeginPurge() {
  store::RunState& state = run_.mutable_state();
  SealSegment(state);
  if (std::ranges::all_of(state.retractions(), &v1::Retraction::purged)) return;
  for (v1::Retraction& retraction : *state.mutable_retractions()) retraction.set_purged(true);
  // This aborts an undo that is in progress.
  state.set_retraction_revision(state.retraction_revision() + 1);
}

void Ingest::QuarantineRecord(CommitGroup& group, std::string_view key) {
  DatasetWriter writer = GetWriter(group);
  const std::optional<int64_t> number = writer.FindBatchNumber(key);
  if (!number || std::ranges::contains(run_.state().damaged_batches(), *number)) return;
  const absl::StatusOr<RowCount> hidden = writer.QuarantineBatch(*number);
  if (!hidden.ok()) {
    LogEvent(
        kError, "quarantine_failed",
        {{"run", run_.config().name()}, {"batch", *number}, {"reason", hidden.status().message()}});
    return;
  }
  LogEvent(kError, "batch_quarantined",
           {{"run", run_.config().name()},
            {"batch", *number},
            {"steps", hidden->steps},
            {"labels", hidden->labels}});
  if (hidden->labels > 0) HandleRemovedLabels(group, *number);
}

DatasetWriter Ingest::GetWriter(CommitGroup& group) {
  return {group.transaction, run_.definition(), run_.mutable_state()};
}

absl::Status Ingest::AcceptBatch(CommitGroup& group, Session& session, store::StreamRecord& stream,
                                 PreparedBatch& batch) {
  v1::Batch& fields = batch.mutable_fields();
  fields.set_source(session.hello.source());
  fields.set_token(stream.token());
  if (session.hello.has_time()) {
    AlignBatchClock(batch.arrival_time(), stream, batch.storable().record);
  }
  if (HasAssignment(fields)) return AcceptAssignedBatch(group, session, stream, batch);

  const int64_t quiet_episode_count = CountQuietEpisodes(fields, stream);
  // A program watches every step, but a person may be absent. So episodes without a program expert
  // count only if the user has set `quiet_episodes`.
  const bool is_watched =
      session.has_program_expert() || run_.definition().user_config().has_quiet_episodes();
  QualifyEpisodes(fields, stream.origin());
  AppendBatch(group, batch,
              stream.has_episode_id_limit() ? stream.episode_id_limit() : kNoEpisodeIdLimit,
              is_watched ? quiet_episode_count : 0);
  if (stream.has_episode_id_limit()) {
    stream.set_episode_id_limit(std::max(stream.episode_id_limit(), ComputeEpisodeIdLimit(fields)));
  }
  if (fields.rows() > 0) {
    session.newest_episode = GetLastEpisode(fields);
    stream.mutable_open_episode()->set_episode(GetLastEpisode(fields));
  }
  if (fields.has_discard() && fields.discard() == stream.open_episode().episode()) {
    ABSL_RETURN_IF_ERROR(DiscardEpisode(group, fields.discard()));
    stream.clear_open_episode();
    session.newest_episode.reset();
  }
  return absl::OkStatus();
}

absl::Status Ingest::AcceptAssignedBatch(CommitGroup& group, Session& session,
                                         store::StreamRecord& stream, PreparedBatch& batch) {
  ABSL_ASSIGN_OR_RETURN(const bool has_new_rows,
                        AcceptAssignmentBatch(run_.definition(), run_.mutable_state(), batch));
  v1::Batch& fields = batch.mutable_fields();
  if (!has_new_rows) {
    // The attributes of an episode may follow its last row, or be replayed with duplicate rows.
    if (fields.episodes().empty()) return absl::OkStatus();
    v1::Batch updates;
    updates.set_assignment(fields.assignment());
    *updates.mutable_episodes() = std::move(*fields.mutable_episodes());
    fields = std::move(updates);
  }
  const int64_t quiet_episode_count = has_new_rows ? CountQuietEpisodes(fields, stream) : 0;
  QualifyEpisodes(fields, ComputeAssignmentOrigin(fields.assignment()));
  AppendBatch(group, batch, kNoEpisodeIdLimit, quiet_episode_count);
  if (fields.rows() > 0) session.newest_episode = GetLastEpisode(fields);
  return absl::OkStatus();
}

void Ingest::AppendBatch(CommitGroup& group, PreparedBatch& batch, int64_t episode_id_limit,
                         int64_t quiet_episode_count) {
  const v1::Batch& fields = batch.fields();
  const EpisodeWeights weights = ReadAffectedWeights(group, fields);
  const RowCount visible = GetWriter(group).AppendBatch(batch.storable(), episode_id_limit);
  RecordTrainingEpisodes(fields, run_.mutable_state());
  if (visible.steps == fields.rows()) run_.GetRegistry(group).RecordOnPolicyErrors(fields);
  scheduler_.RecordBatch(visible.labels, quiet_episode_count);
  if (visible.labels > 0) training_.HandleLabelChange(group.now);
  // Episodes end all the time during collection, which restarts would keep from converging.
  HandleWeightChanges(group, weights, /*may_restart=*/false);
}

void Ingest::AppendStagedImport(CommitGroup& group, const StagedImport& staged) {
  store::RunState& state = run_.mutable_state();
  GetWriter(group).AppendSegment(staged.segment);
  state.set_max_episode_length(std::max(state.max_episode_length(), staged.max_episode_length));
  RecordTrainingEpisodes(staged.recent_episodes, state);
  scheduler_.RecordBatch(staged.segment.rows.labels, /*quiet_episode_count=*/0);
  if (staged.segment.rows.labels > 0) training_.HandleLabelChange(group.now);
}

absl::Status Ingest::DiscardEpisode(CommitGroup& group, int64_t episode_id) {
  DatasetWriter writer = GetWriter(group);
  ABSL_ASSIGN_OR_RETURN(const std::optional<StoredEpisode> episode, writer.FindEpisode(episode_id));
  ABSL_RETURN_IF_ERROR(writer.DiscardEpisode(episode_id).status());
  SetRecentOutcome(episode_id, std::nullopt, run_.mutable_state());
  if (episode && episode->totals.label_count() > 0) {
    HandleRemovedLabels(group, episode->spans.front().first_batch());
  }
  return absl::OkStatus();
}

Ingest::EpisodeWeights Ingest::ReadAffectedWeights(CommitGroup& group, const v1::Batch& batch) {
  const v1::Config::Sampling& sampling = run_.config().sampling();
  if (!sampling.has_episodes() && sampling.weights().empty()) return {};
  std::set<int64_t> ids;
  for (const v1::EpisodeAttributes& update : batch.episodes()) ids.insert(update.episode());
  const ScalarColumn<int64_t> episode_ids(batch, "episode");
  const FlagColumn failed(batch, "failed");
  for (int64_t row = 0; row < batch.rows(); ++row) {
    if (failed[row] != 0) ids.insert(episode_ids[row]);
  }
  EpisodeWeights weights;
  for (const int64_t id : ids) {
    const auto episode = GetWriter(group).FindEpisode(id).value_or(std::nullopt);
    if (episode && episode->totals.label_count() > 0) {
      weights[id] = ComputeEpisodeWeight(sampling, *episode);
    }
  }
  return weights;
}

void Ingest::HandleWeightChanges(CommitGroup& group, const EpisodeWeights& previous,
                                 bool may_restart) {
  for (const auto& [id, previous_weight] : previous) {
    const auto episode = GetWriter(group).FindEpisode(id).value_or(std::nullopt);
    if (!episode) continue;
    const double weight = ComputeEpisodeWeight(run_.config().sampling(), *episode);
    if (weight == previous_weight) continue;
    if (weight == 0 && may_restart) {
      HandleRemovedLabels(group, episode->spans.front().first_batch());
    } else {
      training_.HandleLabelChange(group.now);
    }
  }
}

void Ingest::HandleRemovedLabels(CommitGroup& group, int64_t first_batch) {
  if (first_batch < run_.state().trained_batch_count()) RestartTraining(group);
  training_.HandleLabelChange(group.now);
}

void Ingest::RestartTraining(CommitGroup& group) {
  training_.ResetTraining(group);
  evaluations_.InvalidateVersions(group);
}

}  // namespace daggerfleet
