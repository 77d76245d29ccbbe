#include "daggerfleet/server/server.h"

#include <chrono>
#include <functional>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/server/http/dashboard.h"
#include "daggerfleet/server/http/metrics.h"
#include "daggerfleet/server/http/monitor.h"
#include "daggerfleet/server/rpc/console_service.h"
#include "daggerfleet/server/rpc/gateway.h"
#include "daggerfleet/server/rpc/trainer_service.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_builder.h"

namespace daggerfleet {
namespace {

constexpr absl::Duration kDrainTimeout = absl::Seconds(5);

// `address` has the form HOST:PORT.
std::string GetHost(const std::string& address) { return address.substr(0, address.rfind(':')); }

// Returns -1 if `address` does not end in a valid port.
int ParsePort(const std::string& address) {
  int port = -1;
  const bool is_valid = address.contains(':') &&
                        absl::SimpleAtoi(address.substr(address.rfind(':') + 1), &port) &&
                        std::in_range<uint16_t>(port);
  return is_valid ? port : -1;
}

// Returns `address` with its port, which may be 0, replaced by `port`.
std::string ReplacePort(const std::string& address, int port) {
  return absl::StrCat(GetHost(address), ":", port);
}

absl::Status ValidateAddress(std::string_view flag, const std::string& address,
                             const ServerOptions& options) {
  if (ParsePort(address) < 0) {
    return InvalidArgument("%s: expected HOST:PORT, got '%s'", flag, address);
  }
  if (!options.allow_insecure && !options.tls_identity && !IsLoopback(address)) {
    return InvalidArgument(
        "%s: '%s' is not loopback, so anyone who can reach it would have admin access; pass "
        "--secrets with a directory from `daggerfleet cluster init`, or --insecure if the network "
        "is trusted",
        flag, GetHost(address));
  }
  return absl::OkStatus();
}

std::shared_ptr<grpc::ServerCredentials> MakeServerCredentials(
    const std::optional<TlsIdentity>& tls_identity) {
  if (!tls_identity) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls_identity->key, tls_identity->certificate});
  return grpc::SslServerCredentials(options);
}

void ConfigureTransport(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // With SO_REUSEPORT, a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMilliseconds);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", kKeepaliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

// Returns null if the server has tokens, or admits everyone.
std::unique_ptr<OwnerCheck> CreateOwnerCheck(const ServerOptions& options) {
  if (!options.tokens.empty() || options.allow_insecure) return nullptr;
  return std::make_unique<OwnerCheck>(GetHost(options.listen_address),
                                      ParsePort(options.listen_address));
}

}  // namespace

absl::Status LoadSecrets(const std::filesystem::path& directory, ServerOptions& options) {
  TlsIdentity& identity = options.tls_identity.emplace();
  ABSL_ASSIGN_OR_RETURN(identity.certificate,
                        ReadFile(directory / kCertificateFile, kMaxConfigBytes));
  ABSL_ASSIGN_OR_RETURN(identity.key, ReadFile(directory / kKeyFile, kMaxConfigBytes));
  ABSL_ASSIGN_OR_RETURN(options.tokens, ReadTokensFile(directory / kTokensFile));
  options.revocation_path = directory / kRevokedTokensFile;
  return ValidateTlsIdentity(identity);
}

absl::Status ValidateAddresses(const ServerOptions& options) {
  ABSL_RETURN_IF_ERROR(ValidateAddress("--listen", options.listen_address, options));
  if (!options.dashboard_address.empty()) {
    ABSL_RETURN_IF_ERROR(ValidateAddress("--dashboard", options.dashboard_address, options));
  }
  if (!options.metrics_address.empty()) {
    ABSL_RETURN_IF_ERROR(ValidateAddress("--metrics", options.metrics_address, options));
  }
  return absl::OkStatus();
}

// Each member may refer to those declared before it, and they are destroyed in reverse order.
struct Server::Components {
  Components(Store& server_store, std::unique_ptr<TokenStore> token_store,
             const ServerOptions& options)
      : store(server_store),
        memory_budget{.max_bytes = options.max_memory_bytes,
                      .scratch_directory = store.directory()},
        tokens(std::move(token_store)),
        admission(options.max_streams),
        owner_check(CreateOwnerCheck(options)) {}

  // Returns the port that was bound.
  absl::StatusOr<int> StartGrpcServer(const ServerOptions& options) {
    ABSL_ASSIGN_OR_RETURN(commit_loop, CommitLoop::Start(store, memory_budget));
    trainer_service =
        MakeTrainerService(store, datasets, *commit_loop, *tokens, authorizer, admission);
    console_service = MakeConsoleService(datasets, arbiters, *commit_loop, authorizer, admission);

    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort(options.listen_address, MakeServerCredentials(options.tls_identity),
                             &port);
    builder.RegisterService(trainer_service.get());
    builder.RegisterService(console_service.get());
    ConfigureTransport(builder);
    grpc_server = builder.BuildAndStart();
    if (grpc_server == nullptr || port == 0) {
      return absl::UnavailableError(
          absl::StrFormat("cannot listen on %s: is the port in use?", options.listen_address));
    }
    if (owner_check != nullptr) owner_check->set_rpc_port(port);
    grpc_server->GetHealthCheckService()->SetServingStatus("daggerfleet.v1.Trainer", true);
    return port;
  }

