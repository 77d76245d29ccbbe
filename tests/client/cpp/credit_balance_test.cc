#include "daggerfleet/client/cpp/credit_balance.h"

#include "gtest/gtest.h"

namespace daggerfleet {
namespace {

constexpr int64_t kUnit = 4;

v1::ServerMessage::Grant MakeGrant(int64_t credits, bool is_final = false) {
  v1::ServerMessage::Grant grant;
  grant.set_credits(credits);
  grant.set_last(is_final);
  return grant;
}

TEST(CreditBalanceTest, AllowanceAndRefillFollowTheBalance) {
  const struct {
    std::string_view name;
    int64_t granted;
    bool is_final;
    int64_t spent;
    int64_t expected_allowance;
    bool expected_needs_credits;
  } cases[] = {
      {"more than half left", 20, false, 9, kUnit, false},
      {"half left", 20, false, 10, kUnit, true},
      {"less than one unit left", 20, false, 17, 0, true},
      {"remainder of the final grant", 20, true, 17, 3, false},
      {"final grant overspent", 20, true, 25, 0, true},
  };
  for (const auto& test_case : cases) {
    SCOPED_TRACE(test_case.name);
    CreditBalance balance;
    EXPECT_TRUE(balance.RequestCredits(kUnit).request().empty());
    EXPECT_FALSE(balance.NeedsCredits(kUnit));
    balance.AddGrant(MakeGrant(test_case.granted, test_case.is_final));
    balance.SpendCredits(test_case.spent);
    EXPECT_EQ(balance.GetStepAllowance(kUnit), test_case.expected_allowance);
    EXPECT_EQ(balance.NeedsCredits(kUnit), test_case.expected_needs_credits);
  }
}

TEST(CreditBalanceTest, IgnoresGrantForCancelledRequest) {
  CreditBalance balance;
  EXPECT_FALSE(balance.ReturnCredits());
  balance.RequestCredits(kUnit);
  EXPECT_TRUE(balance.ReturnCredits());
  balance.AddGrant(MakeGrant(20));
  EXPECT_EQ(balance.credits(), 0);
}

TEST(CreditBalanceTest, DisconnectExpiresCreditsAndRequest) {
  CreditBalance balance;
  balance.RequestCredits(kUnit);
  balance.AddGrant(MakeGrant(20));
  EXPECT_FALSE(balance.RequestCredits(kUnit).request().empty());
  balance.HandleDisconnect();
  EXPECT_EQ(balance.credits(), 0);
  EXPECT_TRUE(balance.NeedsCredits(kUnit));
}

}  // namespace
}  // namespace daggerfleet
