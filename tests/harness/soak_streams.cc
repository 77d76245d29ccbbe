// Usage: soak-streams ADDRESS RUN COUNT
//
// Opens COUNT worker streams, each on its own connection, and sends one batch per second on each
// until SIGTERM. Every second it prints a JSON line with `steps`, the total sent, and `wait`, the
// greatest age in seconds of an unacked batch during that second.

#include <sys/resource.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/log/check.h"
#include "absl/time/clock.h"
#include "daggerfleet/client/cpp/worker_stream.h"
#include "daggerfleet/core/util/json.h"
#include "daggerfleet/core/util/program.h"
#include "daggerfleet/worker/sdk.h"

namespace daggerfleet {
namespace {

// The streams send in this many groups, spread evenly over each second.
constexpr int kGroupCount = 10;

struct Sender {
  const Outbox* outbox;  // Owned by `stream`.
  std::unique_ptr<WorkerStream> stream;
  std::vector<absl::Time> send_times;  // Of each batch.
};

// Returns ten rows, of which the first has a label.
v1::Batch MakeRandomBatch(const v1::Spaces& spaces, Random& random) {
  BatchBuilder builder(spaces);
  for (int row = 0; row < 10; ++row) {
    const Observation observation = {Value{random.Uniform(), random.Uniform(), random.Uniform()}};
    const Value action{static_cast<float>(observation[0].As<double>()[0]), 0.F};
    CHECK_OK(builder.Add(
        {.observation = &observation, .action = &action, .label = row == 0 ? &action : nullptr}));
  }
  return builder.Take();
}

absl::Duration GetOldestUnackedAge(const std::vector<Sender>& senders) {
  absl::Duration max_age;
  for (const Sender& sender : senders) {
    const int64_t acked_count = sender.outbox->GetState().last_acked;
    if (acked_count < std::ssize(sender.send_times)) {
      max_age = std::max(max_age, absl::Now() - sender.send_times[acked_count]);
    }
  }
  return max_age;
}

void RunStreams(const std::string& address, const std::string& run_name, int stream_count) {
  const std::stop_token stop = StopOnInterrupt();
  const v1::Run run = Client(address).GetRun(run_name).value();
  std::vector<Sender> senders;
  for (int i = 0; i < stream_count; ++i) {
    auto outbox = std::make_unique<Outbox>();
    Sender& sender = senders.emplace_back(outbox.get());
    sender.stream = std::make_unique<WorkerStream>(Client(address), MakeHello(run, run.spaces()),
                                                   std::move(outbox));
  }
  Random random(0);
  int64_t step_count = 0;
  for (absl::Time next_send_time = absl::Now(); !stop.stop_requested();) {
    absl::Duration max_age;
    for (int group = 0; group < kGroupCount; ++group) {
      for (int i = group; i < stream_count; i += kGroupCount) {
        v1::Batch batch = MakeRandomBatch(run.spaces(), random);
        step_count += batch.rows();
        senders[i].send_times.push_back(absl::Now());
        senders[i].stream->SendBatch(std::move(batch));
      }
      next_send_time = std::max(next_send_time + absl::Seconds(1) / kGroupCount, absl::Now());
      absl::SleepFor(next_send_time - absl::Now());
      max_age = std::max(max_age, GetOldestUnackedAge(senders));
    }
    PrintJson({{"steps", step_count}, {"wait", absl::ToDoubleSeconds(max_age)}});
  }
  for (const Sender& sender : senders) CHECK_OK(sender.stream->Drain({}));
}

void RaiseOpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace
}  // namespace daggerfleet

int main(int /*argc*/, char** argv) {
  daggerfleet::RaiseOpenFileLimit();
  daggerfleet::StartLogging(/*quiet=*/true);
  daggerfleet::RunStreams(argv[1], argv[2], std::stoi(argv[3]));
}
