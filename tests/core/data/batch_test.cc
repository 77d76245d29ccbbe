#include "daggerfleet/core/data/batch.h"

#include <cmath>
#include <functional>

#include "daggerfleet/core/util/random.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

// Row i has the observation (i, 0, 0). Odd rows are labelled.
v1::Batch MakeBatch(int row_count) {
  BatchBuilder builder(MakeSmallSpaces());
  for (int i = 0; i < row_count; ++i) {
    const Observation observation = {Value{static_cast<float>(i), 0.F, 0.F}};
    const Value action{0.F, 0.F};
    const Value label{1.F, 1.F};
    CHECK_OK(builder.Add({.observation = &observation,
                          .action = &action,
                          .label = i % 2 == 1 ? &label : nullptr,
                          .step = i}));
  }
  return builder.Take();
}

v1::Column& GetColumn(v1::Batch& batch, std::string_view name) {
  return *std::ranges::find(*batch.mutable_columns(), name, &v1::Column::name);
}

TEST(BatchTest, RejectedStepAddsNothing) {
  BatchBuilder builder(MakeSmallSpaces());
  const Observation valid = {Value{1.F, 2.F, 3.F}};
  const Observation wrong_dtype = {Value{1.0, 2.0, 3.0}};
  const Value action{0.F, 0.F};
  const Value not_finite{0.F, NAN};
  EXPECT_EQ(GetErrorMessage(builder.Add({.observation = &wrong_dtype, .action = &action})),
            "observation: expected 3 float32 elements, got 3 float64 elements");
  EXPECT_THAT(GetErrorMessage(
                  builder.Add({.observation = &valid, .action = &action, .label = &not_finite})),
              HasSubstr("label: expected a finite number"));
  ASSERT_EQ(GetErrorMessage(builder.Add({.observation = &valid, .action = &action})), "");
  const v1::Batch batch = builder.Take();
  EXPECT_EQ(batch.rows(), 1);
  EXPECT_EQ(GetErrorMessage(ValidateBatch(MakeSchema(MakeSmallSpaces()), batch)), "");
}

TEST(BatchTest, ValidationNamesTheColumn) {
  const std::pair<std::function<void(v1::Batch&)>, std::string_view> cases[] = {
      {[](v1::Batch& b) { b.set_rows(6); }, "observation: expected 72 bytes for 6 rows, got 60"},
      {[](v1::Batch& b) { GetColumn(b, "label").set_dtype("int32"); },
       "label: expected float32 with shape (2,), got int32"},
      {[](v1::Batch& b) { GetColumn(b, "doubt").set_name("dout"); }, "dout: unknown column"},
      {[](v1::Batch& b) { b.mutable_columns()->DeleteSubrange(0, 1); },
       "observation: the column is missing"},
      {[](v1::Batch& b) {
         GetColumn(b, "label").mutable_data()->replace(28, 4, "\xff\xff\xff\x7f");
       },
       "got nan at row 3, element 1"},
      {[](v1::Batch& b) { b.set_purpose(v1::Batch::EVALUATION); },
       "rows: expected 0 in an evaluation"},
      {[](v1::Batch& b) { GetColumn(b, "label").add_frames(); },
       "label: expected `frames` only in an observation column without `data`"},
      {[](v1::Batch& b) {
         GetColumn(b, "observation").clear_data();
         GetColumn(b, "observation").add_frames();
       },
       "observation: expected a frame for each of 5 rows, got 1"},
      {[](v1::Batch& b) { b.add_episodes()->set_episode(-1); },
       "episode: expected a number from 0"},
      {[](v1::Batch& b) { b.add_episodes()->set_task(std::string(1025, 'x')); },
       "task: expected 0 to 1024 bytes, got 1025"},
      {[](v1::Batch& b) { b.add_episodes()->set_task("\xff"); }, "task: expected UTF-8"},
      {[](v1::Batch& b) { b.add_episodes()->mutable_tags()->add_names(""); },
       "tags: expected 1 to 128 bytes, got 0"},
      {[](v1::Batch& b) { b.set_clock_offset(NAN); }, "clock_offset: expected a finite number"},
  };
  for (const auto& [corrupt, expected] : cases) {
    v1::Batch batch = MakeBatch(5);
    corrupt(batch);
    EXPECT_THAT(GetErrorMessage(ValidateBatch(MakeSchema(MakeSmallSpaces()), batch)),
                HasSubstr(expected));
  }
}

TEST(BatchTest, EpisodeSucceedsIfAnyStepDoes) {
  using Outcomes = std::vector<std::optional<bool>>;
  const std::pair<Outcomes, Outcomes> cases[] = {
      {{false, true, false}, {true}},
      {{false, std::nullopt}, {false}},
      {{std::nullopt, std::nullopt}, {}},
  };
  const Observation observation = {Value{1.F, 2.F, 3.F}};
  const Value action{0.F, 0.F};
  for (const auto& [step_successes, expected_updates] : cases) {
    BatchBuilder builder(MakeSmallSpaces());
    Outcomes updates;
    for (const std::optional<bool>& success : step_successes) {
      const Outcome outcome{.truncated = &success == &step_successes.back(), .success = success};
      CHECK_OK(builder.Add({.observation = &observation, .action = &action, .outcome = outcome}));
      const v1::Batch batch = builder.Take();
      for (const v1::EpisodeAttributes& update : batch.episodes()) {
        updates.emplace_back(update.success());
      }
    }
    EXPECT_EQ(updates, expected_updates);
  }
}

TEST(BatchTest, AttributesWithoutRowsAreMergedAndQualified) {
  BatchBuilder builder(MakeSmallSpaces());
  v1::EpisodeAttributes update;
  update.set_episode(7);
  update.set_task("lift");
  CHECK_OK(builder.UpdateEpisode(update));
  update.clear_task();
  update.set_success(false);
  CHECK_OK(builder.UpdateEpisode(update));
  EXPECT_FALSE(builder.empty());
  v1::Batch batch = builder.Take();
  ASSERT_EQ(GetErrorMessage(ValidateBatch(MakeSchema(MakeSmallSpaces()), batch)), "");
  QualifyEpisodes(batch, 2);
  ASSERT_EQ(batch.episodes_size(), 1);
  EXPECT_EQ(batch.episodes(0).episode(), 8'589'934'599);
  EXPECT_EQ(batch.episodes(0).task(), "lift");
  EXPECT_TRUE(batch.episodes(0).has_success());
}

TEST(BatchTest, DropRowsKeepsColumnsAligned) {
  for (int seed = 0; seed < 50; ++seed) {
    const uint64_t mask = Random(seed).Next() & ~uint64_t{1};
    v1::Batch batch = MakeBatch(13);
    DropRows(batch, [&](int64_t row) { return (mask >> row & 1) != 0; });
    ASSERT_EQ(GetErrorMessage(ValidateBatch(MakeSchema(MakeSmallSpaces()), batch)), "");
    ASSERT_EQ(batch.rows(), 13 - std::popcount(mask & 0x1fff));
    for (int64_t row = 0; row < batch.rows(); ++row) {
      const int step = ScalarColumn<int32_t>(batch, "step")[row];
      EXPECT_EQ(AsElements<float>(GetColumnBytes(batch, "observation"))[3 * row], step);
      EXPECT_EQ(FlagColumn(batch, "labelled")[row], step % 2);
    }
  }
}

}  // namespace
}  // namespace daggerfleet
