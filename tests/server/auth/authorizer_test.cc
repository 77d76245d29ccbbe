#include "daggerfleet/server/auth/authorizer.h"

#include "harness/test_util.h"
#include "server/auth/test_tokens.h"

namespace daggerfleet {
namespace {

using absl::StatusCode;

class AuthorizerTest : public ::testing::Test {
 protected:
  TemporaryDirectory directory_;
  std::unique_ptr<Store> store_ = Store::Open(directory_.path()).value();
  std::unique_ptr<TokenStore> tokens_ =
      TokenStore::Open(*store_, {MakeTokenRecord("admin", v1::Token::ADMIN),
                                 MakeTokenRecord("scoped", v1::Token::ADMIN, "road"),
                                 MakeTokenRecord("reader", v1::Token::READ),
                                 MakeTokenRecord("operator", v1::Token::OPERATOR),
                                 MakeTokenRecord("worker", v1::Token::WORKER)})
          .value();
  AdmissionController admission_{/*max_streams=*/1};
  Authorizer authorizer_{*tokens_, admission_};
};

TEST_F(AuthorizerTest, ChecksTheRoleAndScopeAndCountsRejections) {
  const struct {
    std::string_view header;
    std::string_view method;
    StatusCode expected;
  } cases[] = {
      {"", "GetRun", StatusCode::kUnauthenticated},
      {"Bearer unknown", "GetRun", StatusCode::kUnauthenticated},
      {"Bearer admin", "Backup", StatusCode::kOk},
      {"Bearer admin", "Unlisted", StatusCode::kPermissionDenied},
      {"Bearer scoped", "Promote", StatusCode::kOk},
      {"Bearer scoped", "Backup", StatusCode::kPermissionDenied},
      {"Bearer scoped", "Metrics", StatusCode::kPermissionDenied},
      {"Bearer reader", "ReadData", StatusCode::kOk},
      {"Bearer reader", "Drive", StatusCode::kPermissionDenied},
      {"Bearer operator", "Drive", StatusCode::kOk},
      {"Bearer operator", "GetFleet", StatusCode::kOk},
      {"Bearer operator", "Work", StatusCode::kPermissionDenied},
      {"Bearer worker", "Work", StatusCode::kOk},
      {"Bearer worker", "ReadData", StatusCode::kPermissionDenied},
  };
  int expected_rejection_count = 0;
  for (const auto& [header, method, expected] : cases) {
    EXPECT_EQ(authorizer_.AuthorizeCall(method, header).status().code(), expected)
        << header << " calls " << method;
    expected_rejection_count += expected == StatusCode::kOk ? 0 : 1;
  }
  EXPECT_EQ(authorizer_.rejected_call_count(), expected_rejection_count);
}

TEST_F(AuthorizerTest, CallContextHoldsAStreamSlot) {
  const CallContext call = authorizer_.AuthorizeCall("Work", "Bearer worker").value();
  EXPECT_EQ(authorizer_.AuthorizeCall("Work", "Bearer worker").status().code(),
            StatusCode::kUnavailable);
  EXPECT_EQ(authorizer_.rejected_call_count(), 1);
}

TEST_F(AuthorizerTest, CallContextChecksTheRunAndRevocation) {
  const CallContext call = authorizer_.AuthorizeCall("GetRun", "Bearer scoped").value();
  EXPECT_TRUE(call.CheckRunAccess("road").ok());
  EXPECT_EQ(GetErrorMessage(call.CheckRunAccess("other")),
            "token 'scoped' is restricted to run 'road'");
  EXPECT_TRUE(call.CheckNotRevoked().ok());
  CHECK_OK(tokens_->RevokeToken("scoped").status());
  EXPECT_EQ(call.CheckNotRevoked().code(), StatusCode::kUnauthenticated);
}

}  // namespace
}  // namespace daggerfleet
