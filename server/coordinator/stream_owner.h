// Decides who may send on a stream.

#ifndef DAGGERFLEET_SERVER_COORDINATOR_STREAM_OWNER_H_
#define DAGGERFLEET_SERVER_COORDINATOR_STREAM_OWNER_H_

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// The caller of Work or AddData.
struct Sender {
  std::string token;  // Its name. Empty if the server has no tokens.
  bool is_admin = false;
  // When its hello arrived, in Unix seconds, and the server's clock minus its own at that time.
  double hello_time = 0;
  double clock_offset = 0;
  // Whether a token with this name exists and is not revoked.
  std::function<bool(std::string_view name)> is_token_active = [](std::string_view) {
    return true;
  };
};

// A stream belongs to the token that first used it. An admin may deliver it, and its rows then keep
// the owner's name. Once the owner is revoked, the stream passes to the next token that uses it.
// PermissionDenied: another active token owns the stream, which is unchanged.
absl::Status ClaimOwnership(const Sender& sender, store::StreamRecord& stream);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_COORDINATOR_STREAM_OWNER_H_
