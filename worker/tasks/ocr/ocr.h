// The handwriting recognition task of Ross, Gordon and Bagnell (2011). An episode is one word, read
// from left to right. The policy observes a letter's pixels and the previous prediction.

#ifndef DAGGERFLEET_WORKER_TASKS_OCR_OCR_H_
#define DAGGERFLEET_WORKER_TASKS_OCR_OCR_H_

#include "absl/status/statusor.h"
#include "daggerfleet/v1/config.pb.h"
#include "daggerfleet/worker/actor.h"
#include "daggerfleet/worker/tasks/report_hooks.h"

namespace daggerfleet {

// Loads the dataset from `task.path`, or shares the copy that another actor has loaded.
// InvalidArgument: `task.path` or `task.fold` is invalid, or the file is malformed.
absl::StatusOr<Actor> MakeOcrActor(const v1::Config::Task& task);

ReportHooks GetOcrReportHooks();

}  // namespace daggerfleet

#endif  // DAGGERFLEET_WORKER_TASKS_OCR_OCR_H_
