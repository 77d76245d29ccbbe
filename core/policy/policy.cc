#include "daggerfleet/core/policy/policy.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "core/session/onnxruntime_cxx_api.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/limits.h"
#include "google/protobuf/util/json_util.h"

namespace daggerfleet {
namespace {

// Feature maps are large, so a larger batch uses more memory without being faster.
constexpr int64_t kMaxConvolutionalBatchSize = 8;
// A graph may convert its inputs to a wider type, so their size per call is limited too.
constexpr int64_t kMaxBatchBytes = 8 * kMiB;

Ort::Env& GetEnvironment() {
  static auto* const environment = [] {
    auto* created = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "daggerfleet");
    created->DisableTelemetryEvents();
    return created;
  }();
  return *environment;
}

Ort::Session OpenSession(std::string_view onnx, bool optimize) {
  Ort::SessionOptions options;
  // A thread pool would spin on every core in every worker, and is slower for models this small.
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
  options.SetGraphOptimizationLevel(optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
  return {GetEnvironment(), onnx.data(), onnx.size(), options};
}

// Wraps `rows` rows of `field` at `data`, without a copy.
Ort::Value WrapTensor(const v1::Field& field, const char* data, int64_t rows) {
  static const auto* const memory =
      new Ort::MemoryInfo(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU));
  std::array<int64_t, kMaxRank + 1> shape = {rows};
  std::ranges::copy(field.shape(), shape.begin() + 1);
  // ONNX Runtime takes a mutable pointer for inputs too, and does not write through it.
  return Ort::Value::CreateTensor(
      *memory, const_cast<char*>(data), rows * GetRowSize(field), shape.data(),
      field.shape_size() + 1, static_cast<ONNXTensorElementDataType>(GetOnnxType(field.dtype())));
}

}  // namespace

struct Policy::Session {
  std::string bytes;
  mutable Ort::Session runtime{nullptr};  // Run() is thread-safe, but not const.
  v1::Spaces spaces;
  v1::Field doubt = Box({}, 0, INFINITY);
  int64_t version = 0;
  int64_t max_batch_size = 1;
  std::optional<v1::Field> previous_action;  // Set if the policy has a control filter.
  v1::Thresholds thresholds;
  std::vector<std::string> input_names;
  std::vector<const char*> input_pointers;
};

Policy::Policy(std::shared_ptr<const Session> session) : session_(std::move(session)) {}

absl::StatusOr<Policy> Policy::FromBytes(std::string onnx, bool optimize) {
  const auto open = [&]() -> absl::StatusOr<Policy> {
    auto session = std::make_shared<Session>();
    session->bytes = std::move(onnx);
    session->runtime = OpenSession(session->bytes, optimize);
    const Ort::ModelMetadata metadata = session->runtime.GetModelMetadata();
    const Ort::AllocatorWithDefaultOptions allocator;
    const bool is_convolutional =
        metadata.LookupCustomMetadataMapAllocated(kConvolutionalKey, allocator) != nullptr;
    if (is_convolutional && !optimize) session->runtime = OpenSession(session->bytes, true);
    const auto spaces = metadata.LookupCustomMetadataMapAllocated(kSpacesKey, allocator);
    const auto version = metadata.LookupCustomMetadataMapAllocated(kVersionKey, allocator);
    if (spaces == nullptr || version == nullptr ||
        !absl::SimpleAtoi(version.get(), &session->version) ||
        !google::protobuf::util::JsonStringToMessage(spaces.get(), &session->spaces,
                                                     {.ignore_unknown_fields = true})
             .ok()) {
      return InvalidArgument("not a daggerfleet policy: its metadata lacks %s or %s", kSpacesKey,
                             kVersionKey);
    }
    ABSL_RETURN_IF_ERROR(ValidateSpaces(session->spaces));
    if (const auto thresholds =
            metadata.LookupCustomMetadataMapAllocated(kThresholdsKey, allocator)) {
      ABSL_RETURN_IF_ERROR(google::protobuf::util::JsonStringToMessage(
          thresholds.get(), &session->thresholds, {.ignore_unknown_fields = true}));
    }
    int64_t row_size = 0;
    for (const v1::Field& field : session->spaces.observation()) {
      session->input_names.push_back(GetInputName(field));
      row_size += GetRowSize(field);
    }
    session->max_batch_size = std::clamp<int64_t>(
        kMaxBatchBytes / row_size, 1, is_convolutional ? kMaxConvolutionalBatchSize : INT64_MAX);
    if (session->runtime.GetInputCount() > session->input_names.size()) {
      session->input_names.emplace_back(kPreviousActionInput);
      session->previous_action =
          Box({GetElementCount(session->spaces.action())}, -INFINITY, INFINITY);
    }
    for (const std::string& name : session->input_names) {
      session->input_pointers.push_back(name.c_str());
    }
    return Policy(std::move(session));
  };
  return CatchExceptions(absl::StatusCode::kInvalidArgument, "not an ONNX policy", open);
}

