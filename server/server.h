// The composition root: creates the server's components and connects them.

#ifndef DAGGERFLEET_SERVER_SERVER_H_
#define DAGGERFLEET_SERVER_SERVER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/server/store/store.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

struct ServerOptions {
  // Addresses have the form HOST:PORT, where port 0 selects a free port.
  std::string listen_address;     // For gRPC.
  std::string metrics_address;    // For /metrics, /healthz and /readyz. Empty disables them.
  std::string dashboard_address;  // Empty disables the dashboard.

  // Allows addresses other than loopback without TLS, and admits other users without tokens.
  bool allow_insecure = false;
  // If it is set, every port requires TLS.
  std::optional<TlsIdentity> tls_identity;
  // If it is empty, every caller that is admitted is an admin.
  std::vector<store::TokenRecord> tokens;
  // See TokenStore::Open().
  std::optional<std::filesystem::path> revocation_path;

  int64_t max_streams = 4096;
  // The memory limit for the labels of all runs.
  int64_t max_memory_bytes = INT64_MAX;
};

// Sets `tls_identity`, `tokens` and `revocation_path` from a directory that
// `daggerfleet cluster init` created.
absl::Status LoadSecrets(const std::filesystem::path& directory, ServerOptions& options);

// InvalidArgument: an address is malformed, or is not loopback while neither `tls_identity` nor
// `allow_insecure` is set.
absl::Status ValidateAddresses(const ServerOptions& options);

// A running server. Its methods are thread-safe.
class Server {
 public:
  // Resumes the runs in `store`, which must outlive the server, and starts listening.
  // InvalidArgument: see ValidateAddresses(). Unavailable: a port is in use.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Store& store, const ServerOptions& options);

  // Shuts down gracefully: acks the batches already received, gives other calls a few seconds to
  // finish, and saves checkpoints.
  ~Server();

  // These contain the ports that were bound, and are empty for a disabled listener.
  const std::string& address() const { return address_; }
  const std::string& metrics_address() const { return metrics_address_; }
  const std::string& dashboard_url() const { return dashboard_url_; }

 private:
  struct Components;

  explicit Server(std::unique_ptr<Components> components);

  std::unique_ptr<Components> components_;
  std::string address_;
  std::string metrics_address_;
  std::string dashboard_url_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_SERVER_H_
