// Builds, validates and reads columnar batches.

#ifndef DAGGERFLEET_CORE_DATA_BATCH_H_
#define DAGGERFLEET_CORE_DATA_BATCH_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "daggerfleet/core/data/value.h"
#include "daggerfleet/v1/data.pb.h"

namespace daggerfleet {

// The result of executing an action.
struct Outcome {
  double reward = 0;
  // The episode reached a terminal state, whether a success or a failure.
  bool terminated = false;
  // The episode was stopped early, for example by a time limit.
  bool truncated = false;
  // A failure, such as a collision, occurred on this step. Never inferred from `terminated`.
  bool failed = false;
  // Whether the task is accomplished on this step. Unset if the task does not report success. An
  // episode succeeded if any of its steps did.
  std::optional<bool> success;

  bool ended() const { return terminated || truncated; }
};

// Who chose a step's executed action. The values are those of the column `control_mode`.
enum class ControlMode : uint8_t {
  kPolicy = 0,
  kExpert = 1,
  kSafetyStop = 2,  // The safe action, because control was lost or the run was paused.
  kStandby = 3,     // The safe action, because no policy version exists.
};

// One row. The pointers must stay valid only during the call that receives the step.
struct Step {
  const Observation* observation = nullptr;  // The state before `action`.
  const Value* action = nullptr;             // The executed action.
  const Value* label = nullptr;              // The expert's action, if it was queried.
  const Value* proposal = nullptr;           // The novice's action, if there was a version.
  bool expert_in_control = false;
  float doubt = 0;
  int64_t version = 0;
  int64_t episode = 0;  // From 0 within the stream. The server makes it unique.
  int32_t step = 0;
  double time = 0;  // Unix seconds.
  Outcome outcome;
  // Default: kExpert if `expert_in_control`, else kPolicy. It must agree with `expert_in_control`.
  std::optional<ControlMode> control_mode;
};

// A column's name, and the type of one of its rows.
struct ColumnSpec {
  std::string name;
  v1::Field field;
};

// Returns the columns of a run with these spaces. The observation's fields are first, and `masked`
// is last.
std::vector<ColumnSpec> MakeSchema(const v1::Spaces& spaces);

// Accumulates steps into a batch. Not thread-safe.
class BatchBuilder {
 public:
  explicit BatchBuilder(v1::Spaces spaces);

  // Copies the step. If steps report success, the episode's attributes get the outcome: true at its
  // first success, or false if it ends without one.
  // InvalidArgument: it does not match the spaces, and nothing was added.
  absl::Status Add(const Step& step);
  // Sets the outcome, task or tags of an episode that has a step in this batch or an earlier one.
  // InvalidArgument: the attributes exceed a limit, and nothing was added.
  absl::Status UpdateEpisode(const v1::EpisodeAttributes& attributes);
  // Returns the accumulated steps and attributes, and resets the builder. A batch without rows has
  // no columns.
  v1::Batch Take();

  int64_t rows() const { return rows_; }
  // Whether there is neither a step nor an attribute to take.
  bool empty() const { return rows_ == 0 && episode_updates_.empty(); }
  bool full() const;

 private:
  void RecordSuccess(const Step& step);

  v1::Spaces spaces_;
  std::vector<ColumnSpec> schema_;
  std::vector<std::string> columns_;  // Every column except `masked`.
  int64_t rows_ = 0;
  std::map<int64_t, v1::EpisodeAttributes> episode_updates_;
  // For each unfinished episode that reports success: whether its outcome is already set.
  std::map<int64_t, bool> episode_successes_;
};

// InvalidArgument: `batch` does not match `schema`; the message names the column. Frames are
// validated by ValidateFrame(). The functions below require a valid batch.
absl::Status ValidateBatch(std::span<const ColumnSpec> schema, const v1::Batch& batch);

// Returns null if the column was omitted.
const v1::Column* FindColumn(const v1::Batch& batch, std::string_view name);
// Returns a column's data, or an empty view if the column was omitted or has frames instead.
std::string_view GetColumnBytes(const v1::Batch& batch, std::string_view name);

// A view of a column with one element per row. An omitted column reads as zeros.
template <typename T>
class ScalarColumn {
 public:
  ScalarColumn(const v1::Batch& batch, std::string_view name)
      : values_(AsElements<T>(GetColumnBytes(batch, name))) {}
  T operator[](int64_t row) const { return values_.empty() ? T{} : values_[row]; }

 private:
  std::span<const T> values_;
};
using FlagColumn = ScalarColumn<uint8_t>;

// A view of the column `control_mode`. A batch may omit it if every row is kPolicy or kExpert, and
// it is then derived from `expert_in_control`.
class ControlModeColumn {
 public:
  explicit ControlModeColumn(const v1::Batch& batch)
      : modes_(GetColumnBytes(batch, "control_mode")),
        expert_in_control_(batch, "expert_in_control") {}

  ControlMode operator[](int64_t row) const {
    if (!modes_.empty()) return static_cast<ControlMode>(modes_[row]);
    return expert_in_control_[row] != 0 ? ControlMode::kExpert : ControlMode::kPolicy;
  }

 private:
  std::string_view modes_;
  FlagColumn expert_in_control_;
};

// Adds the column `control_mode` to a batch that has rows and omits it.
void FillControlModeColumn(v1::Batch& batch);

int64_t CountLabels(const v1::Batch& batch);
// Removes the rows for which `drop` is true, from `data` and from `frames`. It keeps `episodes`.
void DropRows(v1::Batch& batch, absl::FunctionRef<bool(int64_t)> drop);
// Converts stream-local episode numbers into run-wide ids, by putting `origin` in the high 32 bits.
// This applies to the column `episode`, to `discard` and to `episodes`.
void QualifyEpisodes(v1::Batch& batch, int64_t origin);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_BATCH_H_