absl::StatusOr<Policy> Policy::Load(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(std::string onnx, ReadFile(path, INT32_MAX));
  absl::StatusOr<Policy> policy = FromBytes(std::move(onnx), /*optimize=*/true);
  if (!policy.ok()) return PrefixError(path.string(), policy.status());
  return policy;
}

absl::Status Policy::Save(const std::filesystem::path& path) const {
  return ReplaceFile(path, bytes());
}

absl::StatusOr<Decision> Policy::Act(const Observation& observation, const Value* previous) const {
  ABSL_ASSIGN_OR_RETURN(std::vector<Decision> decisions,
                        Act(std::array{&observation}, std::array{previous}));
  return std::move(decisions.front());
}

absl::StatusOr<std::vector<Decision>> Policy::Act(std::span<const Observation* const> observations,
                                                  std::span<const Value* const> previous) const {
  std::vector<std::string> columns(spaces().observation_size());
  for (const Observation* observation : observations) {
    ABSL_RETURN_IF_ERROR(CheckObservation(spaces(), *observation));
    for (size_t i = 0; i < columns.size(); ++i) columns[i].append((*observation)[i].bytes());
  }
  const v1::Field& action = spaces().action();
  std::vector<float> previous_elements;
  for (size_t row = 0; session_->previous_action && row < previous.size(); ++row) {
    if (previous[row] == nullptr) {
      previous_elements.resize(previous_elements.size() + GetElementCount(action), NAN);
    } else {
      ABSL_RETURN_IF_ERROR(CheckValue("previous", action, *previous[row]));
      previous_elements.append_range(AsDoubles(*previous[row]));
    }
  }
  if (!previous.empty() && previous.size() != observations.size()) {
    return InvalidArgument("previous: expected %d actions, one per observation, got %d",
                           observations.size(), previous.size());
  }
  ABSL_ASSIGN_OR_RETURN(const BatchDecisions outputs,
                        Run(columns, std::ssize(observations), previous_elements));
  const auto action_size = static_cast<size_t>(GetRowSize(action));
  std::vector<Decision> decisions;
  decisions.reserve(observations.size());
  for (size_t row = 0; row < observations.size(); ++row) {
    const std::string_view bytes =
        std::string_view(outputs.actions).substr(row * action_size, action_size);
    decisions.emplace_back(Value::FromBytes(action.dtype(), bytes), outputs.doubts[row]);
  }
  return decisions;
}

absl::StatusOr<BatchDecisions> Policy::Run(std::span<const std::string> columns, int64_t rows,
                                           std::span<const float> previous) const {
  const auto run = [&]() -> absl::StatusOr<BatchDecisions> {
    BatchDecisions decisions{std::string(rows * GetRowSize(spaces().action()), '\0'),
                             std::vector<float>(rows)};
    const int64_t batch_size = session_->max_batch_size;
    for (int64_t first_row = 0; first_row < rows; first_row += batch_size) {
      const auto slice = [&](const v1::Field& field, std::string_view column) {
        return WrapTensor(field, &column[first_row * GetRowSize(field)],
                          std::min(batch_size, rows - first_row));
      };
      std::vector<Ort::Value> inputs;
      inputs.reserve(columns.size() + 1);
      for (int i = 0; i < spaces().observation_size(); ++i) {
        inputs.push_back(slice(spaces().observation(i), columns[i]));
      }
      if (session_->previous_action && !previous.empty()) {
        inputs.push_back(slice(*session_->previous_action, AsBytes(previous)));
      }
      std::array outputs = {slice(spaces().action(), decisions.actions),
                            slice(session_->doubt, AsBytes<float>(decisions.doubts))};
      constexpr std::array kOutputNames = {"action", "doubt"};
      session_->runtime.Run(Ort::RunOptions(nullptr), session_->input_pointers.data(),
                            inputs.data(), inputs.size(), kOutputNames.data(), outputs.data(),
                            outputs.size());
    }
    return decisions;
  };
  return CatchExceptions(absl::StatusCode::kInternal, "policy inference failed", run);
}

const v1::Spaces& Policy::spaces() const { return session_->spaces; }
int64_t Policy::version() const { return session_->version; }
const v1::Thresholds& Policy::thresholds() const { return session_->thresholds; }
const std::string& Policy::bytes() const { return session_->bytes; }

int GetOnnxType(std::string_view dtype) {
  return VisitDtype(dtype, []<typename T>(T) -> int {
    if constexpr (std::is_same_v<T, _Float16>) {
      return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
    } else {
      return Ort::TypeToTensorType<T>::type;
    }
  });
}

}  // namespace daggerfleet
