// Arbitrates between the human operators and the workers of one run.

#ifndef DAGGERFLEET_SERVER_TELEOP_OPERATOR_ARBITER_H_
#define DAGGERFLEET_SERVER_TELEOP_OPERATOR_ARBITER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/v1/console.pb.h"

namespace daggerfleet {

// The sending side of one worker's teleoperation stream.
class CommandSink {
 public:
  virtual ~CommandSink() = default;

  // Queues `command`. It must not block, or call back into the arbiter.
  virtual void SendCommand(v1::OperatorCommand command) = 0;
};

// Gives each worker to at most one operator, and offers available operators the workers that need
// them most. It has no clock, thread or network access of its own. Not thread-safe.
class OperatorArbiter {
 public:
  // `controls` must come from ResolveControls().
  OperatorArbiter(v1::Config::Controls controls, v1::Field action_field)
      : controls_(std::move(controls)), action_field_(std::move(action_field)) {}

  // Registers a worker's stream, replacing any earlier stream of that worker. A worker that does
  // not accept operators can only be watched.
  void AddWorker(const std::string& worker_id, bool accepts_operator,
                 std::shared_ptr<CommandSink> sink);

  // Does nothing if a newer stream has replaced `sink`.
  void RemoveWorker(const std::string& worker_id, const CommandSink& sink);

  // Ignores telemetry that has no view, or is from an unregistered worker.
  void HandleTelemetry(const std::string& worker_id, v1::WorkerTelemetry telemetry);

  // A worker that is neither waiting nor failed is urgent only if its doubt is at least `doubt`.
  void SetUrgencyThreshold(double doubt) { urgency_threshold_ = doubt; }

  // Asks the worker to include images in its telemetry. Repeated requests are rate-limited.
  // Returns false if the worker has no stream.
  bool RequestImages(const std::string& worker_id, absl::Time now);

  // Returns null if the worker has not sent a view. The next non-const call invalidates the result.
  const v1::View* GetLatestView(const std::string& worker_id) const;

  // Applies an operator's inputs. A request with an outdated sequence number has no effect. An
  // operator loses control when the worker stops, and needs a new press to regain it.
  // InvalidArgument: `request.person` is empty or too long.
  // ResourceExhausted: the run has too many operators.
  // FailedPrecondition: the worker is not connected, does not accept operators, or is controlled
  // by another operator.
  absl::StatusOr<v1::DriveResponse> HandleDriveRequest(const v1::DriveRequest& request,
                                                       absl::Time now);

  // Fills in the teleoperation fields of `fleet`, which must already list the run's workers.
  void AnnotateFleet(v1::Fleet& fleet, absl::Time now);

 private:
  struct WorkerState {
    std::shared_ptr<CommandSink> sink;
    bool accepts_operator = false;
    v1::View view;  // Its number is 0 until the worker sends one.
    absl::Time last_image_request_time = absl::InfinitePast();
  };

  // The worker that an available operator is asked to supervise.
  struct Offer {
    std::string worker_id;  // Empty if there is none.
    bool is_urgent = false;
    absl::Time start_time;
  };

  // A takeover input that is being held.
  struct Press {
    std::string worker_id;
    int64_t stop_number = 0;  // The worker's latest stop that the operator had seen.
  };

  struct OperatorState {
    int64_t last_sequence = -1;
    std::optional<Press> press;
    absl::Time last_request_time;
    std::string controlled_worker_id;  // Empty if there is none.
    Offer offer;
  };

  void RemoveTimedOutOperators(absl::Time now);
  absl::StatusOr<OperatorState*> GetOrAddOperator(const v1::DriveRequest& request);
  int64_t GetStopNumber(const std::string& worker_id) const;
  std::optional<double> GetViewExpiryTime(const v1::DriveRequest& request,
                                          const std::string& worker_id) const;
  absl::Status ApplyInputs(const v1::DriveRequest& request, OperatorState& state);
  void UpdateOffer(bool is_available, OperatorState& state, absl::Time now);
  Offer SelectOffer(const OperatorState& state, absl::Time now);
  int CountOperableWorkers() const;

  const v1::Config::Controls controls_;
  const v1::Field action_field_;
  double urgency_threshold_ = 0;
  std::map<std::string, WorkerState> workers_;
  std::map<std::string, OperatorState> operators_;
  // Kept so that the delayed requests of a stalled connection are not taken for a new press.
  std::map<std::string, OperatorState> timed_out_operators_;
  Random random_;
  int64_t last_view_number_ = 0;

  // The terms of the return on human effort.
  double total_reward_ = 0;
  int64_t human_step_count_ = 0;
  int peak_operator_count_ = 0;
  int peak_worker_count_ = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_TELEOP_OPERATOR_ARBITER_H_
