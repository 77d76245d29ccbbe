// Runs in a temporary store, for the tests of its layout.

#ifndef DAGGERFLEET_TESTS_SERVER_STORE_TEST_DATASET_H_
#define DAGGERFLEET_TESTS_SERVER_STORE_TEST_DATASET_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daggerfleet/core/util/random.h"
#include "daggerfleet/server/store/dataset_check.h"
#include "daggerfleet/server/store/dataset_writer.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/server/store/stored_dataset.h"
#include "harness/test_util.h"

namespace daggerfleet {

// A row's image is derived from its time, which is unique.
struct CameraRow {
  int64_t episode = 0;
  double time = 1;
  bool labelled = true;
  bool expert_in_control = false;
};

struct TestRun {
  store::RunDefinition definition;
  store::RunState state;
};

inline std::string MakeNoiseImage(double time, int64_t byte_count) {
  Random random(static_cast<int64_t>(time));
  std::string pixels;
  while (std::ssize(pixels) < byte_count) {
    const int64_t word = random.UniformInt(INT64_MAX);
    pixels += AsBytes(std::span(&word, 1));
  }
  return pixels;
}

inline TestRun MakeCameraRun(const std::string& name, int64_t image_size = 20) {
  TestRun run;
  run.definition.set_id(name);
  run.definition.mutable_config()->set_name(name);
  *run.definition.mutable_spaces() =
      MakeSpaces(Box({image_size, image_size, 3}, 0, 255, "uint8"), Box({1}, -1, 1));
  return run;
}

inline v1::Batch MakeCameraBatch(const TestRun& run, const std::vector<CameraRow>& rows,
                                 const std::string& source = "robot") {
  const v1::Spaces& spaces = run.definition.spaces();
  BatchBuilder builder(spaces);
  const Value action{1.F};
  for (const CameraRow& row : rows) {
    const Observation observation = {
        Value::FromBytes("uint8", MakeNoiseImage(row.time, GetRowSize(spaces.observation(0))))};
    CHECK_OK(builder.Add({.observation = &observation,
                          .action = &action,
                          .label = row.labelled ? &action : nullptr,
                          .expert_in_control = row.expert_in_control,
                          .doubt = static_cast<float>(row.time),
                          .version = 1,
                          .episode = row.episode,
                          .time = row.time,
                          .outcome = {.reward = row.time}}));
  }
  v1::Batch batch = builder.Take();
  batch.set_source(source);
  return batch;
}

class DatasetTest : public testing::Test {
 protected:
  // Commits `change`, with the run's definition and state.
  template <typename Change>
  void CommitChange(TestRun& run, Change change) {
    Transaction transaction(*store_);
    DatasetWriter writer(transaction, run.definition, run.state);
    change(writer, transaction);
    transaction.PutRecord(keys::MakeDefinitionKey(run.definition.id()), run.definition);
    transaction.PutRecord(keys::MakeStateKey(run.definition.id()), run.state);
    CHECK_OK(transaction.Commit());
  }

  void AppendRows(TestRun& run, const std::vector<CameraRow>& rows,
                  const std::string& source = "robot") {
    CommitChange(run, [&](DatasetWriter& writer, Transaction&) {
      writer.AppendBatch(SplitBatch(run.definition.spaces(), MakeCameraBatch(run, rows, source)));
    });
  }

  StoredDataset OpenDataset(const TestRun& run) const {
    return StoredDataset::Open(*store_, run.definition, MakeDatasetSnapshot(run.state)).value();
  }

  // Returns the id and the time of each visible row, and expects it to have its image.
  std::vector<std::pair<int64_t, double>> ReadVisibleRows(const TestRun& run) const {
    std::vector<std::pair<int64_t, double>> visible;
    const StoredDataset dataset = OpenDataset(run);
    const int64_t row_size = GetRowSize(run.definition.spaces().observation(0));
    CHECK_OK(dataset.ScanBatches(0, run.state.batch_count(), [&](const StoredBatch& stored) {
      const std::vector<int64_t> rows = stored.ListVisibleRows();
      const v1::Batch batch = dataset.ReadRows(stored, rows).value();
      for (int64_t index = 0; index < batch.rows(); ++index) {
        const double time = ScalarColumn<double>(batch, "time")[index];
        EXPECT_TRUE(GetColumnBytes(batch, "observation").substr(index * row_size, row_size) ==
                    MakeNoiseImage(time, row_size));
        visible.emplace_back(stored.first_row_id + rows[index], time);
      }
      return absl::OkStatus();
    }));
    return visible;
  }

  absl::StatusOr<DatasetCheckResult> CheckRun(const TestRun& run) const {
    return CheckDataset(*store_, run.definition, run.state, [] { return true; });
  }

  int64_t CountKeys(const std::string& prefix, std::string_view infix = "") const {
    int64_t count = 0;
    CHECK_OK(
        store_->ScanKeys(prefix, keys::MakePrefixEnd(prefix), [&](std::string_view key, int64_t) {
          count += key.contains(infix) ? 1 : 0;
          return absl::OkStatus();
        }));
    return count;
  }

  void ReopenStore() {
    store_.reset();
    store_ = Store::Open(directory_.path()).value();
  }

  const TemporaryDirectory directory_;
  std::unique_ptr<Store> store_ = Store::Open(directory_.path()).value();
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_SERVER_STORE_TEST_DATASET_H_
