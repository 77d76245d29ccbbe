#include "daggerfleet/client/cpp/csv/number.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet::csv {
namespace {

// Converts "1,234,567" to "1234567". Returns text that is not validly grouped, such as "0,234" or
// "1,23", unchanged.
std::string RemoveThousandsSeparators(std::string_view integer_part, char separator) {
  const std::vector<std::string_view> groups =
      absl::StrSplit(integer_part, absl::ByAnyChar(std::string{separator, ' '}));
  const bool is_grouped =
      !groups[0].empty() && groups[0].size() <= 3 && groups[0][0] != '0' &&
      std::ranges::all_of(groups | std::views::drop(1),
                          [](std::string_view group) { return group.size() == 3; });
  return is_grouped ? absl::StrJoin(groups, "") : std::string(integer_part);
}

// Rewrites a number in the syntax of std::from_chars(). Other text stays unparsable.
std::string NormalizeNumber(std::string_view cell, char decimal_mark) {
  // The Unicode minus sign, no-break space and narrow no-break space.
  const std::string ascii =
      absl::StrReplaceAll(cell, {{"\u2212", "-"}, {"\u00a0", " "}, {"\u202f", " "}});
  std::string_view magnitude = absl::StripPrefix(ascii, "+");
  const bool is_negative = absl::ConsumePrefix(&magnitude, "-") ||
                           absl::ConsumeSuffix(&magnitude, "-") ||
                           (magnitude.ends_with(')') && absl::ConsumePrefix(&magnitude, "(") &&
                            absl::ConsumeSuffix(&magnitude, ")"));
  const size_t mark_offset = magnitude.find(decimal_mark);
  const std::string integer_part =
      RemoveThousandsSeparators(magnitude.substr(0, mark_offset), decimal_mark == '.' ? ',' : '.');
  // With a decimal comma, from_chars() would misread a remaining point as the decimal mark.
  if (integer_part.contains('.')) return {};
  std::string number = absl::StrCat(is_negative ? "-" : "", integer_part);
  if (mark_offset != std::string_view::npos) {
    absl::StrAppend(&number, ".", magnitude.substr(mark_offset + 1));
  }
  return number;
}

std::optional<double> ParseNormalizedNumber(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const bool is_valid =
      error == std::errc() && end == text.end() && std::abs(value) < kMaxMagnitude;
  return is_valid ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<double> ParseNumber(std::string_view cell, char decimal_mark) {
  // The fast path, which does not allocate.
  if (decimal_mark == '.') {
    if (const std::optional<double> value = ParseNormalizedNumber(cell)) return value;
  }
  if (absl::EqualsIgnoreCase(cell, "true")) return 1;
  if (absl::EqualsIgnoreCase(cell, "false")) return 0;
  return ParseNormalizedNumber(NormalizeNumber(cell, decimal_mark));
}

}  // namespace daggerfleet::csv
