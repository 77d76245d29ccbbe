#include "daggerfleet/server/dataset/dataset_cache.h"

#include "absl/status/status_macros.h"
#include "google/protobuf/util/message_differencer.h"

namespace daggerfleet {
namespace {

template <typename EntryMap>
void EvictIdleEntries(EntryMap& entries) {
  absl::erase_if(entries, [](const auto& item) {
    return !item.second.was_requested && item.second.view.use_count() <= 1;
  });
  for (auto& [run_id, entry] : entries) entry.was_requested = false;
}

}  // namespace

DatasetCache::DatasetCache(const Store& store, MemoryBudget& budget,
                           absl::Duration eviction_interval)
    : store_(store),
      budget_(budget),
      eviction_thread_([this, eviction_interval] { RunEvictionLoop(eviction_interval); }) {}

absl::StatusOr<std::shared_ptr<DatasetBrowser>> DatasetCache::GetBrowser(
    const store::RunDefinition& run, const DatasetSnapshot& snapshot) {
  absl::ReleasableMutexLock lock(mu_);
  std::shared_ptr<DatasetBrowser> browser = browsers_[run.id()].AcquireView(store_, run);
  lock.Release();
  ABSL_RETURN_IF_ERROR(browser->CatchUp(snapshot));
  return browser;
}

absl::StatusOr<std::shared_ptr<WindowSampler>> DatasetCache::GetWindowSampler(
    const store::RunDefinition& run, const DatasetSnapshot& snapshot) {
  absl::ReleasableMutexLock lock(mu_);
  Entry<WindowSampler>& entry = samplers_[run.id()];
  if (entry.view != nullptr && !google::protobuf::util::MessageDifferencer::Equals(
                                   entry.view->run().config(), run.config())) {
    entry.view = nullptr;
  }
  std::shared_ptr<WindowSampler> sampler = entry.AcquireView(store_, run, budget_);
  lock.Release();
  ABSL_RETURN_IF_ERROR(sampler->CatchUp(snapshot));
  return sampler;
}

void DatasetCache::RunEvictionLoop(absl::Duration interval) {
  while (!shutdown_.WaitForNotificationWithTimeout(interval)) {
    const absl::MutexLock lock(mu_);
    EvictIdleEntries(browsers_);
    EvictIdleEntries(samplers_);
  }
}

}  // namespace daggerfleet
