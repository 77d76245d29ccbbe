// Parses the values of keys that may not exist.

#ifndef DAGGERFLEET_SERVER_STORE_RECORD_READING_H_
#define DAGGERFLEET_SERVER_STORE_RECORD_READING_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "daggerfleet/server/store/store.h"

namespace daggerfleet {

// Parses `value`, the result of reading `key`. Returns false if the key does not exist.
// DataLoss: the value is damaged or cannot be parsed, and `record` is empty.
inline absl::StatusOr<bool> ParseRecord(const std::string& key,
                                        const absl::StatusOr<std::optional<std::string>>& value,
                                        google::protobuf::MessageLite& record) {
  if (!value.ok()) return value.status();
  const std::optional<std::string>& bytes = *value;
  if (!bytes) return false;
  if (record.ParseFromString(*bytes)) return true;
  record.Clear();
  return absl::DataLossError("cannot parse the record at key " + key);
}

inline absl::StatusOr<bool> ReadRecord(const Store& store, const std::string& key,
                                       google::protobuf::MessageLite& record) {
  return ParseRecord(key, store.Get(key), record);
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_STORE_RECORD_READING_H_
