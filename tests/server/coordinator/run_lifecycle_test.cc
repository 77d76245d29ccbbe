#include "daggerfleet/server/coordinator/run_lifecycle.h"

#include <string_view>

#include "gtest/gtest.h"

namespace daggerfleet {

namespace lifecycle {
namespace {

constexpr Phase kCollecting = v1::RunStatus::COLLECTING;
constexpr Phase kConsolidating = v1::RunStatus::CONSOLIDATING;
constexpr Phase kEvaluating = v1::RunStatus::EVALUATING;
constexpr Phase kFinished = v1::RunStatus::FINISHED;
constexpr Phase kFailed = v1::RunStatus::FAILED;
constexpr absl::Time kStart = absl::UnixEpoch();
constexpr absl::Time kNow = absl::FromUnixSeconds(60);

TEST(RunLifecycleTest, EveryEventHasTheExpectedEffectInEveryPhase) {
  constexpr Phase kPhases[] = {kCollecting, kConsolidating, kEvaluating, kFinished, kFailed};
  const struct {
    std::string_view name;
    Event event;
    Phase expected[5];  // Indexed like kPhases.
  } cases[] = {
      {"pause", PauseChanged{true}, {kCollecting, kConsolidating, kEvaluating, kFinished, kFailed}},
      {"retry",
       RetryRequested{},
       {kCollecting, kConsolidating, kEvaluating, kFinished, kCollecting}},
      {"collection ended",
       CollectionEnded{},
       {kConsolidating, kConsolidating, kEvaluating, kFinished, kFailed}},
      {"final fit done",
       ConsolidationProgress{.has_labels = true, .has_final_fit = true},
       {kCollecting, kEvaluating, kEvaluating, kFinished, kFailed}},
      {"no labels",
       ConsolidationProgress{},
       {kCollecting, kFailed, kEvaluating, kFinished, kFailed}},
      {"evaluations completed",
       EvaluationsCompleted{},
       {kCollecting, kConsolidating, kFinished, kFinished, kFailed}},
      {"retraining required",
       RetrainingRequired{},
       {kCollecting, kConsolidating, kConsolidating, kConsolidating, kFailed}},
      {"external version",
       ExternalVersionPublished{},
       {kCollecting, kConsolidating, kEvaluating, kEvaluating, kFailed}},
      {"training failed", TrainingFailed{}, {kFailed, kFailed, kFailed, kFailed, kFailed}},
      {"settings with no effect",
       SettingsChanged{},
       {kCollecting, kConsolidating, kEvaluating, kFinished, kCollecting}},
      {"larger budget",
       SettingsChanged{.reopens_collection = true, .requires_training = true},
       {kCollecting, kCollecting, kCollecting, kCollecting, kCollecting}},
      {"another model",
       SettingsChanged{.requires_training = true, .requires_evaluation = true},
       {kCollecting, kConsolidating, kConsolidating, kConsolidating, kCollecting}},
      {"another evaluation",
       SettingsChanged{.requires_evaluation = true},
       {kCollecting, kConsolidating, kEvaluating, kEvaluating, kCollecting}},
  };
  for (const auto& [name, event, expected] : cases) {
    for (size_t i = 0; i < std::size(kPhases); ++i) {
      SCOPED_TRACE(testing::Message() << name << " in " << v1::RunStatus::Phase_Name(kPhases[i]));
      const State next = ApplyEvent({.phase = kPhases[i], .phase_start_time = kStart}, event, kNow);
      EXPECT_EQ(next.phase, expected[i]);
      EXPECT_EQ(next.phase_start_time, expected[i] == kPhases[i] ? kStart : kNow);
    }
  }
}

TEST(RunLifecycleTest, KeepsTheFirstReasonForEndingCollection) {
  State state = ApplyEvent({}, CollectionEnded{"first"}, kStart);
  state = ApplyEvent(state, CollectionEnded{"second"}, kNow);
  EXPECT_EQ(state.reason, "first");
  EXPECT_EQ(ApplyEvent(state, ConsolidationProgress{}, kNow).reason,
            "collection ended with no labels: first");
}

TEST(RunLifecycleTest, RetryResumesThePhaseThatFailed) {
  for (const Phase phase : {kCollecting, kConsolidating}) {
    const State failed = ApplyEvent({.phase = phase}, TrainingFailed{"diverged"}, kStart);
    EXPECT_EQ(failed.reason, "diverged");
    const State retried = ApplyEvent(failed, RetryRequested{}, kNow);
    EXPECT_EQ(retried.phase, phase);
    EXPECT_EQ(retried.reason.empty(), phase == kCollecting);
  }
}

TEST(RunLifecycleTest, ReopeningClearsTheReasonAndKeepsThePause) {
  const State failed{
      .phase = kFailed, .failed_phase = kConsolidating, .is_paused = true, .reason = "no labels"};
  const State reopened = ApplyEvent(failed, SettingsChanged{.reopens_collection = true}, kNow);
  EXPECT_EQ(reopened.phase, kCollecting);
  EXPECT_EQ(reopened.reason, "");
  EXPECT_TRUE(reopened.is_paused);
}

TEST(RunLifecycleTest, FinalFitWaitsForTrainingAndForPendingLabels) {
  const struct {
    std::string_view name;
    ConsolidationProgress progress;
    absl::Duration elapsed;
    bool expected;
  } cases[] = {
      {"ready", {.has_labels = true}, absl::ZeroDuration(), true},
      {"no labels", {}, absl::Hours(1), false},
      {"training", {.has_labels = true, .is_training = true}, absl::Hours(1), false},
      {"already fitted", {.has_labels = true, .has_final_fit = true}, absl::Hours(1), false},
      {"labels pending",
       {.has_labels = true, .has_pending_labels = true},
       absl::Milliseconds(1999),
       false},
      {"pending labels timed out",
       {.has_labels = true, .has_pending_labels = true},
       absl::Seconds(2),
       true},
  };
  const State state{.phase = kConsolidating, .phase_start_time = kStart};
  for (const auto& [name, progress, elapsed, expected] : cases) {
    EXPECT_EQ(ShouldStartFinalFit(state, progress, kStart + elapsed), expected) << name;
  }
  EXPECT_EQ(ApplyEvent(state, ConsolidationProgress{.has_pending_labels = true}, kStart), state);
}

}  // namespace
}  // namespace lifecycle

}  // namespace daggerfleet
