#include "daggerfleet/worker/tasks/ocr/letters.h"

#include <algorithm>
#include <cerrno>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "zlib.h"

namespace daggerfleet {
namespace {

constexpr int64_t kMaxTextBytes = 256 * kMiB;
constexpr std::string_view kUtf8ByteOrderMark = "\xef\xbb\xbf";

enum FieldIndex : uint8_t { kId, kLetter, kNextId, kWordId, kPosition, kFold, kFirstPixel };
constexpr size_t kFieldCount = kFirstPixel + Letter::kPixelCount;

// The original file uses tabs. The others appear when a spreadsheet has saved it.
bool IsSeparator(char c) {
  return c == '\t' || c == ',' || c == ';' || c == ' ' || c == '|' || c == '"';
}

// Replaces the contents of `fields`. Stops after kFieldCount + 1 fields, to bound memory.
void SplitFields(std::string_view line, std::vector<std::string_view>& fields) {
  fields.clear();
  auto start = std::ranges::find_if_not(line, IsSeparator);
  while (start != line.end() && fields.size() <= kFieldCount) {
    const auto end = std::find_if(start, line.end(), IsSeparator);
    fields.emplace_back(start, end);
    start = std::find_if_not(end, line.end(), IsSeparator);
  }
}

absl::Status MakeFieldError(std::string_view expected, std::string_view actual) {
  return InvalidArgument("expected %s, got '%s'", expected, absl::CHexEscape(actual.substr(0, 20)));
}

// Appends one line's letter to the last word, or starts a new word with it.
absl::Status AddLetter(const std::vector<std::string_view>& fields, std::vector<Word>& words) {
  if (fields.size() != kFieldCount) {
    return InvalidArgument("expected %d fields, got %s", kFieldCount,
                           fields.size() > kFieldCount ? "more" : absl::StrCat(fields.size()));
  }
  if (fields[kLetter].size() != 1 || !absl::ascii_isalpha(fields[kLetter][0])) {
    return MakeFieldError("a letter from a to z", fields[kLetter]);
  }
  int fold = 0;
  if (!absl::SimpleAtoi(fields[kFold], &fold) || fold < 0 || fold > Word::kMaxFold) {
    return MakeFieldError("a fold from 0 to 9", fields[kFold]);
  }
  if (fields[kPosition] == "1") words.emplace_back(fold);
  if (words.empty() || fields[kPosition] != absl::StrCat(words.back().letters.size() + 1) ||
      words.back().fold != fold) {
    return MakeFieldError("a word's letters in order, from position 1, in one fold",
                          fields[kPosition]);
  }
  Letter& letter = words.back().letters.emplace_back(absl::ascii_tolower(fields[kLetter][0]) - 'a');
  for (int i = 0; i < Letter::kPixelCount; ++i) {
    const std::string_view pixel = fields[kFirstPixel + i];
    if (pixel != "0" && pixel != "1") return MakeFieldError("a pixel of 0 or 1", pixel);
    letter.pixels.at(i) = pixel == "1" ? 1 : 0;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Word>> ParseWords(std::string_view text) {
  if (text.contains('\0')) {
    return InvalidArgument("expected UTF-8 or ASCII text, got NUL bytes; it may be UTF-16");
  }
  const char line_terminator = text.contains('\n') ? '\n' : '\r';
  std::vector<Word> words;
  std::vector<std::string_view> fields;
  int64_t line_number = 0;
  for (const std::string_view line :
       absl::StrSplit(absl::StripPrefix(text, kUtf8ByteOrderMark), line_terminator)) {
    ++line_number;
    SplitFields(absl::StripAsciiWhitespace(line), fields);
    if (fields.empty()) continue;
    // Before the first letter, a line that does not start with an id is a title or a header.
    if (int64_t id = 0; words.empty() && !absl::SimpleAtoi(fields[kId], &id)) continue;
    if (const absl::Status status = AddLetter(fields, words); !status.ok()) {
      return PrefixError(absl::StrCat("line ", line_number), status);
    }
  }
  if (words.empty()) return InvalidArgument("expected a letter on each line, got none");
  return words;
}

absl::StatusOr<std::vector<Word>> ReadWords(const std::string& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rbe"), &gzclose);
  if (file == nullptr) return absl::ErrnoToStatus(errno, "cannot read " + path);
  std::string text;
  std::string buffer(kMiB, '\0');
  for (int bytes_read = kMiB; bytes_read == kMiB;) {
    bytes_read = gzread(file.get(), buffer.data(), kMiB);
    int error_code = Z_OK;
    // zlib's message starts with the path.
    const char* error_message = gzerror(file.get(), &error_code);
    if (error_code != Z_OK) return InvalidArgument("cannot read %s", error_message);
    text.append(buffer, 0, bytes_read);
    if (std::ssize(text) > kMaxTextBytes) {
      return InvalidArgument("%s: expected at most %d MiB of text", path, kMaxTextBytes / kMiB);
    }
  }
  absl::StatusOr<std::vector<Word>> words = ParseWords(text);
  if (!words.ok()) return PrefixError(path, words.status());
  return words;
}

}  // namespace daggerfleet
