// Describes what an import read and left out. import_report.py is the Python equivalent.

#ifndef DAGGERFLEET_CLIENT_CPP_CSV_IMPORT_REPORT_H_
#define DAGGERFLEET_CLIENT_CPP_CSV_IMPORT_REPORT_H_

#include <map>
#include <string>
#include <vector>

#include "daggerfleet/client/cpp/csv/import.h"
#include "daggerfleet/core/util/json.h"

namespace daggerfleet::csv {

struct ImportReport {
  std::string run;
  std::string source;
  bool repeated = false;  // The run already had this data, so nothing was added.
  std::string format;
  ImportCounts counts;
  // For each dataset column or episode attribute: the file's columns that it was read from.
  std::map<std::string, std::vector<std::string>> columns;
  std::string label_type;  // "classes" or "numbers".
  std::string
      intervention;  // If not empty, only the rows in which this column is set are labelled.
  std::vector<std::string> ignored;
  std::vector<std::string> warnings;  // What was assumed.
};

// Fills in everything but `run`, `source` and `repeated`.
ImportReport MakeImportReport(const Importer& importer, const ImportCounts& counts);

// Returns lines of text without the warnings. Long lists of names are abbreviated.
std::vector<std::string> FormatReport(const ImportReport& report);
Json ConvertReportToJson(const ImportReport& report);

}  // namespace daggerfleet::csv

#endif  // DAGGERFLEET_CLIENT_CPP_CSV_IMPORT_REPORT_H_
