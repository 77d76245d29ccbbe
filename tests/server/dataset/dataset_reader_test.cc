#include "daggerfleet/server/dataset/dataset_reader.h"

#include <string>
#include <utility>
#include <vector>

#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

using ::testing::UnorderedElementsAre;

// `text` is a v1.ReadDataRequest.
absl::StatusOr<std::vector<v1::Batch>> ReadBatches(const StoredRun& run, std::string_view text) {
  std::vector<v1::Batch> batches;
  absl::Status status =
      ReadDataset(run.store(), run.definition(), run.snapshot(),
                  ParseMessage<v1::ReadDataRequest>(text), [&](const v1::Batch& batch) {
                    batches.push_back(batch);
                    return absl::OkStatus();
                  });
  if (!status.ok()) return status;
  return batches;
}

template <typename T>
std::vector<T> ReadValues(const StoredRun& run, std::string_view text, std::string_view name) {
  std::vector<T> values;
  const std::vector<v1::Batch> batches = ReadBatches(run, text).value();
  for (const v1::Batch& batch : batches) values.append_range(ReadColumn<T>(batch, name));
  return values;
}

TEST(ReadDatasetTest, SkipsHiddenRowsAndEmptyBatchesAndKeepsRowIds) {
  StoredRun run;
  run.AppendRows({{1, 0}, {1, 1}});
  run.AppendRows({{2, 1}});
  run.AppendRows({{2, 2}});
  run.RetractStep(1);
  EXPECT_EQ(ReadBatches(run, "")->size(), 2);
  EXPECT_THAT(ReadValues<float>(run, "", "observation"), ElementsAre(100, 202));
  EXPECT_THAT(ReadValues<int64_t>(run, "", "row_id"), ElementsAre(0, 3));
}

TEST(ReadDatasetTest, DerivesTheControlModesOfABatchThatOmitsThem) {
  v1::Batch stored = MakeTestBatch({{.step = 0}, {.step = 1, .expert_in_control = true}});
  google::protobuf::erase_if(*stored.mutable_columns(), [](const v1::Column& column) {
    return column.name() == "control_mode";
  });
  StoredRun run;
  run.AppendBatch(stored);
  EXPECT_THAT(ReadValues<uint8_t>(run, "columns: ['control_mode']", "control_mode"),
              ElementsAre(0, 1));
}

TEST(ReadDatasetTest, ReadsNoFrameUnlessAnObservationIsRequested) {
  StoredRun run;
  run.AppendRows({{1, 0}});
  run.AppendRows({{2, 0}});
  run.UpdateEpisode(1, "task: 'lift'");
  run.DamageFrame({0, 0});
  const v1::Batch batch = ReadBatches(run, "columns: ['label', 'task', 'label']")->at(0);
  std::vector<std::string> names;
  for (const v1::Column& column : batch.columns()) names.push_back(column.name());
  EXPECT_THAT(names, UnorderedElementsAre("label", "episode"));
  EXPECT_EQ(batch.episodes(0).task(), "lift");
  EXPECT_FALSE(run.TakeDamageReports());

  EXPECT_THAT(ReadValues<float>(run, "columns: ['observation']", "observation"), ElementsAre(200));
  EXPECT_TRUE(run.TakeDamageReports());
}

TEST(ReadDatasetTest, AFilterReadsOnlyTheBatchesOfItsEpisodes) {
  StoredRun run;
  run.AppendRows({{1, 0}, {2, 0}});
  run.AppendRows({{3, 0}});
  run.AppendRows({{2, 1}});
  run.UpdateEpisode(2, "success: true");
  run.DamageBatch(1);
  for (const std::string_view text : {"episodes: {success: true}", "episodes: {ids: [2, 2]}"}) {
    EXPECT_THAT(ReadValues<float>(run, text, "observation"), ElementsAre(200, 201));
  }
  EXPECT_FALSE(run.TakeDamageReports());
}

TEST(ReadDatasetTest, ReadsASyncRunInAssignmentOrder) {
  StoredRun run(MakeTestRun("sync: true"));
  run.AppendRows({{2, 0}}, /*assignment=*/2);
  run.AppendRows({{1, 0}}, /*assignment=*/1);
  for (const std::string_view text : {"", "episodes: {failed: false}"}) {
    EXPECT_THAT(ReadValues<float>(run, text, "observation"), ElementsAre(100, 200));
  }
}

TEST(ReadDatasetTest, NamesUnknownColumnsAndEpisodes) {
  StoredRun run;
  run.AppendRows({{1, 0}});
  EXPECT_THAT(GetErrorMessage(ReadBatches(run, "columns: ['label', 'lable']")),
              HasSubstr("columns: unknown column 'lable'; expected one of observation, action"));
  EXPECT_EQ(GetErrorMessage(ReadBatches(run, "episodes: {ids: [1, 7]}")),
            "the dataset has no episode 7");
}

}  // namespace
}  // namespace daggerfleet
