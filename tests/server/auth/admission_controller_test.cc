#include "daggerfleet/server/auth/admission_controller.h"

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

TEST(AdmissionControllerTest, LimitsOnlyStreams) {
  AdmissionController admission(/*max_streams=*/1);
  {
    const CallSlot slot = admission.AdmitCall(CallKind::kStream).value();
    EXPECT_THAT(GetErrorMessage(admission.AdmitCall(CallKind::kStream)),
                HasSubstr("limit of 1 streams"));
    EXPECT_TRUE(admission.AdmitCall(CallKind::kUnary).ok());
    EXPECT_EQ(admission.active_stream_count(), 1);
  }
  EXPECT_EQ(admission.active_stream_count(), 0);
  EXPECT_TRUE(admission.AdmitCall(CallKind::kStream).ok());
}

TEST(AdmissionControllerTest, DrainNotifiesActiveCallsAndRejectsNewOnes) {
  AdmissionController admission(/*max_streams=*/1);
  absl::StatusOr<CallSlot> slot = admission.AdmitCall(CallKind::kStream);
  const std::stop_callback end_stream(admission.drain_token(),
                                      [&] { slot = ServerStoppingError(); });
  admission.Drain(absl::Minutes(1));
  EXPECT_EQ(admission.active_stream_count(), 0);
  EXPECT_EQ(admission.AdmitCall(CallKind::kUnary).status(), ServerStoppingError());
}

TEST(AdmissionControllerTest, DrainWaitsForAnActiveCallUntilTheTimeout) {
  AdmissionController admission(/*max_streams=*/1);
  const CallSlot slot = admission.AdmitCall(CallKind::kUnary).value();
  const absl::Time start_time = absl::Now();
  admission.Drain(absl::Milliseconds(10));
  EXPECT_GE(absl::Now() - start_time, absl::Milliseconds(10));
}

TEST(ByteBudgetTest, CountsBytesBeyondItsLimit) {
  ByteBudget budget(/*max_bytes=*/10);
  EXPECT_TRUE(budget.Charge(10));
  EXPECT_FALSE(budget.Charge(1));
  EXPECT_EQ(budget.used_bytes(), 11);
  budget.Release(10);
  EXPECT_TRUE(budget.Charge(9));
}

}  // namespace
}  // namespace daggerfleet
