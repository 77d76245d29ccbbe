#include "daggerfleet/server/store/check.h"

#include "daggerfleet/server/store/dataset_writer.h"
#include "daggerfleet/server/store/keys.h"
#include "daggerfleet/store/records.pb.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

constexpr char kRunId[] = "id";

// The store holds one run with two batches. Each has one labelled row, from its own stream.
class CheckStoreTest : public ::testing::Test {
 protected:
  CheckStoreTest() {
    run_.set_id(kRunId);
    run_.mutable_config()->set_name("test");
    *run_.mutable_spaces() = MakeSmallSpaces();
    SetValue(keys::MakeDefinitionKey(kRunId), run_.SerializeAsString());
    ChangeDataset([&](DatasetWriter& writer) {
      for (int origin = 1; origin <= 2; ++origin) {
        v1::Batch batch = MakeOneLabelBatch();
        QualifyEpisodes(batch, origin);
        writer.AppendBatch(SplitBatch(run_.spaces(), batch));
      }
    });
  }

  void ChangeDataset(absl::FunctionRef<void(DatasetWriter&)> change) {
    Transaction transaction(*store_);
    DatasetWriter writer(transaction, run_, state_);
    change(writer);
    transaction.PutRecord(keys::MakeStateKey(kRunId), state_);
    CHECK_OK(transaction.Commit());
  }

  // Erases `key` if `value` is nullopt.
  void SetValue(const std::string& key, const std::optional<std::string>& value) {
    Transaction transaction(*store_);
    value ? transaction.Put(key, *value) : transaction.Erase(key);
    CHECK_OK(transaction.Commit());
  }

  TemporaryDirectory directory_;
  std::unique_ptr<Store> store_ = Store::Open(directory_.path()).value();
  store::RunDefinition run_;
  store::RunState state_;
};

TEST_F(CheckStoreTest, NamesTheInconsistentCounterOrKey) {
  const auto make_state_with_3 = [&](void (v1::RunStatus::*set_field)(int64_t)) {
    store::RunState state = state_;
    (state.mutable_status()->*set_field)(3);
    return state.SerializeAsString();
  };
  const std::string state_key = keys::MakeStateKey(kRunId);
  const struct {
    std::string key;
    std::optional<std::string> value;
    std::string_view expected_error;
  } cases[] = {
      {state_key, make_state_with_3(&v1::RunStatus::set_labels),
       "counts 3 labels, but the store has 2"},
      {state_key, make_state_with_3(&v1::RunStatus::set_steps), "counts 3 steps"},
      {state_key, make_state_with_3(&v1::RunStatus::set_expert_calls), "3 expert calls"},
      {state_key, make_state_with_3(&v1::RunStatus::set_versions), "counts 3 versions"},
      {state_key, make_state_with_3(&v1::RunStatus::set_best), "version 3 is missing"},
      {keys::MakeStateKey("deleted"), "", "belongs to no run"},
  };
  for (const auto& [key, value, expected_error] : cases) {
    const std::optional<std::string> original_value = store_->Get(key).value();
    SetValue(key, value);
    EXPECT_THAT(GetErrorMessage(CheckStore(*store_)), HasSubstr(expected_error));
    SetValue(key, original_value);
    EXPECT_EQ(GetErrorMessage(CheckStore(*store_)), "");
  }
}

TEST_F(CheckStoreTest, DoesNotCountDiscardedOrRetractedRows) {
  ChangeDataset([](DatasetWriter& writer) { CHECK_OK(writer.DiscardEpisode(int64_t{1} << 32)); });
  EXPECT_EQ(CheckStore(*store_).value().steps(), 1);

  Retractions retractions;
  v1::Retraction& retraction = *retractions.Add();
  retraction.add_episodes(int64_t{2} << 32);
  retraction.set_batches(2);
  ChangeDataset([&](DatasetWriter& writer) {
    writer.SetRetractions(retractions, {.steps = -1, .labels = -1});
  });
  EXPECT_EQ(CheckStore(*store_).value().steps(), 0);
}

TEST_F(CheckStoreTest, ListsAMissingOrMalformedBatchAsNewUntilItIsQuarantined) {
  const std::string key = keys::MakeBatchRecordKey(state_.open_segment().id(), 1);
  store::BatchRecord truncated_record;
  CHECK(truncated_record.ParseFromString(store_->Get(key).value().value_or("")));
  truncated_record.mutable_batch()->mutable_columns(0)->mutable_data()->pop_back();
  for (const auto& value :
       {std::optional(truncated_record.SerializeAsString()), std::optional<std::string>()}) {
    SetValue(key, value);
    const v1::CheckResponse report = CheckStore(*store_).value();
    EXPECT_THAT(report.quarantined(), ::testing::ElementsAre(HasSubstr("run 'test': batch 1")));
    EXPECT_EQ(report.newly_damaged(), 1);
  }
  ChangeDataset([](DatasetWriter& writer) { CHECK_OK(writer.QuarantineBatch(1)); });
  const v1::CheckResponse report = CheckStore(*store_).value();
  EXPECT_EQ(report.quarantined_size(), 1);
  EXPECT_EQ(report.newly_damaged(), 0);
  EXPECT_EQ(report.labels(), 1);
}

TEST_F(CheckStoreTest, CanBeCancelled) {
  EXPECT_EQ(CheckStore(*store_, [] { return false; }).status().code(),
            absl::StatusCode::kCancelled);
}

}  // namespace
}  // namespace daggerfleet