  absl::StatusOr<std::unique_ptr<HttpServer>> StartHttpServer(const std::string& address,
                                                              const ServerOptions& options,
                                                              HttpServer::Handler handler) const {
    if (owner_check != nullptr) {
      handler = [this, handle_request = std::move(handler)](HttpRequest request) {
        request.authorization = owner_check->GetForwardingHeader(request.client, request.server);
        return handle_request(request);
      };
    }
    return HttpServer::Start(GetHost(address), ParsePort(address), options.tls_identity,
                             std::move(handler));
  }

  absl::Status CheckReadiness() const {
    if (admission.is_draining()) return ServerStoppingError();
    if (!store.commit_stats().writable) return absl::UnavailableError("the store is not writable");
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> CollectMetrics(std::string_view authorization_header) {
    ABSL_RETURN_IF_ERROR(authorizer.AuthorizeCall("Metrics", authorization_header).status());
    v1::ListRunsResponse run_list;
    ABSL_RETURN_IF_ERROR(commit_loop->Read([&](const RunManager& runs, CommitGroup&) {
      run_list = runs.ListRuns();
      return absl::OkStatus();
    }));
    return FormatMetrics(store, authorizer, admission, memory_budget, run_list);
  }

  MonitorHandler MakeMonitorHandler() {
    return {.check_readiness = std::bind_front(&Components::CheckReadiness, this),
            .collect_metrics = std::bind_front(&Components::CollectMetrics, this)};
  }

  DashboardHandler MakeDashboardHandler(const ServerOptions& options) const {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    return {
        .call_api = std::bind_front(CallMethodWithJson, grpc_server->InProcessChannel(arguments)),
        .authentication_enabled = !options.tokens.empty(),
        .listen_host = GetHost(options.dashboard_address)};
  }

  Store& store;
  MemoryBudget memory_budget;
  DatasetCache datasets{store, memory_budget};
  const std::unique_ptr<TokenStore> tokens;
  AdmissionController admission;
  const std::unique_ptr<OwnerCheck> owner_check;
  Authorizer authorizer{*tokens, admission, owner_check.get()};
  ArbiterTable arbiters;
  std::unique_ptr<CommitLoop> commit_loop;
  std::unique_ptr<grpc::Service> trainer_service;
  std::unique_ptr<grpc::Service> console_service;
  std::unique_ptr<grpc::Server> grpc_server;
  std::unique_ptr<HttpServer> metrics_server;
  std::unique_ptr<HttpServer> dashboard_server;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Store& store, const ServerOptions& options) {
  ABSL_RETURN_IF_ERROR(ValidateAddresses(options));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<TokenStore> tokens,
                        TokenStore::Open(store, options.tokens, options.revocation_path));
  std::unique_ptr<Server> server(
      new Server(std::make_unique<Components>(store, std::move(tokens), options)));
  Components& components = *server->components_;

  ABSL_ASSIGN_OR_RETURN(const int grpc_port, components.StartGrpcServer(options));
  server->address_ = ReplacePort(options.listen_address, grpc_port);
  if (!options.metrics_address.empty()) {
    ABSL_ASSIGN_OR_RETURN(components.metrics_server,
                          components.StartHttpServer(options.metrics_address, options,
                                                     components.MakeMonitorHandler()));
    server->metrics_address_ =
        ReplacePort(options.metrics_address, components.metrics_server->port());
  }
  if (!options.dashboard_address.empty()) {
    ABSL_ASSIGN_OR_RETURN(components.dashboard_server,
                          components.StartHttpServer(options.dashboard_address, options,
                                                     components.MakeDashboardHandler(options)));
    server->dashboard_url_ = absl::StrCat(
        options.tls_identity ? "https://" : "http://",
        ReplacePort(options.dashboard_address, components.dashboard_server->port()), "/");
  }
  return server;
}

Server::Server(std::unique_ptr<Components> components) : components_(std::move(components)) {}

Server::~Server() {
  Components& components = *components_;
  if (components.grpc_server == nullptr) return;
  components.grpc_server->GetHealthCheckService()->Shutdown();
  components.admission.Drain(kDrainTimeout);
  // No grace period: gRPC would spend it waiting for every idle client to answer a ping.
  components.grpc_server->Shutdown(std::chrono::system_clock::now());
  components.dashboard_server.reset();
  components.metrics_server.reset();
  components.grpc_server.reset();
  // Stopped before the services are destroyed, because it still runs the operations they queued.
  components.commit_loop.reset();
}

}  // namespace daggerfleet
