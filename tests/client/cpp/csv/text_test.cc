#include "daggerfleet/client/cpp/csv/text.h"

#include <string>
#include <string_view>

#include "daggerfleet/client/cpp/csv/tokenizer.h"
#include "gtest/gtest.h"

namespace daggerfleet::csv {
namespace {

TEST(CsvTextTest, EscapesTextThatASpreadsheetWouldInterpret) {
  const struct {
    std::string_view text;
    std::string_view expected;
  } cases[] = {
      {"lift the cube", "lift the cube"},
      {"a, \"b\"", R"("a, ""b""")"},
      {"=1+1", R"("'=1+1")"},
      {" @A1", R"("' @A1")"},
      {"007", R"("'007")"},
      {"1/2", R"("'1/2")"},
      {"True", R"("'True")"},
      {"'quoted'", R"("''quoted'")"},
  };
  for (const auto& [text, expected] : cases) {
    SCOPED_TRACE(text);
    const std::string escaped = EscapeText(text);
    EXPECT_EQ(escaped, expected);
    Cells cells;
    ASSERT_TRUE(Tokenizer(escaped, ',').ReadRow(cells));
    EXPECT_EQ(UnescapeText(cells.at(0)), text);
  }
}

TEST(CsvTextTest, TruncatesBetweenCharacters) {
  EXPECT_EQ(MakeValidUtf8("a\u00e9", 2), "a");
  EXPECT_EQ(MakeValidUtf8("a\xff"), "a\ufffd");
}

}  // namespace
}  // namespace daggerfleet::csv
