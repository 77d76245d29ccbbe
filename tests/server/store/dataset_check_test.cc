#include "daggerfleet/server/store/dataset_check.h"

#include "daggerfleet/server/store/segments.h"
#include "server/store/test_dataset.h"

namespace daggerfleet {
namespace {

using ::testing::ElementsAre;

// The run has two segments. Its batches have the times {1, 2}, {3} and {4, 5}, and 5 is discarded.
class DatasetCheckTest : public DatasetTest {
 protected:
  DatasetCheckTest() {
    AppendRows(run_, {{.episode = 1, .time = 1}, {.episode = 1, .time = 2}});
    AppendRows(run_, {{.episode = 1, .time = 3}});
    first_segment_id_ = run_.state.open_segment().id();
    SealSegment(run_.state);
    AppendRows(run_, {{.episode = 1, .time = 4}, {.episode = 2, .time = 5}});
    CommitChange(run_,
                 [](DatasetWriter& writer, Transaction&) { CHECK_OK(writer.DiscardEpisode(2)); });
  }

  void EraseKey(const std::string& key) {
    CommitChange(run_, [&](DatasetWriter&, Transaction& transaction) { transaction.Erase(key); });
  }

  TestRun run_ = MakeCameraRun("run");
  std::string first_segment_id_;
};

TEST_F(DatasetCheckTest, QuarantineHidesOnlyTheBatchOfAMissingFrame) {
  EraseKey(keys::MakeFrameKey(first_segment_id_, 0, 0, 1));
  EXPECT_THAT(CheckRun(run_).value().damaged,
              ElementsAre(HasSubstr("batch 0: observation of row 1")));
  const std::string key = store_->TakeDamagedKeys().at(0);
  CommitChange(run_, [&](DatasetWriter& writer, Transaction&) {
    EXPECT_EQ(writer.FindBatchNumber(key), 0);
    EXPECT_EQ(writer.QuarantineBatch(0).value(), RowCount(2, 2));
    EXPECT_EQ(writer.QuarantineBatch(0).value(), RowCount());
  });
  EXPECT_THAT(ReadVisibleRows(run_), ElementsAre(std::pair(2, 3.), std::pair(3, 4.)));
  EXPECT_THAT(CheckRun(run_).value().damaged, ElementsAre("batch 0: it is quarantined"));
}

TEST_F(DatasetCheckTest, RecountRebuildsLostIndexRecords) {
  const std::pair<std::string, std::string_view> cases[] = {
      {keys::MakeEpisodeKey(first_segment_id_, 1), "the episode records count 1 steps"},
      {keys::MakeLabelIndexKey(first_segment_id_, 1), "the label index lacks a batch"},
      {keys::MakeSegmentListKey("run"), "the run's segment list"},
  };
  for (const auto& [key, expected_error] : cases) {
    SCOPED_TRACE(key);
    EraseKey(key);
    EXPECT_THAT(GetErrorMessage(CheckRun(run_)), HasSubstr(expected_error));
    ASSERT_EQ(GetErrorMessage(RecountDataset(*store_, run_.definition, run_.state)), "");
    EXPECT_EQ(GetErrorMessage(CheckRun(run_)), "");
    EXPECT_EQ(ReadVisibleRows(run_).size(), 4);
  }
}

TEST_F(DatasetCheckTest, RecountRebuildsALostStateAroundALostBatch) {
  EraseKey(keys::MakeBatchRecordKey(first_segment_id_, 1));
  run_.state.Clear();
  ASSERT_EQ(GetErrorMessage(RecountDataset(*store_, run_.definition, run_.state)), "");
  EXPECT_EQ(run_.state.status().steps(), 3);
  EXPECT_THAT(run_.state.damaged_batches(), ElementsAre(1));
  AppendRows(run_, {{.episode = 3, .time = 6}});
  EXPECT_THAT(ReadVisibleRows(run_),
              ElementsAre(std::pair(0, 1.), std::pair(1, 2.), std::pair(3, 4.), std::pair(5, 6.)));
  EXPECT_EQ(GetErrorMessage(CheckRun(run_)), "");
}

TEST_F(DatasetCheckTest, NamesAWrongCounter) {
  run_.state.mutable_status()->set_labels(9);
  EXPECT_EQ(GetErrorMessage(CheckRun(run_)), "the run state counts 9 labels, but the store has 4");
}

}  // namespace
}  // namespace daggerfleet
