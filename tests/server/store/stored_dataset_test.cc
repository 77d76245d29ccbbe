#include "daggerfleet/server/store/stored_dataset.h"

#include <map>
#include <set>

#include "daggerfleet/server/store/purge.h"
#include "daggerfleet/server/store/segments.h"
#include "server/store/test_dataset.h"

namespace daggerfleet {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Optional;

// A run, and an independent list of what it must contain.
struct ModelRun {
  struct Row {
    CameraRow values;
    bool is_retracted = false;
  };

  bool IsVisible(const Row& row) const {
    return !row.is_retracted && !discarded.contains(row.values.episode);
  }

  TestRun run;
  std::vector<Row> rows;
  std::set<int64_t> discarded;
  std::map<int64_t, std::string> tasks;
};

class StoredDatasetTest : public DatasetTest {
 protected:
  TestRun ForkRun(TestRun& source, const std::string& name) {
    TestRun fork = MakeCameraRun(name);
    CommitChange(source, [&](DatasetWriter&, Transaction& transaction) {
      ForkDataset(transaction, source.definition.id(), source.state, name, fork.state);
    });
    CommitChange(fork, [](DatasetWriter&, Transaction&) {});
    return fork;
  }

  void DeleteRun(const TestRun& run) {
    Transaction transaction(*store_);
    ReleaseDataset(transaction, run.definition.id());
    transaction.Erase(keys::MakeDefinitionKey(run.definition.id()));
    transaction.ErasePrefix(keys::MakeDataPrefix(run.definition.id()));
    CHECK_OK(transaction.Commit());
  }

  // Fails after `commit_count` commits.
  absl::StatusOr<v1::PurgeDataResponse> PurgeRun(TestRun& run, int commit_count = INT32_MAX) {
    SealSegment(run.state);
    for (v1::Retraction& retraction : *run.state.mutable_retractions()) retraction.set_purged(true);
    CommitChange(run, [](DatasetWriter&, Transaction&) {});
    return PurgeDataset(*store_, run.definition, MakeDatasetSnapshot(run.state),
                        [&](absl::FunctionRef<void(Transaction&)> change) {
                          if (commit_count-- == 0) return absl::UnavailableError("interrupted");
                          Transaction transaction(*store_);
                          change(transaction);
                          return transaction.Commit();
                        });
  }

  void DiscardEpisode(TestRun& run, int64_t id) {
    CommitChange(run,
                 [&](DatasetWriter& writer, Transaction&) { CHECK_OK(writer.DiscardEpisode(id)); });
  }

  void RetractInterval(ModelRun& model, double since, double until) {
    Retractions retractions = model.run.state.retractions();
    v1::Retraction& retraction = *retractions.Add();
    retraction.set_since(since);
    retraction.set_until(until);
    retraction.set_batches(model.run.state.batch_count());
    RowCount change;
    for (ModelRun::Row& row : model.rows) {
      if (row.values.time < since || row.values.time >= until) continue;
      change.steps -= model.IsVisible(row) ? 1 : 0;
      change.labels -= model.IsVisible(row) && row.values.labelled ? 1 : 0;
      row.is_retracted = true;
    }
    CommitChange(model.run, [&](DatasetWriter& writer, Transaction&) {
      writer.SetRetractions(retractions, change);
    });
  }

