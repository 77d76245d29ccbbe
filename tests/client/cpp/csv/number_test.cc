#include "daggerfleet/client/cpp/csv/number.h"

#include <optional>
#include <string_view>

#include "gtest/gtest.h"

namespace daggerfleet::csv {
namespace {

TEST(CsvNumberTest, ParsesSpreadsheetFormatsWithEachDecimalMark) {
  constexpr auto kInvalid = std::nullopt;
  const struct {
    std::string_view cell;
    std::optional<double> expected_with_point;
    std::optional<double> expected_with_comma;
  } cases[] = {
      {"25e-1", 2.5, 2.5},
      {"1.5", 1.5, kInvalid},
      {"1,5", kInvalid, 1.5},
      {"1,500", 1500, 1.5},
      {"0,500", kInvalid, 0.5},
      {"1,200.5", 1200.5, kInvalid},
      {"1.200,5", kInvalid, 1200.5},
      {"1\u202f200", 1200, 1200},
      {"+3", 3, 3},
      {"\u22123", -3, -3},
      {"3-", -3, -3},
      {"(3)", -3, -3},
      {"TRUE", 1, 1},
      {"false", 0, 0},
      {"nan", kInvalid, kInvalid},
      {"inf", kInvalid, kInvalid},
      {"1e300", kInvalid, kInvalid},
      {"3 m", kInvalid, kInvalid},
      {"", kInvalid, kInvalid},
  };
  for (const auto& [cell, expected_with_point, expected_with_comma] : cases) {
    SCOPED_TRACE(cell);
    EXPECT_EQ(ParseNumber(cell, '.'), expected_with_point);
    EXPECT_EQ(ParseNumber(cell, ','), expected_with_comma);
  }
}

}  // namespace
}  // namespace daggerfleet::csv
