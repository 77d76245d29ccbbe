#include "daggerfleet/core/data/batch.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/episode_attributes.h"
#include "daggerfleet/core/data/frame_codec.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

constexpr int kEpisodeBits = 32;

absl::Status CheckFinite(std::string_view name, double value) {
  if (std::abs(value) < kMaxMagnitude) return absl::OkStatus();
  return InvalidArgument("%s: expected a finite number, got %g", name, value);
}

absl::Status CheckControlMode(ControlMode mode, bool expert_in_control) {
  if ((mode == ControlMode::kExpert) == expert_in_control) return absl::OkStatus();
  return InvalidArgument(
      "control_mode: expected 1 exactly if expert_in_control is true, got %d and %v",
      std::to_underlying(mode), expert_in_control);
}

absl::Status CheckEpisodeNumber(int64_t episode) {
  if (episode >> kEpisodeBits == 0) return absl::OkStatus();
  return InvalidArgument("episode: expected a number from 0 to 2^%d - 1, got %d", kEpisodeBits,
                         episode);
}

absl::Status CheckEpisodeUpdate(const v1::EpisodeAttributes& attributes) {
  ABSL_RETURN_IF_ERROR(CheckEpisodeNumber(attributes.episode()));
  return ValidateEpisodeAttributes(attributes);
}

absl::Status CheckFrameCount(const v1::Column& column, int64_t rows) {
  if (!column.name().starts_with("observation") || !column.data().empty()) {
    return InvalidArgument("%s: expected `frames` only in an observation column without `data`",
                           column.name());
  }
  if (column.frames_size() == rows) return absl::OkStatus();
  return InvalidArgument("%s: expected a frame for each of %d rows, got %d", column.name(), rows,
                         column.frames_size());
}

absl::Status CheckLayout(const ColumnSpec& spec, const v1::Column& column, int64_t rows) {
  const v1::Field& field = spec.field;
  if (column.dtype() != field.dtype() || !std::ranges::equal(column.shape(), field.shape())) {
    return InvalidArgument("%s: expected %s with shape %s, got %s with shape %s", spec.name,
                           field.dtype(), FormatShape(field.shape()), column.dtype(),
                           FormatShape(column.shape()));
  }
  if (!column.packed().empty())
    return InvalidArgument("%s: the field `packed` must be empty in a request", spec.name);
  if (!column.frames().empty()) return CheckFrameCount(column, rows);
  if (std::ssize(column.data()) != rows * GetRowSize(field)) {
    return InvalidArgument("%s: expected %d bytes for %d rows, got %d", spec.name,
                           rows * GetRowSize(field), rows, column.data().size());
  }
  return absl::OkStatus();
}