  void ExpectMatchesModel(const ModelRun& model) {
    std::vector<std::pair<int64_t, double>> expected_rows;
    std::map<int64_t, double> expected_returns;
    for (int64_t id = 0; id < std::ssize(model.rows); ++id) {
      if (!model.IsVisible(model.rows[id])) continue;
      expected_rows.emplace_back(id, model.rows[id].values.time);
      expected_returns[model.rows[id].values.episode] += model.rows[id].values.time;
    }
    EXPECT_EQ(ReadVisibleRows(model.run), expected_rows);

    const StoredDataset dataset = OpenDataset(model.run);
    std::map<int64_t, double> returns;
    for (const StoredEpisode& episode : dataset.ReadEpisodes().value()) {
      returns[episode.id] = episode.totals.reward_sum();
      const StoredEpisode found = dataset.FindEpisode(episode.id).value().value_or(StoredEpisode());
      EXPECT_EQ(found.totals.SerializeAsString(), episode.totals.SerializeAsString());
      if (const auto task = model.tasks.find(episode.id); task != model.tasks.end()) {
        EXPECT_EQ(episode.attributes.task(), task->second);
      }
    }
    EXPECT_EQ(returns, expected_returns);
    EXPECT_EQ(GetErrorMessage(CheckRun(model.run)), "");
  }
};

TEST_F(StoredDatasetTest, MatchesAModelThroughRandomOperations) {
  Random random(1);
  std::vector<ModelRun> models = {{.run = MakeCameraRun("first")}};
  double time = 0;
  for (int operation = 0; operation < 120; ++operation) {
    SCOPED_TRACE(operation);
    const int64_t index = random.UniformInt(std::ssize(models));
    ModelRun& model = models[index];
    // Three episodes are interleaved at a time, and each lasts for several spans.
    const auto choose_episode = [&] { return 1 + operation / 20 + random.UniformInt(3); };
    const int64_t episode = choose_episode();
    const bool has_episode = std::ranges::any_of(
        model.rows, [&](const ModelRun::Row& row) { return row.values.episode == episode; });
    const int64_t kind = random.UniformInt(20);
    if (kind == 0 && has_episode) {
      DiscardEpisode(model.run, episode);
      model.discarded.insert(episode);
    } else if (kind <= 2) {
      const auto since = static_cast<double>(random.UniformInt(static_cast<int64_t>(time) + 1));
      RetractInterval(model, since, since + 30);
    } else if (kind <= 4 && has_episode) {
      v1::EpisodeAttributes update;
      update.set_episode(episode);
      update.set_task(absl::StrCat("task ", operation));
      CommitChange(model.run,
                   [&](DatasetWriter& writer, Transaction&) { writer.UpdateEpisode(update); });
      model.tasks[episode] = update.task();
    } else if (kind == 5) {
      ASSERT_EQ(GetErrorMessage(PurgeRun(model.run)), "");
      // The attributes of an episode without visible rows are erased too.
      std::erase_if(model.tasks, [&](const auto& entry) {
        return !OpenDataset(model.run).FindEpisode(entry.first).value().has_value();
      });
    } else if (kind == 6 && models.size() < 3) {
      ModelRun fork = model;
      fork.run = ForkRun(model.run, absl::StrCat("fork", operation));
      models.push_back(std::move(fork));
    } else if (kind == 7 && models.size() > 1) {
      DeleteRun(model.run);
      models.erase(models.begin() + index);
    } else {
      std::vector<CameraRow> rows(1 + random.UniformInt(40));
      for (CameraRow& row : rows) {
        row = {.episode = choose_episode(), .time = ++time, .labelled = random.UniformInt(9) == 0};
        model.rows.push_back({row});
      }
      AppendRows(model.run, rows, random.UniformInt(8) == 0 ? "other" : "robot");
    }
    if (operation % 20 != 19) continue;
    for (const ModelRun& each : models) ExpectMatchesModel(each);
  }
  ReopenStore();
  for (const ModelRun& model : models) {
    ExpectMatchesModel(model);
    DeleteRun(model.run);
  }
  EXPECT_EQ(CountKeys(keys::kSegmentPrefix) + CountKeys(keys::kOwnersPrefix), 0);
}

TEST_F(StoredDatasetTest, IndexesLabelsAndTakeoversAcrossSegments) {
  TestRun run = MakeCameraRun("run");
  AppendRows(run, {{.episode = 1, .time = 1, .labelled = false}});
  SealSegment(run.state);
  AppendRows(run, {{.episode = 2, .time = 2, .expert_in_control = true},
                   {.episode = 1, .time = 3, .labelled = false, .expert_in_control = true}});
  AppendRows(run, {{.episode = 1, .time = 4, .labelled = false, .expert_in_control = true}});

  const std::vector<store::LabelIndexEntry> entries = OpenDataset(run).ReadLabelIndex(0).value();
  ASSERT_EQ(entries.size(), 1);
  EXPECT_EQ(entries[0].batch_number(), 1);
  EXPECT_EQ(entries[0].label_count(), 1);
  EXPECT_THAT(entries[0].takeover_rows(), ElementsAre(1));
  EXPECT_THAT(entries[0].takeover_doubts(), ElementsAre(3));
  EXPECT_THAT(OpenDataset(run).ReadLabelIndex(2).value(), IsEmpty());
}

TEST_F(StoredDatasetTest, ListsTheEpisodesThatChanged) {
  TestRun run = MakeCameraRun("run");
  AppendRows(run, {{.episode = 1}, {.episode = 2}, {.episode = 3}, {.episode = 4}});
  const DatasetSnapshot earlier = MakeDatasetSnapshot(run.state);
  AppendRows(run, {{.episode = 4}});
  DiscardEpisode(run, 1);
  v1::EpisodeAttributes update;
  update.set_success(true);
  CommitChange(run, [&](DatasetWriter& writer, Transaction&) {
    update.set_episode(3);
    EXPECT_TRUE(writer.UpdateEpisode(update));
    update.set_episode(99);
    EXPECT_FALSE(writer.UpdateEpisode(update));
    EXPECT_EQ(writer.DiscardEpisode(99).value(), RowCount());
  });
  EXPECT_THAT(OpenDataset(run).ListChangedEpisodes(earlier).value(),
              Optional(ElementsAre(1, 3, 4)));
}

TEST_F(StoredDatasetTest, PurgeErasesSharedRowsOnceEveryRunHasHiddenThem) {
  TestRun source = MakeCameraRun("source");
  AppendRows(source, {{.episode = 1, .time = 1}, {.episode = 2, .time = 2}});
  TestRun fork = ForkRun(source, "fork");
  DiscardEpisode(source, 1);
  const v1::PurgeDataResponse response = PurgeRun(source).value();
  EXPECT_EQ(response.steps(), 1);
  EXPECT_THAT(response.sharing_runs(), ElementsAre("fork"));
  EXPECT_EQ(ReadVisibleRows(fork).size(), 2);

  DiscardEpisode(fork, 1);
  EXPECT_FALSE(PurgeRun(fork, /*commit_count=*/1).ok());
  ReopenStore();
  EXPECT_EQ(GetErrorMessage(CheckRun(fork)), "");
  EXPECT_THAT(PurgeRun(fork).value().sharing_runs(), IsEmpty());
  EXPECT_EQ(CountKeys(keys::kSegmentPrefix, keys::kFrameKind), 1);
  EXPECT_THAT(ReadVisibleRows(source), ElementsAre(std::pair(1, 2.)));
}

TEST_F(StoredDatasetTest, ReaderOfAnOldSnapshotDoesNotTakePurgedFramesForDamage) {
  TestRun run = MakeCameraRun("run");
  AppendRows(run, {{.episode = 1}, {.episode = 2}});
  const StoredDataset dataset = OpenDataset(run);
  const StoredBatch batch = dataset.ReadBatch(0).value();
  DiscardEpisode(run, 1);
  CHECK_OK(PurgeRun(run));
  EXPECT_TRUE(absl::IsAborted(dataset.ReadRows(batch, batch.ListVisibleRows()).status()));
  DeleteRun(run);
  EXPECT_TRUE(absl::IsNotFound(dataset.ReadBatch(0).status()));
  EXPECT_THAT(store_->TakeDamagedKeys(), IsEmpty());
}

}  // namespace
}  // namespace daggerfleet
