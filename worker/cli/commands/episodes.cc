// daggerfleet episodes

#include <iostream>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/worker/cli/commands/commands.h"
#include "daggerfleet/worker/cli/commands/common.h"

namespace daggerfleet::cli {
namespace {

std::string FormatOutcome(const v1::EpisodeSummary& episode) {
  if (episode.has_success()) return episode.success() ? "success" : "failure";
  return episode.ended() ? "-" : "(unfinished)";
}

TextTable CreateEpisodeTable(const v1::ListEpisodesResponse& response) {
  TextTable table = {
      {"EPISODE", "WORKER", "START", "STEPS", "LABELS", "RETURN", "OUTCOME", "TASK", "TAGS"}};
  for (const v1::EpisodeSummary& episode : response.episodes()) {
    table.push_back({FormatEpisodeId(episode.episode()), EscapeText(episode.source()),
                     episode.time() > 0 ? FormatLocalTime(episode.time()) : "-",
                     absl::StrCat(episode.steps()), absl::StrCat(episode.labels()),
                     FormatNumber(episode.total_reward()), FormatOutcome(episode),
                     EscapeText(episode.task()), EscapeText(absl::StrJoin(episode.tags(), ", "))});
  }
  return table;
}

}  // namespace

absl::Status ListEpisodes(const Flags& flags) {
  const Flags::Episodes& options = flags.episodes;
  v1::ListEpisodesRequest request;
  request.set_offset(options.offset);
  request.set_limit(options.limit);
  v1::EpisodeFilter& filter = *request.mutable_filter();
  if (!options.outcome.empty()) filter.set_success(options.outcome == "success");
  if (options.task) filter.set_task(*options.task);
  filter.mutable_tags()->Assign(options.tags.begin(), options.tags.end());
  filter.set_worker(options.worker);
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const auto response, client.ListEpisodes(run, request));
    if (flags.json || response.total() == 0) {
      return PrintResult(flags, ToJson(response), {{"No episode matches."}});
    }
    std::cout << FormatTable(CreateEpisodeTable(response))
              << absl::StrFormat("%d of %d episodes.\n", response.episodes_size(), response.total())
              << FormatTable(FormatSuccess(response.score()));
    return absl::OkStatus();
  });
}

absl::Status UpdateEpisode(const Flags& flags) {
  const Flags::Episodes& options = flags.episodes;
  const bool changes_tags = options.clear_tags || !options.tags.empty();
  if (options.outcome.empty() && !options.task && !changes_tags) {
    return InvalidArgument("expected --outcome, --task, --tag or --clear-tags, got none");
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t id, ParseEpisodeId(options.episode));
  v1::UpdateEpisodeRequest request;
  v1::EpisodeAttributes& attributes = *request.mutable_attributes();
  attributes.set_episode(id);
  if (options.outcome == "none") {
    request.set_clear_success(true);
  } else if (!options.outcome.empty()) {
    attributes.set_success(options.outcome == "success");
  }
  if (options.task) attributes.set_task(*options.task);
  if (changes_tags) {
    attributes.mutable_tags()->mutable_names()->Assign(options.tags.begin(), options.tags.end());
  }
  return RunOnNamedRun(flags, [&](const Client& client, const v1::Run& run) -> absl::Status {
    ABSL_RETURN_IF_ERROR(client.UpdateEpisode(run, request).status());
    v1::ListEpisodesRequest query;
    query.mutable_filter()->add_ids(id);
    ABSL_ASSIGN_OR_RETURN(const auto response, client.ListEpisodes(run, query));
    const Json json = response.episodes().empty() ? Json() : ToJson(response.episodes(0));
    return PrintResult(flags, json, CreateEpisodeTable(response));
  });
}

}  // namespace daggerfleet::cli
