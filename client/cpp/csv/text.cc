#include "daggerfleet/client/cpp/csv/text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "daggerfleet/core/util/json.h"

namespace daggerfleet::csv {
namespace {

bool NeedsApostrophe(std::string_view text) {
  if (text.empty()) return false;
  // Some spreadsheets also evaluate the full-width forms of = + - and @.
  for (const std::string_view prefix : {"\uff1d", "\uff0b", "\uff0d", "\uff20"}) {
    if (text.starts_with(prefix)) return true;
  }
  const bool starts_with_symbol =
      absl::ascii_isascii(text[0]) && !absl::ascii_isalpha(text[0]) && text[0] != '[';
  return starts_with_symbol || absl::EqualsIgnoreCase(text, "true") ||
         absl::EqualsIgnoreCase(text, "false");
}

}  // namespace

std::string EscapeText(std::string_view text) {
  const bool needs_apostrophe = NeedsApostrophe(text);
  if (!needs_apostrophe && text.find_first_of(",;|\t\"\r\n") == std::string_view::npos) {
    return std::string(text);
  }
  return absl::StrCat(needs_apostrophe ? "\"'" : "\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}),
                      "\"");
}

std::string UnescapeText(std::string_view cell) {
  if (cell.starts_with('\'') && NeedsApostrophe(cell.substr(1))) cell.remove_prefix(1);
  return absl::StrReplaceAll(cell, {{"\"\"", "\""}});
}

std::string MakeValidUtf8(std::string_view text, size_t max_bytes) {
  auto valid = Json::parse(SerializeJson(text)).get<std::string>();
  size_t length = std::min(valid.size(), max_bytes);
  while (length < valid.size() && (valid[length] & 0xc0) == 0x80) --length;  // A continuation byte.
  valid.resize(length);
  return valid;
}

std::string NormalizeName(std::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{" ", "_"}, {"-", "_"}});
}

}  // namespace daggerfleet::csv
