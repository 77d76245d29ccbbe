#include "daggerfleet/server/http/metrics.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <vector>

#include "prometheus/metric_family.h"
#include "prometheus/text_serializer.h"

namespace daggerfleet {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

// A name that ends in "_total" is a counter, and any other is a gauge.
MetricFamily MakeFamily(const std::string& name, const std::string& help) {
  return {"daggerfleet_" + name, help,
          name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge};
}

prometheus::ClientMetric& AddSample(MetricFamily& family, auto value) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.counter.value = metric.gauge.value = static_cast<double>(value);
  return metric;
}

// The resident set size without file-backed pages, which the kernel can reclaim.
int64_t ReadPrivateMemoryBytes() {
  int64_t total_pages = 0;
  int64_t resident_pages = 0;
  int64_t shared_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages >> shared_pages;
  return (resident_pages - shared_pages) * sysconf(_SC_PAGESIZE);
}

void AddRunMetrics(const v1::ListRunsResponse& runs, std::vector<MetricFamily>& families) {
  const auto add_metric = [&](const char* name, auto get_value, const char* help) {
    MetricFamily& family = families.emplace_back(MakeFamily(name, help));
    for (const v1::Run& run : runs.runs()) {
      AddSample(family, std::invoke(get_value, run.status())).label = {
          {"run", run.config().name()}};
    }
  };
  using v1::RunStatus;
  add_metric("run_phase", &RunStatus::phase,
             "0 collecting, 1 consolidating, 2 evaluating, 3 finished, 4 failed.");
  add_metric("run_paused", &RunStatus::paused, "1 if the run is paused.");
  add_metric("run_workers", &RunStatus::workers, "Connected workers.");
  add_metric("run_steps", &RunStatus::steps, "Rows in the dataset.");
  add_metric("run_labels", &RunStatus::labels, "Labels in the dataset.");
  add_metric("run_loss", &RunStatus::loss, "Loss of the newest version.");
  add_metric("run_expert_calls_total", &RunStatus::expert_calls, "Calls to program experts.");
  add_metric("run_versions_total", &RunStatus::versions, "Versions published.");
  add_metric("run_refused_batches_total", &RunStatus::refused_batches,
             "Batches rejected as invalid for the run.");
  add_metric("run_lost_batches_total", &RunStatus::lost_batches,
             "Acked batches that a restore from a backup removed.");
  add_metric("run_damaged_batches", &RunStatus::damaged_batches,
             "Corrupt batches that are left out of the dataset.");
}

}  // namespace

std::string FormatMetrics(const Store& store, const Authorizer& authorizer,
                          const AdmissionController& admission, const MemoryBudget& memory_budget,
                          const v1::ListRunsResponse& runs) {
  std::vector<MetricFamily> families;
  const auto add_metric = [&](const char* name, auto value, const char* help) {
    AddSample(families.emplace_back(MakeFamily(name, help)), value);
  };
  std::error_code ignored_error;
  const Store::CommitStats& stats = store.commit_stats();
  add_metric("writable", stats.writable.load(), "0 while writes to the store fail.");
  add_metric("disk_free_bytes", std::filesystem::space(store.directory(), ignored_error).available,
             "Free space in the data directory's file system.");
  add_metric("commits_total", stats.commit_count.load(), "Synced writes.");
  add_metric("commit_seconds_total", stats.commit_seconds.load(), "Time spent in synced writes.");
  add_metric("streams", admission.active_stream_count(), "Streaming calls in progress.");
  add_metric("refused_calls_total", authorizer.rejected_call_count(),
             "Calls rejected because of their token, their role or a limit.");
  add_metric("in_flight_bytes", admission.in_flight_bytes(), "Bytes received and not yet synced.");
  add_metric("memory_bytes", ReadPrivateMemoryBytes(), "Resident memory, excluding mapped files.");
  add_metric("label_memory_bytes", memory_budget.used_bytes.load(),
             "The part of --memory that is in use.");
  add_metric("label_spilled_bytes", memory_budget.spilled_bytes.load(),
             "Size of the labels that exceed --memory and are sampled from disk.");
  AddRunMetrics(runs, families);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace daggerfleet
