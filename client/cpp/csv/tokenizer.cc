#include "daggerfleet/client/cpp/csv/tokenizer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace daggerfleet::csv {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00a0";

std::string_view TrimWhitespace(std::string_view text) {
  for (size_t previous_size = 0; std::exchange(previous_size, text.size()) != text.size();) {
    text = absl::StripAsciiWhitespace(text);
    absl::ConsumePrefix(&text, kNoBreakSpace);
    absl::ConsumeSuffix(&text, kNoBreakSpace);
  }
  return text;
}

// Returns the offset just past the quoted section that starts `text`, after optional spaces, or 0
// if `text` does not start with one.
size_t SkipQuotedSection(std::string_view text) {
  size_t offset = text.find_first_not_of(' ');
  if (offset == std::string_view::npos || text[offset] != '"') return 0;
  // An escaped quote ("") is handled as one quoted section that directly follows another.
  while (offset < text.size() && text[offset] == '"') {
    const size_t closing_quote = text.find('"', offset + 1);
    offset = closing_quote == std::string_view::npos ? text.size() : closing_quote + 1;
  }
  return offset;
}

}  // namespace

std::string_view Tokenizer::ReadCell() {
  const auto is_delimiter = [&](char c) { return c == separator_ || c == '\n' || c == '\r'; };
  const size_t length = std::find_if(remaining_.begin() + SkipQuotedSection(remaining_),
                                     remaining_.end(), is_delimiter) -
                        remaining_.begin();
  const std::string_view cell = TrimWhitespace(remaining_.substr(0, length));
  remaining_.remove_prefix(length);
  const bool is_quoted = cell.size() >= 2 && cell.front() == '"' && cell.back() == '"';
  return is_quoted ? TrimWhitespace(cell.substr(1, cell.size() - 2)) : cell;
}

bool Tokenizer::ReadRow(Cells& cells) {
  while (!remaining_.empty()) {
    cells.assign(1, ReadCell());
    while (absl::ConsumePrefix(&remaining_, {&separator_, 1})) cells.push_back(ReadCell());
    absl::ConsumePrefix(&remaining_, "\r");
    absl::ConsumePrefix(&remaining_, "\n");
    ++row_number_;
    if (!std::ranges::all_of(cells, &std::string_view::empty)) return true;
  }
  return false;
}

}  // namespace daggerfleet::csv
