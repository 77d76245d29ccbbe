#include "daggerfleet/core/data/episode_attributes.h"

#include <string>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"
#include "utf8_validity.h"

namespace daggerfleet {
namespace {

// Protobuf serializes a string that is not UTF-8, but the receiver cannot parse the message.
absl::Status ValidateText(std::string_view name, std::string_view text, int64_t min_bytes,
                          int64_t max_bytes) {
  if (std::ssize(text) < min_bytes || std::ssize(text) > max_bytes) {
    return InvalidArgument("%s: expected %d to %d bytes, got %d", name, min_bytes, max_bytes,
                           text.size());
  }
  if (!utf8_range::IsStructurallyValid(text)) return InvalidArgument("%s: expected UTF-8", name);
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateTask(std::string_view task) {
  return ValidateText("task", task, 0, kMaxTaskBytes);
}

absl::Status ValidateTag(std::string_view tag) {
  return ValidateText("tags", tag, 1, kMaxTagBytes);
}

absl::Status ValidateEpisodeAttributes(const v1::EpisodeAttributes& attributes) {
  if (attributes.tags().names_size() > kMaxTags) {
    return InvalidArgument("tags: expected at most %d, got %d", kMaxTags,
                           attributes.tags().names_size());
  }
  for (const std::string& tag : attributes.tags().names()) ABSL_RETURN_IF_ERROR(ValidateTag(tag));
  return ValidateTask(attributes.task());
}

void MergeEpisodeAttributes(const v1::EpisodeAttributes& update,
                            v1::EpisodeAttributes& attributes) {
  if (update.has_success()) attributes.set_success(update.success());
  if (update.has_task()) attributes.set_task(update.task());
  if (update.has_tags()) *attributes.mutable_tags() = update.tags();
}

}  // namespace daggerfleet
