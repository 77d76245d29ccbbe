// Splits CSV text into rows of cells.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_TOKENIZER_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_TOKENIZER_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace daggerfleet::csv {

using Cells = std::vector<std::string_view>;

// Reads RFC 4180 quoting, with any separator and with LF, CRLF or CR line endings. Rows may differ
// in length, and malformed quoting is not an error: an unterminated quoted cell extends to the end
// of the text. A copy continues independently from the same position. Thread-compatible.
class Tokenizer {
 public:
  // `text` must outlive the tokenizer and the cells that it returns.
  Tokenizer(std::string_view text, char separator) : remaining_(text), separator_(separator) {}

  // Replaces `cells` with the next row that has a non-empty cell, and returns false if there is no
  // such row. Cells have no enclosing quotes and no surrounding whitespace. They are views into the
  // text, so an escaped quote stays doubled.
  bool ReadRow(Cells& cells);

  // The 1-based number of the last row read. As in a spreadsheet, empty rows count, and a row with
  // quoted line breaks counts once.
  int64_t row_number() const { return row_number_; }
  size_t remaining_bytes() const { return remaining_.size(); }
  char separator() const { return separator_; }

 private:
  // Consumes one cell, but not the separator or line ending that follows it.
  std::string_view ReadCell();

  std::string_view remaining_;
  char separator_;
  int64_t row_number_ = 0;
};

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_TOKENIZER_H_
