// Parses numbers in the formats that spreadsheets write.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_NUMBER_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_NUMBER_H_

#include <optional>
#include <string_view>

namespace daggerfleet::csv {

// Parses `cell` with `decimal_mark`, which is '.' or ','. The other mark, or a space, may separate
// groups of three digits. A negative number may be written as -1, 1- or (1), and "true" and "false"
// in any letter case are 1 and 0. Returns nullopt for other text, and for a number whose magnitude
// is not below kMaxMagnitude.
std::optional<double> ParseNumber(std::string_view cell, char decimal_mark);

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_NUMBER_H_
