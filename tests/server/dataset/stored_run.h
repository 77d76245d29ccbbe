// A run in a temporary store, for the dataset's tests.

#ifndef DAGGERFLEET_TESTS_SERVER_DATASET_STORED_RUN_H_
#define DAGGERFLEET_TESTS_SERVER_DATASET_STORED_RUN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daggerfleet/server/dataset/row_id.h"
#include "daggerfleet/server/store/dataset_writer.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/stored_dataset.h"
#include "google/protobuf/text_format.h"
#include "harness/test_util.h"

namespace daggerfleet {

using ::testing::ElementsAre;

// The observation of a test row is 100 * episode + step, and its label is the negation. Its reward
// is 1, and its time is `step` + 1.
struct TestRow {
  int64_t episode = 0;
  int32_t step = 0;
  bool labelled = true;
  bool terminated = false;
  bool failed = false;
  bool expert_in_control = false;
  float doubt = 0;
  std::optional<ControlMode> control_mode;
};

// `text` is in the Protobuf text format.
template <typename Message>
Message ParseMessage(std::string_view text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

inline store::RunDefinition MakeTestRun(std::string_view yaml = "") {
  store::RunDefinition run;
  run.set_id("id");
  *run.mutable_spaces() = MakeSpaces(Box({1}, -1e6, 1e6), Box({1}, -1e6, 1e6));
  CHECK_OK(MergeYaml(yaml, *run.mutable_config()));
  return run;
}

inline v1::Batch MakeTestBatch(const std::vector<TestRow>& rows, int64_t assignment = 0) {
  BatchBuilder builder(MakeTestRun().spaces());
  for (const TestRow& row : rows) {
    const auto value = static_cast<float>(100 * row.episode + row.step);
    const Observation observation = {Value{value}};
    const Value label{-value};
    CHECK_OK(
        builder.Add({.observation = &observation,
                     .action = &label,
                     .label = row.labelled ? &label : nullptr,
                     .expert_in_control = row.expert_in_control,
                     .doubt = row.doubt,
                     .version = 1,
                     .episode = row.episode,
                     .step = row.step,
                     .time = row.step + 1.0,
                     .outcome = {.reward = 1, .terminated = row.terminated, .failed = row.failed},
                     .control_mode = row.control_mode}));
  }
  v1::Batch batch = builder.Take();
  batch.set_source("worker");
  batch.set_assignment(assignment);
  return batch;
}

template <typename T>
std::vector<T> ReadColumn(const v1::Batch& batch, std::string_view name) {
  const auto elements = AsElements<T>(GetColumnBytes(batch, name));
  return {elements.begin(), elements.end()};
}

// Changes a dataset as the coordinator does. Every observation is stored as a frame.
class StoredRun {
 public:
  explicit StoredRun(store::RunDefinition definition = MakeTestRun())
      : definition_(std::move(definition)) {
    Transaction transaction(*store_);
    transaction.PutRecord(keys::MakeDefinitionKey(definition_.id()), definition_);
    CHECK_OK(transaction.Commit());
  }

  void AppendBatch(v1::Batch batch) {
    v1::Column& observations = *batch.mutable_columns(0);
    for (int64_t row = 0; row < batch.rows(); ++row) {
      observations.add_frames()->set_data(
          observations.data().substr(row * sizeof(float), sizeof(float)));
    }
    observations.clear_data();
    Commit([&](DatasetWriter& writer) {
      writer.AppendBatch(SplitBatch(definition_.spaces(), std::move(batch)));
    });
  }
  void AppendRows(const std::vector<TestRow>& rows, int64_t assignment = 0) {
    AppendBatch(MakeTestBatch(rows, assignment));
  }
  // `text` is a v1.EpisodeAttributes.
  void UpdateEpisode(int64_t episode_id, std::string_view text) {
    auto attributes = ParseMessage<v1::EpisodeAttributes>(text);
    attributes.set_episode(episode_id);
    Commit([&](DatasetWriter& writer) { CHECK(writer.UpdateEpisode(attributes)); });
  }
  void DiscardEpisode(int64_t episode_id) {
    Commit([&](DatasetWriter& writer) { CHECK_OK(writer.DiscardEpisode(episode_id)); });
  }
  // Retracts one step of every stored episode.
  void RetractStep(int32_t step) {
    Retractions retractions = state_.retractions();
    v1::Retraction& retraction = *retractions.Add();
    retraction.set_since(step + 1);
    retraction.set_until(step + 2);
    retraction.set_batches(state_.batch_count());
    SetRetractions(retractions);
  }
  void UndoRetractions() { SetRetractions({}); }

  // Each makes reads of the record fail with DataLoss.
  void DamageFrame(RowId id) {
    DamageKey(keys::MakeFrameKey(state_.open_segment().id(), id.batch_number, 0, id.row));
  }
  void DamageBatch(int64_t number) {
    DamageKey(keys::MakeBatchRecordKey(state_.open_segment().id(), number));
  }
  // Returns whether a damaged record has been read since the last call.
  bool TakeDamageReports() { return !store_->TakeDamagedKeys().empty(); }
  void DeleteRun() {
    Transaction transaction(*store_);
    transaction.Erase(keys::MakeDefinitionKey(definition_.id()));
    CHECK_OK(transaction.Commit());
  }

  StoredDataset OpenDataset() const {
    return StoredDataset::Open(*store_, definition_, snapshot()).value();
  }
  const Store& store() const { return *store_; }
  const store::RunDefinition& definition() const { return definition_; }
  DatasetSnapshot snapshot() const { return MakeDatasetSnapshot(state_); }

 private:
  void Commit(absl::FunctionRef<void(DatasetWriter&)> change) {
    Transaction transaction(*store_);
    DatasetWriter writer(transaction, definition_, state_);
    change(writer);
    CHECK_OK(transaction.Commit());
  }
  void SetRetractions(const Retractions& retractions) {
    DatasetSnapshot changed = snapshot();
    changed.retractions = retractions;
    const RowCount visible =
        StoredDataset::Open(*store_, definition_, changed)->CountVisibleRows().value();
    Commit([&](DatasetWriter& writer) {
      writer.SetRetractions(retractions, {.steps = visible.steps - state_.status().steps(),
                                          .labels = visible.labels - state_.status().labels()});
    });
  }
  void DamageKey(const std::string& key) {
    Transaction transaction(*store_);
    transaction.PutDamaged(key);
    CHECK_OK(transaction.Commit());
  }

  const TemporaryDirectory directory_;
  const std::unique_ptr<Store> store_ = Store::Open(directory_.path()).value();
  const store::RunDefinition definition_;
  store::RunState state_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_SERVER_DATASET_STORED_RUN_H_
