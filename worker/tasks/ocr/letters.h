// Reads Ben Taskar's dataset of handwritten words (letter.data).

#ifndef DAGGERFLEET_WORKER_TASKS_OCR_LETTERS_H_
#define DAGGERFLEET_WORKER_TASKS_OCR_LETTERS_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace daggerfleet {

struct Letter {
  static constexpr int kRowCount = 16;
  static constexpr int kColumnCount = 8;
  static constexpr int kPixelCount = kRowCount * kColumnCount;

  int64_t class_index = 0;                   // 0 for 'a', up to 25 for 'z'.
  std::array<int8_t, kPixelCount> pixels{};  // Row-major, each 0 or 1.
};

struct Word {
  static constexpr int kMaxFold = 9;

  int fold = 0;  // The cross-validation fold.
  std::vector<Letter> letters;
};

// Each line describes one letter, with these fields: id, letter, next id, word id, position in the
// word (from 1), fold, and 128 pixels. Blank lines and leading header lines are skipped.
// InvalidArgument: the text is malformed; the message names the line.
absl::StatusOr<std::vector<Word>> ParseWords(std::string_view text);

// Reads and parses a file, which may be gzipped. Errors name `path`.
absl::StatusOr<std::vector<Word>> ReadWords(const std::string& path);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_OCR_LETTERS_H_
