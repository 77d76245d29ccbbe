// The per-run dataset views that RPC handlers share.

#ifndef DAGGERFLEET_SERVER_DATASET_DATASET_CACHE_H_
#define DAGGERFLEET_SERVER_DATASET_DATASET_CACHE_H_

#include <memory>
#include <string>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "daggerfleet/server/dataset/dataset_browser.h"
#include "daggerfleet/server/dataset/window_sampler.h"

namespace daggerfleet {

// Creates each view on first use. A background thread evicts views that are not referenced and were
// not requested during a whole eviction interval. A run's two views are evicted independently, so
// an open dashboard does not keep the sampler's rows in memory. Thread-safe.
class DatasetCache {
 public:
  // `store` and `budget` must outlive the cache and every view that it returns.
  DatasetCache(const Store& store, MemoryBudget& budget,
               absl::Duration eviction_interval = absl::Minutes(1));
  ~DatasetCache() { shutdown_.Notify(); }

  // Each returns a view that is at `snapshot` or newer, or the error of its CatchUp(). They read
  // the store, so they must not be called on the commit thread. A sampler is replaced when the
  // run's config changes.
  absl::StatusOr<std::shared_ptr<DatasetBrowser>> GetBrowser(const store::RunDefinition& run,
                                                             const DatasetSnapshot& snapshot)
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<std::shared_ptr<WindowSampler>> GetWindowSampler(const store::RunDefinition& run,
                                                                  const DatasetSnapshot& snapshot)
      ABSL_LOCKS_EXCLUDED(mu_);

  const Store& store() const { return store_; }

 private:
  template <typename View>
  struct Entry {
    std::shared_ptr<View> view;
    bool was_requested = false;  // Since the last eviction pass.

    // Marks the entry as requested, and constructs the view from `arguments` if there is none.
    template <typename... Arguments>
    std::shared_ptr<View> AcquireView(Arguments&... arguments) {
      if (view == nullptr) view = std::make_shared<View>(arguments...);
      was_requested = true;
      return view;
    }
  };

  void RunEvictionLoop(absl::Duration interval) ABSL_LOCKS_EXCLUDED(mu_);

  const Store& store_;
  MemoryBudget& budget_;

  absl::Mutex mu_;
  // Both are keyed by run id.
  absl::flat_hash_map<std::string, Entry<DatasetBrowser>> browsers_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<std::string, Entry<WindowSampler>> samplers_ ABSL_GUARDED_BY(mu_);
  absl::Notification shutdown_;
  std::jthread eviction_thread_;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_DATASET_CACHE_H_
