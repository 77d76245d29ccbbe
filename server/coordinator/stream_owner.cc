#include "daggerfleet/server/coordinator/stream_owner.h"

#include "absl/strings/str_format.h"

namespace daggerfleet {

absl::Status ClaimOwnership(const Sender& sender, store::StreamRecord& stream) {
  if (!stream.token().empty() && stream.token() != sender.token) {
    if (sender.is_admin) return absl::OkStatus();
    if (sender.is_token_active(stream.token())) {
      return absl::PermissionDeniedError(
          absl::StrFormat("stream_id: the stream belongs to the token '%s', not to '%s'; send it "
                          "with that token or "
                          "an admin's, or revoke that token first",
                          stream.token(), sender.token));
    }
  }
  stream.set_token(sender.token);
  return absl::OkStatus();
}

}  // namespace daggerfleet
