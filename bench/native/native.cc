// The C++ part of the benchmarks. Each command prints its result as JSON.
//
//   act POLICY
//     The median duration of Policy::Act(), in microseconds.
//   ingest ADDRESS RUN FILE ROWS SECONDS [STREAMS]
//     The throughput of STREAMS streams (default 16) that send batches of ROWS rows from FILE.
//   rocks DIR FILE BYTES SECONDS
//     The throughput of 16 threads that make synced RocksDB writes of BYTES bytes from FILE.
//   follow ADDRESS RUN COUNT VERSIONS
//     The Unix time at which each of COUNT workers first runs each policy version.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "absl/time/clock.h"
#include "daggerfleet/client/cpp/worker_stream.h"
#include "daggerfleet/core/util/json.h"
#include "daggerfleet/core/util/program.h"
#include "daggerfleet/worker/sdk.h"
#include "rocksdb/db.h"

namespace daggerfleet {
namespace {

constexpr int kDefaultWriterCount = 16;
constexpr int kMaxUnackedBatches = 4;

double GetUnixSeconds() { return absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()); }

// Calls `body` with each index in [0, thread_count) on its own thread, and joins the threads.
void RunInThreads(int thread_count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (int i = 0; i < thread_count; ++i) threads.emplace_back(body, i);
}

Observation MakeNeutralObservation(const v1::Spaces& spaces) {
  return {MakeNeutralValue(spaces.observation(0))};
}

void MeasureInference(const std::string& policy_path) {
  const Policy policy = Policy::Load(policy_path).value();
  const Observation observation = MakeNeutralObservation(policy.spaces());
  std::vector<double> durations(20'000);
  for (double& duration : durations) {
    const auto start_time = std::chrono::steady_clock::now();
    CHECK_OK(policy.Act(observation));
    duration =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start_time)
            .count();
  }
  std::ranges::sort(durations);
  PrintJson(durations[durations.size() / 2]);
}

// Splits raw observations into batches. Every row has the same label.
std::vector<v1::Batch> MakeBatches(const v1::Spaces& spaces, const std::string& observation_bytes,
                                   int64_t rows_per_batch) {
  const v1::Field& field = spaces.observation(0);
  const Value label = MakeNeutralValue(spaces.action());
  std::vector<v1::Batch> batches;
  BatchBuilder builder(spaces);
  for (size_t offset = 0; offset < observation_bytes.size(); offset += GetRowSize(field)) {
    const Observation observation = {
        Value::FromBytes(field.dtype(), observation_bytes.substr(offset, GetRowSize(field)))};
    CHECK_OK(builder.Add({.observation = &observation, .action = &label, .label = &label}));
    if (builder.rows() == rows_per_batch) batches.push_back(builder.Take());
  }
  return batches;
}

void MeasureIngest(const std::string& address, const std::string& run_name,
                   const std::string& observation_bytes, int64_t rows_per_batch, double seconds,
                   int stream_count) {
  const v1::Run run = Client(address).GetRun(run_name).value();
  const std::vector<v1::Batch> batches =
      MakeBatches(run.spaces(), observation_bytes, rows_per_batch);
  std::atomic<int64_t> batch_count = 0;
  const double start_time = GetUnixSeconds();
  RunInThreads(stream_count, [&](int) {
    auto owned_outbox = std::make_unique<Outbox>();
    const Outbox& outbox = *owned_outbox;
    WorkerStream stream(Client(address), MakeHello(run, run.spaces()), std::move(owned_outbox));
    for (ServerState server_state; GetUnixSeconds() < start_time + seconds;) {
      CHECK_OK(stream.UpdateState(server_state));
      const Outbox::State outbox_state = outbox.GetState();
      if (outbox_state.last_appended - outbox_state.last_acked < kMaxUnackedBatches) {
        stream.SendBatch(batches[batch_count++ % batches.size()]);
      } else {
        stream.WaitForUpdate(server_state);
      }
    }
    CHECK_OK(stream.Drain({}));
  });
  const int64_t row_count = batch_count * rows_per_batch;
  PrintJson({{"rows_per_second", static_cast<double>(row_count) / (GetUnixSeconds() - start_time)},
             {"rows", row_count},
             {"batch_bytes", batches[0].ByteSizeLong()}});
}

void MeasureRocksDbWrites(const std::string& directory, std::string_view data, size_t value_size,
                          double seconds) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.enable_blob_files = true;
  options.compression = rocksdb::kNoCompression;
  std::unique_ptr<rocksdb::DB> db;
  CHECK(rocksdb::DB::Open(options, directory, &db).ok());
  rocksdb::WriteOptions write_options;
  write_options.sync = true;
  std::atomic<int64_t> write_count = 0;
  const double start_time = GetUnixSeconds();
  RunInThreads(kDefaultWriterCount, [&](int) {
    while (GetUnixSeconds() < start_time + seconds) {
      const int64_t key = write_count++;
      const std::string_view value =
          data.substr(key % (data.size() / value_size) * value_size, value_size);
      CHECK(db->Put(write_options, absl::StrFormat("%016d", key), value).ok());
    }
  });
  PrintJson(
      {{"batches_per_second", static_cast<double>(write_count) / (GetUnixSeconds() - start_time)}});
}

void MeasurePolicyDistribution(const std::string& address, const std::string& run_name,
                               int worker_count, int64_t last_version) {
  const v1::Run run = Client(address).GetRun(run_name).value();
  const Observation observation = MakeNeutralObservation(run.spaces());
  std::vector<std::map<std::string, double>> first_use_times(worker_count);
  RunInThreads(worker_count, [&](int worker_index) {
    WorkerStream stream(Client(address), MakeHello(run, run.spaces()));
    ServerState state;
    for (int64_t version = 0; version < last_version;) {
      stream.WaitForUpdate(state);
      CHECK_OK(stream.UpdateState(state));
      if (!state.policy || state.policy->version() == version) continue;
      CHECK_OK(state.policy->Act(observation));
      version = state.policy->version();
      first_use_times[worker_index][absl::StrCat(version)] = GetUnixSeconds();
    }
    // Disconnecting now would delay the workers that are still being measured.
    absl::SleepFor(absl::Milliseconds(500));
  });
  PrintJson(first_use_times);
}

void RunCommand(const std::vector<std::string>& arguments) {
  const auto get_int = [&](int index) { return std::stoi(arguments.at(index)); };
  const auto get_double = [&](int index) { return std::stod(arguments.at(index)); };
  const auto read_file = [&](int index) {
    return ReadFile(arguments.at(index), INT32_MAX).value();
  };
  const std::string& command = arguments.at(0);
  if (command == "act") {
    MeasureInference(arguments.at(1));
  } else if (command == "ingest") {
    MeasureIngest(arguments.at(1), arguments.at(2), read_file(3), get_int(4), get_double(5),
                  arguments.size() > 6 ? get_int(6) : kDefaultWriterCount);
  } else if (command == "rocks") {
    MeasureRocksDbWrites(arguments.at(1), read_file(2), get_int(3), get_double(4));
  } else if (command == "follow") {
    MeasurePolicyDistribution(arguments.at(1), arguments.at(2), get_int(3), get_int(4));
  }
}

}  // namespace
}  // namespace daggerfleet

int main(int argc, char** argv) {
  daggerfleet::StartLogging(/*quiet=*/true);
  daggerfleet::RunCommand({argv + 1, argv + argc});
}
