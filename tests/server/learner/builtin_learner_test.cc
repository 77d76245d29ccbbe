#include "daggerfleet/server/learner/builtin_learner.h"

#include "daggerfleet/server/store/dataset_writer.h"
#include "daggerfleet/server/store/keys.h"
#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

class BuiltinLearnerTest : public ::testing::Test {
 protected:
  void WriteValue(const std::string& key, std::string value) {
    Transaction transaction(*store_);
    transaction.Put(key, std::move(value));
    CHECK_OK(transaction.Commit());
  }

  // Stores `row_count` more labels, and returns a request to train the next version on them.
  TrainingRequest AddLabels(int row_count) {
    const v1::Batch batch = GenerateBatch(run_.spaces(), GenerateSmoothExample, row_count,
                                          static_cast<int>(state_.batch_count()));
    Transaction transaction(*store_);
    transaction.PutRecord(keys::MakeDefinitionKey(run_.id()), run_);
    DatasetWriter(transaction, run_, state_).AppendBatch(SplitBatch(run_.spaces(), batch));
    CHECK_OK(transaction.Commit());
    return {.snapshot = MakeDatasetSnapshot(state_), .version = state_.batch_count()};
  }

  BuiltinLearner MakeLearner() { return {*store_, run_, budget_}; }

  const store::RunDefinition run_ = MakeRunDefinition("");
  TemporaryDirectory directory_;
  std::unique_ptr<Store> store_ = Store::Open(directory_.path()).value();
  MemoryBudget budget_;
  store::RunState state_;
};

TEST_F(BuiltinLearnerTest, DescribesTheNewVersion) {
  const TrainingResult result = MakeLearner().Train(AddLabels(128), {}).value();
  EXPECT_EQ(Policy::FromBytes(result.policy_bytes).value().version(), 1);
  EXPECT_EQ(result.record.version().number(), 1);
  EXPECT_EQ(result.record.version().labels(), 128);
  // By default, each label is sampled 48 times in minibatches of 64.
  EXPECT_EQ(result.record.version().updates(), 128 * 48 / 64);
  EXPECT_EQ(result.record.version().heads_size(), 2);
  EXPECT_EQ(result.action_scale.size(), 2);
  EXPECT_TRUE(result.is_best_candidate);
}

TEST_F(BuiltinLearnerTest, ResumesExactlyFromTheStoredCheckpoint) {
  BuiltinLearner uninterrupted = MakeLearner();
  WriteValue(keys::MakeCheckpointKey(run_.id()),
             uninterrupted.Train(AddLabels(101), {}).value().checkpoint.value());
  const TrainingRequest request = AddLabels(53);
  EXPECT_TRUE(MakeLearner().Train(request, {}).value().policy_bytes ==
              uninterrupted.Train(request, {}).value().policy_bytes);
}

TEST_F(BuiltinLearnerTest, AVersionWithAMuchHigherLossIsNotABestCandidate) {
  TrainingRequest request = AddLabels(32);
  Ensemble converged(run_);
  const Policy best = FitPolicy(converged, GenerateBatch(run_.spaces(), GenerateSmoothExample, 32));
  WriteValue(keys::MakePolicyKey(run_.id(), best.version()), best.bytes());
  request.version = 2;
  request.best_version = best.version();
  EXPECT_FALSE(MakeLearner().Train(request, {}).value().is_best_candidate);
}

TEST_F(BuiltinLearnerTest, OnlyALowerLossReplacesAnUploadedPolicy) {
  TrainingRequest request = AddLabels(32);
  const TrainingResult best = MakeLearner().Train(request, {}).value();
  WriteValue(keys::MakePolicyKey(run_.id(), 1), best.policy_bytes);
  request.version = 2;
  request.best_version = 1;
  // Without a checkpoint, version 2 has the same weights and the same loss as version 1.
  for (const bool is_uploaded : {false, true}) {
    store::VersionRecord record = best.record;
    if (is_uploaded) record.mutable_version()->clear_updates();
    WriteValue(keys::MakeVersionKey(run_.id(), 1), record.SerializeAsString());
    EXPECT_EQ(MakeLearner().Train(request, {}).value().is_best_candidate, !is_uploaded);
  }
}

TEST_F(BuiltinLearnerTest, StartsOverAfterACorruptCheckpoint) {
  const TrainingRequest request = AddLabels(3);
  const std::string expected = MakeLearner().Train(request, {}).value().policy_bytes;
  store::Checkpoint too_small;
  too_small.set_state("1234");
  for (const std::string& checkpoint : {std::string("\xff"), too_small.SerializeAsString()}) {
    WriteValue(keys::MakeCheckpointKey(run_.id()), checkpoint);
    EXPECT_TRUE(MakeLearner().Train(request, {}).value().policy_bytes == expected);
  }
}

TEST_F(BuiltinLearnerTest, StopsWhenRequested) {
  std::stop_source stop;
  stop.request_stop();
  EXPECT_EQ(MakeLearner().Train(AddLabels(3), stop.get_token()).status().code(),
            absl::StatusCode::kCancelled);
}

}  // namespace
}  // namespace daggerfleet
