#include "daggerfleet/server/dataset/dataset_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/dataset/batch_reading.h"
#include "daggerfleet/server/dataset/episode_attribute_cache.h"
#include "daggerfleet/server/dataset/episode_filter.h"

namespace daggerfleet {
namespace {

constexpr std::string_view kRowIdColumn = "row_id";
// Clients derive these from fields that every batch has.
constexpr auto kDerivedColumns =
    std::to_array<std::string_view>({"source", "token", "task", "success", "tags"});

struct ColumnSelection {
  absl::flat_hash_set<std::string> names;
  RowReadOptions read_options;
  int64_t row_bytes = 0;
};

struct EpisodeSelection {
  absl::flat_hash_set<int64_t> ids;
  std::set<int64_t> batch_numbers;  // The batches that hold their rows.
};

absl::StatusOr<ColumnSelection> SelectColumns(const v1::Spaces& spaces,
                                              const v1::ReadDataRequest& request) {
  std::vector<ColumnSpec> schema = MakeSchema(spaces);
  schema.emplace_back(std::string(kRowIdColumn), Box({}, 0, INFINITY, "int64"));
  std::vector<std::string_view> known_names(std::from_range,
                                            schema | std::views::transform(&ColumnSpec::name));
  known_names.append_range(kDerivedColumns);
  absl::flat_hash_set<std::string_view> requested_names = {"episode"};
  for (const std::string& name : request.columns()) {
    const bool is_new = requested_names.insert(name).second;
    if (is_new && name != "observation" && !std::ranges::contains(known_names, name)) {
      return InvalidArgument("columns: unknown column '%.256s'; expected one of %s", name,
                             absl::StrJoin(known_names, ", "));
    }
  }
  ColumnSelection selection;
  std::vector<std::string>& observation_names =
      selection.read_options.observation_columns.emplace();
  for (const auto& [index, spec] : std::views::enumerate(schema)) {
    const bool is_observation = index < spaces.observation_size();
    if (!request.columns().empty() && !requested_names.contains(spec.name) &&
        !(is_observation && requested_names.contains("observation"))) {
      continue;
    }
    selection.names.insert(spec.name);
    selection.row_bytes += GetRowSize(spec.field);
    if (is_observation) observation_names.push_back(spec.name);
  }
  return selection;
}

// Returns the episodes that `filter.ids` names, or all episodes if it is empty.
absl::StatusOr<std::vector<StoredEpisode>> ReadCandidateEpisodes(const StoredDataset& dataset,
                                                                 const v1::EpisodeFilter& filter) {
  if (filter.ids().empty()) return dataset.ReadEpisodes();
  std::vector<StoredEpisode> episodes;
  absl::flat_hash_set<int64_t> seen_ids;
  for (const int64_t id : filter.ids()) {
    if (!seen_ids.insert(id).second) continue;
    ABSL_ASSIGN_OR_RETURN(std::optional<StoredEpisode> episode, dataset.FindEpisode(id));
    if (!episode) return MakeUnknownEpisodeError(id);
    episodes.push_back(*std::move(episode));
  }
  return episodes;
}

absl::StatusOr<EpisodeSelection> SelectEpisodes(const StoredDataset& dataset,
                                                const v1::EpisodeFilter& filter) {
  ABSL_RETURN_IF_ERROR(ValidateEpisodeFilter(filter));
  ABSL_ASSIGN_OR_RETURN(const std::vector<StoredEpisode> episodes,
                        ReadCandidateEpisodes(dataset, filter));
  const EpisodeMatcher matcher(filter);
  EpisodeSelection selection;
  for (const StoredEpisode& episode : episodes) {
    if (!matcher.Matches(episode)) continue;
    selection.ids.insert(episode.id);
    selection.batch_numbers.insert_range(ListEpisodeBatches(dataset, episode));
  }
  return selection;
}

// Visits the batches of `episodes`, or all batches, in the order that ReadDataset() specifies.
absl::Status VisitBatches(const StoredDataset& dataset, bool is_sync,
                          const std::optional<EpisodeSelection>& episodes,
                          StoredDataset::BatchVisitor visit) {
  if (!is_sync && !episodes) return dataset.ScanBatches(0, dataset.snapshot().batch_count, visit);
  AssignmentOrder order;
  if (episodes) {
    for (const int64_t number : episodes->batch_numbers) {
      int64_t assignment = 0;
      if (is_sync) {
        ABSL_ASSIGN_OR_RETURN(const StoredBatch batch, dataset.ReadBatch(number));
        assignment = batch.batch().assignment();
      }
      order.AddBatch(number, assignment);
    }
  } else {
    ABSL_RETURN_IF_ERROR(order.AddNewBatches(dataset));
  }
  for (const int64_t number : order.ListBatchNumbers()) {
    ABSL_ASSIGN_OR_RETURN(StoredBatch batch, dataset.ReadBatch(number));
    ABSL_RETURN_IF_ERROR(visit(batch));
  }
  return absl::OkStatus();
}

// Makes `chunk`, which holds `rows` of `batch`, have the selected columns.
void ProjectColumns(const ColumnSelection& columns, const StoredBatch& batch,
                    std::span<const int64_t> rows, v1::Batch& chunk) {
  FillControlModeColumn(chunk);
  google::protobuf::erase_if(*chunk.mutable_columns(), [&](const v1::Column& column) {
    return !columns.names.contains(column.name());
  });
  if (!columns.names.contains(kRowIdColumn)) return;
  std::vector<int64_t> row_ids(std::from_range, rows);
  for (int64_t& id : row_ids) id += batch.first_row_id;
  v1::Column& column = *chunk.add_columns();
  column.set_name(kRowIdColumn);
  column.set_dtype("int64");
  column.set_data(AsBytes<int64_t>(row_ids));
}

}  // namespace

absl::Status ReadDataset(const Store& store, const store::RunDefinition& run,
                         const DatasetSnapshot& snapshot, const v1::ReadDataRequest& request,
                         absl::FunctionRef<absl::Status(const v1::Batch&)> visit) {
  ABSL_ASSIGN_OR_RETURN(const ColumnSelection columns, SelectColumns(run.spaces(), request));
  ABSL_ASSIGN_OR_RETURN(const StoredDataset dataset, StoredDataset::Open(store, run, snapshot));
  std::optional<EpisodeSelection> episodes;
  if (!IsEmptyFilter(request.episodes())) {
    ABSL_ASSIGN_OR_RETURN(episodes, SelectEpisodes(dataset, request.episodes()));
  }
  EpisodeAttributeCache attributes;
  return VisitBatches(dataset, run.config().sync(), episodes, [&](const StoredBatch& batch) {
    std::vector<int64_t> rows = batch.ListVisibleRows();
    if (episodes) {
      const ScalarColumn<int64_t> episode_ids(batch.batch(), "episode");
      std::erase_if(rows, [&](int64_t row) { return !episodes->ids.contains(episode_ids[row]); });
    }
    const auto send_chunk = [&](v1::Batch& chunk,
                                std::span<const int64_t> chunk_rows) -> absl::Status {
      // These describe the whole batch, so only its last chunk has them.
      if (chunk_rows.back() != rows.back()) {
        chunk.clear_results();
        chunk.clear_expert_calls();
      }
      ProjectColumns(columns, batch, chunk_rows, chunk);
      ABSL_RETURN_IF_ERROR(attributes.FillAttributes(dataset, chunk));
      return visit(chunk);
    };
    return ReadRowChunks(dataset, batch, rows, columns.row_bytes, send_chunk, columns.read_options);
  });
}

}  // namespace daggerfleet
