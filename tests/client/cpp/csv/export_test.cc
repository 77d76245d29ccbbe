#include "daggerfleet/client/cpp/csv/export.h"

#include <cmath>
#include <string>

#include "client/cpp/csv/parse_table.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace daggerfleet::csv {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::IsNan;
using ::testing::StartsWith;

TEST(CsvExportTest, NamesTensorElementsInRowMajorOrder) {
  EXPECT_THAT(
      FormatHeader(MakeSpaces(Box({2, 2}, -1, 1), Discrete(2))),
      StartsWith("observation[0][0],observation[0][1],observation[1][0],observation[1][1],"));
}

TEST(CsvExportTest, RoundTripsValuesAndEscapesFormulas) {
  const v1::Spaces spaces = MakeSpaces(Box({1}, -1, 1, "float64"), Box({1}, -1, 1, "float64"));
  const Observation observation = {Value{1.0 / 3}};
  const Value action{1.0};
  BatchBuilder builder(spaces);
  ASSERT_TRUE(builder.Add({.observation = &observation, .action = &action, .label = &action}).ok());
  ASSERT_TRUE(builder.Add({.observation = &observation, .action = &action}).ok());
  v1::Batch batch = builder.Take();
  batch.set_source("=1+\"x\"");

  const std::string text = FormatHeader(spaces) + FormatRows(spaces, batch);
  EXPECT_THAT(text, EndsWith(",\"'=1+\"\"x\"\"\"\n"));
  const absl::StatusOr<Table> table = ParseTable(text, {});
  ASSERT_TRUE(table.ok()) << table.status();
  EXPECT_THAT(table->columns.at("observation").values, ElementsAre(1.0 / 3, 1.0 / 3));
  EXPECT_THAT(table->columns.at("label").values, ElementsAre(1.0, IsNan()));
  EXPECT_TRUE(ScanTable(text, {}).value().columns.at("label").has_decimal_mark);
}

TEST(CsvExportTest, WritesStoredOrDerivedControlMode) {
  const v1::Spaces spaces = MakeSpaces(Box({1}, -1, 1), Box({1}, -1, 1));
  const Observation observation = {Value{0.F}};
  const Value action{1.F};
  BatchBuilder builder(spaces);
  for (const ControlMode mode : {ControlMode::kExpert, ControlMode::kSafetyStop}) {
    ASSERT_TRUE(builder
                    .Add({.observation = &observation,
                          .action = &action,
                          .label = &action,
                          .expert_in_control = mode == ControlMode::kExpert,
                          .control_mode = mode})
                    .ok());
  }
  v1::Batch batch = builder.Take();
  const auto export_control_modes = [&] {
    const std::string text = FormatHeader(spaces) + FormatRows(spaces, batch);
    return ParseTable(text, {}).value().columns.at("control_mode").values;
  };
  EXPECT_THAT(export_control_modes(), ElementsAre(1, 2));
  batch.mutable_columns()->RemoveLast();
  EXPECT_THAT(export_control_modes(), ElementsAre(1, 0));
}

}  // namespace
}  // namespace daggerfleet::csv
