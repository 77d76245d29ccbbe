#include "daggerfleet/client/cpp/csv/import.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace daggerfleet::csv {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct ImportedData {
  v1::Spaces spaces;
  std::vector<v1::Batch> batches;
  ImportCounts counts;
  std::vector<std::string> ignored_columns;
};

absl::StatusOr<ImportedData> ImportText(std::string_view text, const ImportOptions& options = {}) {
  const std::filesystem::path path =
      absl::StrCat(::testing::TempDir(), "import-", getpid(), ".csv");
  std::ofstream(path) << text;
  const absl::StatusOr<Importer> importer = Importer::Open(path, options, [](double) {});
  std::filesystem::remove(path);
  ABSL_RETURN_IF_ERROR(importer.status());
  ImportedData data{.spaces = importer->spaces(),
                    .ignored_columns = importer->summary().header.ignored_columns};
  const auto append_batch = [&](v1::Batch batch) {
    data.batches.push_back(std::move(batch));
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(data.counts, importer->ReadBatches(append_batch, [](double) {}));
  return data;
}

template <typename T>
std::vector<T> GetColumnValues(const v1::Batch& batch, std::string_view name) {
  return {std::from_range, AsElements<T>(GetColumnBytes(batch, name))};
}

TEST(CsvImportTest, InfersActionSpace) {
  const struct {
    std::string_view text;
    v1::Field expected;
    LabelType label_type = LabelType::kInferred;
  } cases[] = {
      {"obs,label\n0,3\n", Discrete(4)},
      {"obs,label\n0,0\n", Discrete(2)},
      {"obs,label,action\n0,-1,1\n", Discrete(3, -1)},
      {"obs,label\n0,3.0\n", Box({1}, -INFINITY, INFINITY, "float32")},
      {"obs,label\n0,63\n", Discrete(64)},
      {"obs,label\n0,180\n", Box({1}, -INFINITY, INFINITY, "float32")},
      {"obs,label\n0,180.0\n", Discrete(181), LabelType::kClasses},
      {"obs,label\n0,3\n", Box({1}, -INFINITY, INFINITY, "float32"), LabelType::kNumbers},
      {"obs,label\n0,1000\n", Box({1}, -INFINITY, INFINITY, "float32")},
      {"obs,label\n0,0.1234567891\n", Box({1}, -INFINITY, INFINITY, "float64")},
  };
  for (const auto& [text, expected, label_type] : cases) {
    SCOPED_TRACE(text);
    const absl::StatusOr<ImportedData> data = ImportText(text, {.label_type = label_type});
    ASSERT_TRUE(data.ok()) << data.status();
    EXPECT_EQ(data->spaces.action().SerializeAsString(), expected.SerializeAsString());
  }
}

TEST(CsvImportTest, ReadsControlModeOnlyWithExpertInControl) {
  const absl::StatusOr<ImportedData> exported =
      ImportText("obs,label,action,expert_in_control,control_mode\n1,0.5,0.5,1,1\n2,,0,0,2\n");
  ASSERT_TRUE(exported.ok()) << exported.status();
  EXPECT_THAT(GetColumnValues<uint8_t>(exported->batches.at(0), "control_mode"), ElementsAre(1, 2));

  const absl::StatusOr<ImportedData> foreign = ImportText("obs,label,control_mode\n1,0.5,torque\n");
  ASSERT_TRUE(foreign.ok()) << foreign.status();
  EXPECT_THAT(foreign->ignored_columns, ElementsAre("control_mode"));
}

TEST(CsvImportTest, DerivesEpisodesStepsAndMasks) {
  const absl::StatusOr<ImportedData> data =
      ImportText("obs,label_0,label_1,done\n1,0.5,0.5,0\n2,,,1\n3,,0.5,0\n");
  ASSERT_TRUE(data.ok()) << data.status();
  EXPECT_EQ(data->counts.step_count, 3);
  EXPECT_EQ(data->counts.label_count, 2);
  EXPECT_EQ(data->counts.episode_count, 2);
  const v1::Batch& batch = data->batches.at(0);
  EXPECT_TRUE(ValidateBatch(MakeSchema(data->spaces), batch).ok());
  EXPECT_THAT(GetColumnValues<int64_t>(batch, "episode"), ElementsAre(0, 0, 1));
  EXPECT_THAT(GetColumnValues<int32_t>(batch, "step"), ElementsAre(0, 1, 0));
  EXPECT_THAT(GetColumnValues<uint8_t>(batch, "labelled"), ElementsAre(1, 0, 1));
  EXPECT_THAT(GetColumnValues<uint8_t>(batch, "masked"), ElementsAre(0, 0, 0, 0, 1, 0));
}

TEST(CsvImportTest, TakesOnlyTheExpertsActionsAsLabels) {
  const struct {
    std::string_view header;
    std::string intervention;
    std::vector<uint8_t> expected;
  } cases[] = {
      {"obs,action,intervention", "", {0, 1}},     {"obs,action,expert_in_control", "", {0, 1}},
      {"obs,label,expert_in_control", "", {1, 1}}, {"obs,action,human", "Human", {0, 1}},
      {"obs,action,intervention", "none", {1, 1}},
  };
  for (const auto& [header, intervention, expected] : cases) {
    SCOPED_TRACE(header);
    const absl::StatusOr<ImportedData> data =
        ImportText(absl::StrCat(header, "\n1,0.5,no\n2,0.25,TRUE\n"),
                   {.columns = {.intervention = intervention}});
    ASSERT_TRUE(data.ok()) << data.status();
    EXPECT_EQ(GetColumnValues<uint8_t>(data->batches.at(0), "labelled"), expected);
    EXPECT_THAT(GetColumnValues<float>(data->batches.at(0), "action"), ElementsAre(0.5, 0.25));
  }
}

TEST(CsvImportTest, MatchesElementsByName) {
  const v1::Spaces spaces = ImportText("obs_speed,obs_angle,act_x\n1,2,0.5\n").value().spaces;
  EXPECT_THAT(spaces.observation(0).names(), ElementsAre("speed", "angle"));
  const struct {
    std::string_view text;
    ColumnSelection selection;
  } cases[] = {
      {"State Angle,State Speed,label_x\n2,1,0.5\n"},
      {"obs_0,obs_1,action\n1,2,0.5\n"},
      {"angle,speed,x\n2,1,0.5\n", {{"angle", "speed"}, {"x"}}},
      {"a,v,u\n2,1,0.5\n", {{"v", "a"}, {"u"}}},
  };
  for (const auto& [text, selection] : cases) {
    SCOPED_TRACE(text);
    const absl::StatusOr<ImportedData> data =
        ImportText(text, {.columns = selection, .spaces = &spaces});
    ASSERT_TRUE(data.ok()) << data.status();
    EXPECT_THAT(GetColumnValues<float>(data->batches.at(0), "observation"), ElementsAre(1, 2));
  }
  EXPECT_THAT(
      ImportText("obs_speed,obs_yaw,act_x\n1,2,0.5\n", {.spaces = &spaces}).status().message(),
      HasSubstr("the run has the elements (speed, angle), but the file has (speed, yaw)"));
}

TEST(CsvImportTest, ContinuesEpisodesAcrossBatches) {
  constexpr int kEpisodeLength = 15'000;
  std::string text = "obs,label,step,task,success\n";
  for (int row = 0; row < 2 * kEpisodeLength; ++row) {
    absl::StrAppend(&text, "0,1,", row % kEpisodeLength, row < kEpisodeLength ? ",lift," : ",push,",
                    row == 2 * kEpisodeLength - 2 ? 1 : 0, "\n");
  }
  const absl::StatusOr<ImportedData> data = ImportText(text);
  ASSERT_TRUE(data.ok()) << data.status();
  ASSERT_GT(data->batches.size(), 1);
  EXPECT_EQ(data->counts.episode_count, 2);
  std::vector<v1::EpisodeAttributes> episodes(2);
  for (const v1::Batch& batch : data->batches) {
    for (const v1::EpisodeAttributes& update : batch.episodes()) {
      episodes.at(update.episode()).MergeFrom(update);
    }
  }
  EXPECT_EQ(episodes[0].task(), "lift");
  EXPECT_EQ(episodes[1].task(), "push");
  EXPECT_TRUE(episodes[0].has_success() && !episodes[0].success());
  EXPECT_TRUE(episodes[1].success());
}

TEST(CsvImportTest, RejectsDataThatDoesNotMatchTheRun) {
  const v1::Spaces spaces = MakeSpaces(Box({2}, -1, 1), Discrete(3));
  const struct {
    std::string_view text;
    std::string_view expected_error;
  } cases[] = {
      {"obs,label\n0,1\n", "observation: expected 2 columns to match the run's spaces, got 1"},
      {"observation.a,label\n0,1\n", "no numeric column named observation.a"},
      {"obs0,obs1,label\n0,,1\n", "row 2, column 'obs1': expected a number, got an empty cell"},
      {"obs0,obs1,label\n0,0,3\n", "row 2, column 'label': expected an integer from 0 to 2, got 3"},
      {"obs0,obs1,label\n0,0,1.5\n", "expected an integer from 0 to 2, got 1.5"},
  };
  for (const auto& [text, expected_error] : cases) {
    SCOPED_TRACE(text);
    const absl::Status status = ImportText(text, {.spaces = &spaces}).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
    EXPECT_THAT(status.message(), HasSubstr(expected_error));
  }
}

}  // namespace
}  // namespace daggerfleet::csv
