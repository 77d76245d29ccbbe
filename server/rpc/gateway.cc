#include "daggerfleet/server/rpc/gateway.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/v1/console.pb.h"
#include "google/protobuf/util/json_util.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/proto_utils.h"

namespace daggerfleet {
namespace {

using google::protobuf::Message;
using google::protobuf::MethodDescriptor;

// Returns null if neither service has a supported method of this name.
const MethodDescriptor* FindMethod(std::string_view name) {
  for (const auto* file : {v1::Run::descriptor()->file(), v1::Fleet::descriptor()->file()}) {
    const MethodDescriptor* method = file->service(0)->FindMethodByName(name);
    if (method != nullptr && !method->client_streaming() &&
        (!method->server_streaming() || name == "GetPolicy")) {
      return method;
    }
  }
  return nullptr;
}

std::unique_ptr<Message> CreateMessage(const google::protobuf::Descriptor* type) {
  return std::unique_ptr<Message>(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

// Sends one request, and returns an array of all responses.
absl::StatusOr<Json> InvokeMethod(const std::shared_ptr<grpc::Channel>& channel,
                                  const MethodDescriptor& method,
                                  const std::string& authorization_header, const Message& request) {
  grpc::ClientContext context;
  if (!authorization_header.empty()) context.AddMetadata("authorization", authorization_header);
  // The generic stub is asynchronous. Only one operation is pending at a time, so tags are unused.
  grpc::CompletionQueue queue;
  void* const tag = &queue;
  const auto await_operation = [&] {
    void* completed_tag = nullptr;
    bool ok = false;
    return queue.Next(&completed_tag, &ok) && ok;
  };
  const std::string path = absl::StrCat("/", method.service()->full_name(), "/", method.name());
  const auto call =
      grpc::TemplatedGenericStub<Message, Message>(channel).PrepareCall(&context, path, &queue);
  call->StartCall(tag);
  if (await_operation()) {
    call->WriteLast(request, {}, tag);
    await_operation();
  }
  Json responses = Json::array();
  const std::unique_ptr<Message> response = CreateMessage(method.output_type());
  for (call->Read(response.get(), tag); await_operation(); call->Read(response.get(), tag)) {
    responses.push_back(ToJson(*response));
  }
  grpc::Status status;
  call->Finish(&status, tag);
  await_operation();
  if (!status.ok()) {
    return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  }
  return responses;
}

}  // namespace

absl::StatusOr<Json> CallMethodWithJson(const std::shared_ptr<grpc::Channel>& channel,
                                        std::string_view method_name,
                                        const std::string& authorization_header,
                                        std::string_view request_json) {
  const MethodDescriptor* method = FindMethod(method_name);
  if (method == nullptr) {
    return absl::NotFoundError(absl::StrFormat("unknown method '%s'", method_name));
  }
  // gRPC allows only printable ASCII in metadata values.
  if (!std::ranges::all_of(authorization_header, absl::ascii_isprint)) {
    return absl::UnauthenticatedError("the token is not valid: expected printable ASCII");
  }
  const std::unique_ptr<Message> request = CreateMessage(method->input_type());
  if (const absl::Status status =
          google::protobuf::util::JsonStringToMessage(request_json, request.get());
      !status.ok()) {
    return InvalidArgument("%s", status.message());
  }
  absl::StatusOr<Json> responses = InvokeMethod(channel, *method, authorization_header, *request);
  if (!responses.ok() || method->server_streaming()) return responses;
  return std::move((*responses)[0]);
}

}  // namespace daggerfleet
