// Converts users' text to and from CSV cells.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_TEXT_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace daggerfleet::csv {

// Quotes `text` if necessary. Text that a spreadsheet would evaluate as a formula, or convert to a
// number or a boolean, is also prefixed with an apostrophe.
std::string EscapeText(std::string_view text);
// Inverts EscapeText(), for a cell from a Tokenizer.
std::string UnescapeText(std::string_view cell);

// Replaces invalid UTF-8 sequences with U+FFFD, and truncates the result between two characters.
std::string MakeValidUtf8(std::string_view text, size_t max_bytes = std::string::npos);

// Returns the form in which names are compared: lower case, with `_` for a space or a hyphen.
std::string NormalizeName(std::string_view name);

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_TEXT_H_
