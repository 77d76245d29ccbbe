#include "daggerfleet/client/cpp/csv/tokenizer.h"

#include <string_view>
#include <vector>

#include "gtest/gtest.h"

namespace daggerfleet::csv {
namespace {

TEST(CsvTokenizerTest, SplitsRowsAndCells) {
  const struct {
    std::string_view name;
    std::string_view text;
    std::vector<Cells> expected_rows;
    std::vector<int64_t> expected_row_numbers;
  } cases[] = {
      {"empty text", "", {}, {}},
      {"every line ending", "a\nb\r\nc\rd", {{"a"}, {"b"}, {"c"}, {"d"}}, {1, 2, 3, 4}},
      {"empty rows are skipped but counted", "\n,,\na,,b,\n", {{"a", "", "b", ""}}, {3}},
      {"whitespace is trimmed", " a\t,\u00a0 b\u00a0, \" c \" ", {{"a", "b", "c"}}, {1}},
      {"quoted delimiters", "\"a,\nb\",c\nd", {{"a,\nb", "c"}, {"d"}}, {1, 2}},
      {"escaped quotes stay doubled", R"("a "",b""",c)", {{R"(a "",b"")", "c"}}, {1}},
      {"quote inside an unquoted cell", "5\" pipe,a\nb", {{"5\" pipe", "a"}, {"b"}}, {1, 2}},
      {"unterminated quote", "a,\"b,c\nd", {{"a", "\"b,c\nd"}}, {1}},
  };
  for (const auto& [name, text, expected_rows, expected_row_numbers] : cases) {
    SCOPED_TRACE(name);
    Tokenizer tokenizer(text, ',');
    std::vector<Cells> rows;
    std::vector<int64_t> row_numbers;
    for (Cells cells; tokenizer.ReadRow(cells);) {
      rows.push_back(cells);
      row_numbers.push_back(tokenizer.row_number());
    }
    EXPECT_EQ(rows, expected_rows);
    EXPECT_EQ(row_numbers, expected_row_numbers);
  }
}

}  // namespace
}  // namespace daggerfleet::csv
