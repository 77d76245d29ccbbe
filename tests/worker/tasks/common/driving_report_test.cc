#include "daggerfleet/worker/tasks/common/driving_report.h"

#include "gtest/gtest.h"

namespace daggerfleet {
namespace {

TEST(DrivingReportTest, AddsRatesAndKeepsEpisodeMeans) {
  ReportFigures figures = {
      {"metres", 250}, {"collisions", 0.5}, {"departures", 2}, {"seconds_off_road", 3}};
  GetDrivingReportHooks().derive_figures(figures);
  const ReportFigures expected = {{"metres", 250},          {"collisions", 0.5},
                                  {"collisions_per_km", 2}, {"departures", 2},
                                  {"departures_per_km", 8}, {"departure_seconds", 1.5}};
  EXPECT_EQ(figures, expected);
}

TEST(DrivingReportTest, DerivesNothingWithoutForwardProgress) {
  const ReportFigures original = {{"metres", 0}, {"collisions", 1}};
  ReportFigures figures = original;
  GetDrivingReportHooks().derive_figures(figures);
  EXPECT_EQ(figures, original);
}

TEST(DrivingReportTest, AddsNoRateForAnEventThatTheTaskDoesNotCount) {
  const ReportFigures original = {{"metres", 80}, {"lost", 0.25}};
  ReportFigures figures = original;
  GetDrivingReportHooks().derive_figures(figures);
  EXPECT_EQ(figures, original);
}

}  // namespace
}  // namespace daggerfleet
