#include "daggerfleet/client/cpp/csv/table.h"

#include <string_view>

#include "client/cpp/csv/parse_table.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace daggerfleet::csv {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_view_literals;

TEST(CsvTableTest, ReadsEquivalentLayoutsIdentically) {
  const struct {
    std::string_view name;
    std::string_view text;
    ColumnSelection selection;
  } cases[] = {
      {"plain", "obs_0,obs_1,action\n0.5,2,3\n4,5,6\n"},
      {"title and decimal commas", "\ufeffRobot;;\r\nOBS 0;OBS 1;Action\r\n0,5;2;3\r\n4;5;6\r\n"},
      {"indices out of order", "label\tstate[1]\tstate[0]\n3\t2\t0.5\n6\t5\t4\n"},
      {"named elements", "obs_y|obs_x|act\n0.5|2|3\n4|5|6\n"},
      {"units and repeated header", "obs0,obs1,act\nm,m/s2,-\n0.5,2,3\nobs0,obs1,act\n4,5,6\n"},
      {"selected columns", "v,x,u,obs\n2,0.5,3,9\n5,4,6,9\n", {{"X", "v"}, {"u"}}},
  };
  for (const auto& [name, text, selection] : cases) {
    SCOPED_TRACE(name);
    const absl::StatusOr<Table> table = ParseTable(text, selection);
    ASSERT_TRUE(table.ok()) << table.status();
    EXPECT_THAT(table->columns.at("observation").values, ElementsAre(0.5, 2, 4, 5));
    EXPECT_THAT(table->columns.at("label").values, ElementsAre(3, 6));
  }
}

TEST(CsvTableTest, ReadsKeysShapesAndEpisodeNames) {
  constexpr std::string_view kText =
      "episode,observation.m[0][0],observation.m[1][0],observation.joint2,label,note,reward\n"
      "b,1,2,3,4,x,\n\na,1,2,3,4,y,\nb,1,2,3,4,z,\n";
  const absl::StatusOr<Table> table = ParseTable(kText, {});
  ASSERT_TRUE(table.ok()) << table.status();
  const Header header = ScanTable(kText, {}).value().header;
  EXPECT_THAT(header.columns.at("observation.m").shape, ElementsAre(2, 1));
  EXPECT_THAT(header.columns.at("observation.joint2").shape, ElementsAre());
  EXPECT_THAT(table->columns.at("episode").values, ElementsAre(0, 1, 0));
  EXPECT_FALSE(table->columns.contains("reward"));
  EXPECT_THAT(table->row_numbers, ElementsAre(2, 4, 5));
  EXPECT_THAT(header.ignored_columns, ElementsAre("note", "reward"));
}

TEST(CsvTableTest, ReadsDrivingLogWithAndWithoutHeader) {
  const std::string rows =
      "C:\\IMG\\a.jpg,l.jpg,r.jpg,0.5,1,0,9\n/IMG/b.JPG,l.jpg,r.jpg,-1,1,0,9\n";
  for (const std::string header : {"", "center,left,right,steering,throttle,brake,speed\n"}) {
    const absl::StatusOr<Table> table = ParseTable(header + rows, {});
    ASSERT_TRUE(table.ok()) << table.status();
    EXPECT_THAT(table->frame_files, ElementsAre("a.jpg", "b.JPG"));
    EXPECT_THAT(table->columns.at("label").values, ElementsAre(0.5, -1));
  }
}

TEST(CsvTableTest, IgnoresTimestampsAndOutcomesInOtherFormats) {
  for (const std::string cells : {"12:30,maybe", "1700000000000,0.7"}) {
    const std::string text = "obs,action,timestamp,success\n1,2," + cells;
    const absl::StatusOr<TableSummary> summary = ScanTable(text, {});
    ASSERT_TRUE(summary.ok()) << summary.status();
    EXPECT_THAT(summary->header.ignored_columns, ElementsAre("success", "timestamp"));
  }
  const absl::StatusOr<Table> table = ParseTable("obs,action,timestamp\n1,2,0.5\n", {});
  ASSERT_TRUE(table.ok()) << table.status();
  EXPECT_THAT(table->columns.at("time").values, ElementsAre(0.5));
}

TEST(CsvTableTest, RejectsMalformedText) {
  const struct {
    std::string_view text;
    std::string_view expected_error;
    ColumnSelection selection;
  } cases[] = {
      {"o\0b\0s\0"sv, "expected UTF-8 text"},
      {"x,y\n1,2\n", "--observation A,B and --label C"},
      {"x,y\n1,2\n", "the selected columns (x, z)", {{"x"}, {"z"}}},
      {"obs,action\n", "a header but no data rows"},
      {"obs_0,state_0,action\n1,2,3\n", "'obs_0' and 'state_0' refer to the same element"},
      {"obs_0,obs_2,action\n1,2,3\n", "missing between 'obs_0' and 'obs_2'"},
      {"obs,action\n1,2\n\n3\n", "row 4: expected 2 cells, got 1"},
      {"obs,action\n1,5,2\n", "a decimal comma cannot be distinguished from the separator"},
      {"obs_x,obs_x,action\n1,2,3\n", "two columns have the name 'obs_x'"},
      {"obs,action\n1,two\n", "row 2, column 'action': expected a finite number, got 'two'"},
      {"obs;action\n3,000;4\n", "'3,000' in row 2 may mark decimals or thousands"},
      {"obs;action\n1,5;2\n2.5;4\n", "row 3, column 'obs'"},
  };
  for (const auto& [text, expected_error, selection] : cases) {
    SCOPED_TRACE(text);
    const absl::Status status = ParseTable(text, selection).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
    EXPECT_THAT(status.message(), HasSubstr(expected_error));
  }
}

}  // namespace
}  // namespace daggerfleet::csv