absl::Status CheckColumns(std::span<const ColumnSpec> schema, const v1::Batch& batch) {
  int64_t decoded_bytes = 0;
  for (const v1::Column& column : batch.columns()) {
    const auto spec = std::ranges::find(schema, column.name(), &ColumnSpec::name);
    if (spec == schema.end()) return InvalidArgument("%s: unknown column", column.name());
    if (FindColumn(batch, column.name()) != &column) {
      return InvalidArgument("%s: duplicate column", column.name());
    }
    ABSL_RETURN_IF_ERROR(CheckLayout(*spec, column, batch.rows()));
    decoded_bytes += batch.rows() * GetRowSize(spec->field);
  }
  if (decoded_bytes > kMaxMessageBytes) {
    return InvalidArgument(
        "rows: expected at most %d MiB in one batch after decoding, got %d bytes",
        kMaxMessageBytes / kMiB, decoded_bytes);
  }
  for (const auto& [name, field] : schema) {
    const v1::Column* column = FindColumn(batch, name);
    if (column == nullptr) {
      if (name.starts_with("observation") || (name == "label" && CountLabels(batch) > 0)) {
        return InvalidArgument("%s: the column is missing", name);
      }
    } else if (!column->frames().empty()) {
      for (const v1::Column::Frame& frame : column->frames()) {
        ABSL_RETURN_IF_ERROR(ValidateFrame(name, field, frame));
      }
    } else if (name == "label") {
      if (const std::string_view mask = GetColumnBytes(batch, "labelled"); !mask.empty()) {
        ABSL_RETURN_IF_ERROR(CheckRows(name, field, column->data(), mask));
      }
    } else if (name != "proposal" || field.kind() == v1::Field::BOX) {
      // A discrete proposal is 0 while no version exists, and 0 may be outside the class range.
      ABSL_RETURN_IF_ERROR(CheckRows(name, field, column->data()));
    }
  }
  const ControlModeColumn control_modes(batch);
  const FlagColumn expert_in_control(batch, "expert_in_control");
  for (int64_t row = 0; row < batch.rows(); ++row) {
    ABSL_RETURN_IF_ERROR(CheckControlMode(control_modes[row], expert_in_control[row] != 0));
  }
  for (const int64_t episode : AsElements<int64_t>(GetColumnBytes(batch, "episode"))) {
    ABSL_RETURN_IF_ERROR(CheckEpisodeNumber(episode));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<ColumnSpec> MakeSchema(const v1::Spaces& spaces) {
  std::vector<ColumnSpec> schema;
  for (const v1::Field& field : spaces.observation())
    schema.emplace_back(GetColumnName(field), field);
  for (const char* name : {"action", "label", "proposal"}) {
    schema.emplace_back(name, spaces.action());
  }
  constexpr std::pair<const char*, const char*> kScalars[] = {
      {"labelled", "bool"},   {"expert_in_control", "bool"},
      {"doubt", "float32"},   {"version", "int64"},
      {"episode", "int64"},   {"step", "int32"},
      {"time", "float64"},    {"reward", "float64"},
      {"terminated", "bool"}, {"truncated", "bool"},
      {"failed", "bool"}};
  for (const auto& [name, dtype] : kScalars) {
    schema.emplace_back(name, Box({}, -INFINITY, INFINITY, dtype));
  }
  v1::Field control_mode = Discrete(std::to_underlying(ControlMode::kStandby) + 1);
  control_mode.set_dtype("uint8");
  schema.emplace_back("control_mode", std::move(control_mode));
  const auto& shape = spaces.action().shape();
  schema.emplace_back("masked", Box({shape.begin(), shape.end()}, 0, 1, "bool"));
  return schema;
}

BatchBuilder::BatchBuilder(v1::Spaces spaces)
    : spaces_(std::move(spaces)), schema_(MakeSchema(spaces_)), columns_(schema_.size() - 1) {}

absl::Status BatchBuilder::Add(const Step& step) {
  ABSL_RETURN_IF_ERROR(CheckObservation(spaces_, *step.observation));
  for (const auto& [name, value] :
       {std::pair("label", step.label), {"action", step.action}, {"proposal", step.proposal}}) {
    if (value == nullptr) continue;
    ABSL_RETURN_IF_ERROR(CheckValue(name, spaces_.action(), *value));
  }
  ABSL_RETURN_IF_ERROR(CheckFinite("reward", step.outcome.reward));

  const ControlMode control_mode = step.control_mode.value_or(
      step.expert_in_control ? ControlMode::kExpert : ControlMode::kPolicy);
  ABSL_RETURN_IF_ERROR(CheckControlMode(control_mode, step.expert_in_control));

  auto column = columns_.begin();  // In the order of MakeSchema().
  for (const Value& value : *step.observation) (column++)->append(value.bytes());
  for (const Value* value : {step.action, step.label, step.proposal}) {
    if (value != nullptr) {
      (column++)->append(value->bytes());
    } else {
      (column++)->append(step.action->bytes().size(), '\0');
    }
  }
  const auto append = [&]<typename... T>(const T&... scalars) {
    ((column++)->append(AsBytes(std::span(&scalars, 1))), ...);
  };
  append(step.label != nullptr, step.expert_in_control, step.doubt, step.version, step.episode,
         step.step, step.time, step.outcome.reward, step.outcome.terminated, step.outcome.truncated,
         step.outcome.failed, control_mode);
  ++rows_;
  RecordSuccess(step);
  return absl::OkStatus();
}

void BatchBuilder::RecordSuccess(const Step& step) {
  const auto set_outcome = [&](bool success) {
    v1::EpisodeAttributes& attributes = episode_updates_[step.episode];
    attributes.set_episode(step.episode);
    attributes.set_success(success);
  };
  if (step.outcome.success.has_value()) {
    bool& has_succeeded = episode_successes_[step.episode];
    if (*step.outcome.success && !std::exchange(has_succeeded, true)) set_outcome(true);
  }
  if (!step.outcome.ended()) return;
  if (const auto node = episode_successes_.extract(step.episode); node && !node.mapped()) {
    set_outcome(false);
  }
}

absl::Status BatchBuilder::UpdateEpisode(const v1::EpisodeAttributes& attributes) {
  ABSL_RETURN_IF_ERROR(CheckEpisodeUpdate(attributes));
  v1::EpisodeAttributes& update = episode_updates_[attributes.episode()];
  update.set_episode(attributes.episode());
  MergeEpisodeAttributes(attributes, update);
  // An explicit outcome is not overridden when the episode ends.
  if (const auto entry = episode_successes_.find(attributes.episode());
      attributes.has_success() && entry != episode_successes_.end()) {
    entry->second = true;
  }
  return absl::OkStatus();
}

v1::Batch BatchBuilder::Take() {
  v1::Batch batch;
  batch.set_rows(std::exchange(rows_, 0));
  for (auto& [episode, attributes] : std::exchange(episode_updates_, {})) {
    *batch.add_episodes() = std::move(attributes);
  }
  if (batch.rows() == 0) return batch;
  for (size_t i = 0; i < columns_.size(); ++i) {
    v1::Column& column = *batch.add_columns();
    column.set_name(schema_[i].name);
    column.set_dtype(schema_[i].field.dtype());
    *column.mutable_shape() = schema_[i].field.shape();
    column.set_data(std::exchange(columns_[i], {}));
  }
  return batch;
}

bool BatchBuilder::full() const {
  int64_t bytes = 0;
  for (const std::string& column : columns_) bytes += std::ssize(column);
  return bytes >= kChunkBytes;
}

absl::Status ValidateBatch(std::span<const ColumnSpec> schema, const v1::Batch& batch) {
  for (const v1::EpisodeResult& result : batch.results()) {
    if (!std::isfinite(result.total_reward())) {
      return InvalidArgument("total_reward: expected a finite number, got %g",
                             result.total_reward());
    }
    if (result.first_failure() < 0 || result.first_failure() > result.steps()) {
      return InvalidArgument("first_failure: expected 0 to %d, got %d", result.steps(),
                             result.first_failure());
    }
    if (!std::ranges::all_of(result.doubts(), [](float doubt) { return doubt >= 0; })) {
      return InvalidArgument("doubts: expected non-negative numbers");
    }
    for (const auto& [name, weight] : result.metric_weights()) {
      if (!std::isfinite(weight) || weight <= 0) {
        return InvalidArgument("metric_weights[%s]: expected a positive number, got %g", name,
                               weight);
      }
    }
    if (result.steps() < 1 || result.steps() > INT32_MAX) {
      return InvalidArgument("steps: expected 1 to %d, got %d", INT32_MAX, result.steps());
    }
    ABSL_RETURN_IF_ERROR(ValidateTask(result.task()));
  }
  for (const v1::EpisodeAttributes& attributes : batch.episodes()) {
    if (batch.purpose() == v1::Batch::EVALUATION) {
      return InvalidArgument("episodes: expected none in an evaluation batch, got %d",
                             batch.episodes_size());
    }
    ABSL_RETURN_IF_ERROR(CheckEpisodeUpdate(attributes));
  }
  ABSL_RETURN_IF_ERROR(CheckFinite("clock_offset", batch.clock_offset()));
  if (!v1::Batch::Purpose_IsValid(batch.purpose()))
    return InvalidArgument("purpose: unknown enum value %d", batch.purpose());
  if (batch.rows() == 0 && batch.columns().empty() && batch.expert_calls() == 0) {
    return absl::OkStatus();
  }
  if (batch.purpose() == v1::Batch::EVALUATION || batch.has_discard()) {
    return InvalidArgument("rows: expected 0 in an evaluation or discard batch, got %d",
                           batch.rows());
  }
  if (batch.rows() < 1 || batch.rows() > kMaxMessageBytes) {
    return InvalidArgument("rows: expected 1 to %d, got %d", kMaxMessageBytes, batch.rows());
  }
  if (batch.expert_calls() < 0 || batch.expert_calls() > batch.rows()) {
    return InvalidArgument("expert_calls: expected 0 to %d, got %d", batch.rows(),
                           batch.expert_calls());
  }
  if (batch.offset() < 0)
    return InvalidArgument("offset: expected 0 or more, got %d", batch.offset());
  return CheckColumns(schema, batch);
}

const v1::Column* FindColumn(const v1::Batch& batch, std::string_view name) {
  const auto column_iterator = std::ranges::find(batch.columns(), name, &v1::Column::name);
  return column_iterator == batch.columns().end() ? nullptr : &*column_iterator;
}

std::string_view GetColumnBytes(const v1::Batch& batch, std::string_view name) {
  const v1::Column* column = FindColumn(batch, name);
  return column == nullptr ? std::string_view() : column->data();
}

void FillControlModeColumn(v1::Batch& batch) {
  if (batch.rows() == 0 || FindColumn(batch, "control_mode") != nullptr) return;
  const ControlModeColumn control_modes(batch);
  std::string data(batch.rows(), '\0');
  for (int64_t row = 0; row < batch.rows(); ++row)
    data[row] = static_cast<char>(control_modes[row]);
  v1::Column& column = *batch.add_columns();
  column.set_name("control_mode");
  column.set_dtype("uint8");
  column.set_data(std::move(data));
}

int64_t CountLabels(const v1::Batch& batch) {
  return std::ranges::count_if(GetColumnBytes(batch, "labelled"),
                               [](char flag) { return flag != 0; });
}

void DropRows(v1::Batch& batch, absl::FunctionRef<bool(int64_t)> drop) {
  std::vector<int64_t> retained_rows;
  for (int64_t row = 0; row < batch.rows(); ++row) {
    if (!drop(row)) retained_rows.push_back(row);
  }
  if (std::ssize(retained_rows) == batch.rows()) return;
  for (v1::Column& column : *batch.mutable_columns()) {
    if (!column.frames().empty()) {
      auto& frames = *column.mutable_frames();
      int retained_count = 0;
      for (const int64_t row : retained_rows) {
        frames.SwapElements(retained_count++, static_cast<int>(row));
      }
      frames.DeleteSubrange(retained_count, frames.size() - retained_count);
      continue;
    }
    const size_t row_size = column.data().size() / batch.rows();
    std::string data;
    for (const int64_t row : retained_rows) data.append(column.data(), row * row_size, row_size);
    column.set_data(std::move(data));
  }
  batch.set_rows(std::ssize(retained_rows));
}

void QualifyEpisodes(v1::Batch& batch, int64_t origin) {
  if (batch.has_discard()) {
    batch.set_discard((origin << kEpisodeBits) + static_cast<uint32_t>(batch.discard()));
  }
  for (v1::EpisodeAttributes& attributes : *batch.mutable_episodes()) {
    attributes.set_episode((origin << kEpisodeBits) + attributes.episode());
  }
  if (batch.rows() == 0) return;
  const ScalarColumn<int64_t> local_episodes(batch, "episode");
  std::vector<int64_t> episodes(batch.rows());
  for (int64_t row = 0; row < batch.rows(); ++row) {
    episodes[row] = (origin << kEpisodeBits) + local_episodes[row];
  }
  const auto column_iterator =
      std::ranges::find(*batch.mutable_columns(), "episode", &v1::Column::name);
  v1::Column& column =
      column_iterator == batch.mutable_columns()->end() ? *batch.add_columns() : *column_iterator;
  column.set_name("episode");
  column.set_dtype("int64");
  column.set_data(AsBytes<int64_t>(episodes));
}

}  // namespace daggerfleet
