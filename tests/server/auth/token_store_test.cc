#include "daggerfleet/server/auth/token_store.h"

#include "daggerfleet/core/util/files.h"
#include "daggerfleet/server/store/backup.h"
#include "harness/test_util.h"
#include "server/auth/test_tokens.h"

namespace daggerfleet {
namespace {

class TokenStoreTest : public ::testing::Test {
 protected:
  std::unique_ptr<TokenStore> OpenTokenStore(const std::optional<std::filesystem::path>& path) {
    return TokenStore::Open(*store_, initial_tokens_, path).value();
  }

  TemporaryDirectory directory_;
  std::unique_ptr<Store> store_ = Store::Open(directory_.path() / "data").value();
  const std::filesystem::path revocation_path_ = directory_.path() / kRevokedTokensFile;
  const std::vector<store::TokenRecord> initial_tokens_ = {
      MakeTokenRecord("admin", v1::Token::ADMIN), MakeTokenRecord("worker", v1::Token::WORKER)};
};

TEST_F(TokenStoreTest, EveryCallerIsAnAdminWithoutInitialTokens) {
  const std::unique_ptr<TokenStore> tokens = TokenStore::Open(*store_, {}).value();
  EXPECT_EQ(tokens->Authenticate("").value().token.role(), v1::Token::ADMIN);
  EXPECT_EQ(tokens->CreateToken(initial_tokens_[0].token()).status().code(),
            absl::StatusCode::kFailedPrecondition);
}

TEST_F(TokenStoreTest, CreatedTokenSurvivesAReopen) {
  const v1::Token request = MakeTokenRecord("reader", v1::Token::READ).token();
  const v1::Token token = OpenTokenStore(std::nullopt)->CreateToken(request).value();
  const std::unique_ptr<TokenStore> tokens = OpenTokenStore(std::nullopt);
  const Principal principal = tokens->Authenticate("Bearer " + token.secret()).value();
  EXPECT_EQ(principal.token.name(), "reader");
  EXPECT_EQ(principal.token.secret(), "");
  EXPECT_EQ(tokens->CreateToken(request).status().code(), absl::StatusCode::kAlreadyExists);
}

TEST_F(TokenStoreTest, RefusesToRevokeTheLastAdmin) {
  EXPECT_THAT(GetErrorMessage(OpenTokenStore(std::nullopt)->RevokeToken("admin")),
              HasSubstr("last admin token"));
}

TEST_F(TokenStoreTest, RevocationFileOutlastsTheStore) {
  std::unique_ptr<TokenStore> tokens = OpenTokenStore(revocation_path_);
  EXPECT_FALSE(std::filesystem::exists(revocation_path_));
  CHECK_OK(tokens->RevokeToken("worker").status());
  tokens.reset();
  store_ = Store::Open(directory_.path() / "restored").value();
  EXPECT_EQ(GetErrorMessage(OpenTokenStore(revocation_path_)->Authenticate("Bearer worker")),
            "the token was revoked");
}

TEST_F(TokenStoreTest, OpenCopiesStoredRevocationsToTheFile) {
  CHECK_OK(OpenTokenStore(std::nullopt)->RevokeToken("worker").status());
  OpenTokenStore(revocation_path_);
  EXPECT_EQ(ReadFile(revocation_path_, 1000).value(), HashSecret("worker") + "\n");
}

TEST_F(TokenStoreTest, RevokesEvenIfTheFileCannotBeWritten) {
  const std::unique_ptr<TokenStore> tokens = OpenTokenStore(directory_.path() / "missing" / "file");
  EXPECT_EQ(GetErrorMessage(tokens->RevokeToken("worker")), "");
  EXPECT_EQ(GetErrorMessage(tokens->Authenticate("Bearer worker")), "the token was revoked");
}

// The store was restored, and had the tokens "admin", "worker" and "robot".
class RestoredTokenStoreTest : public TokenStoreTest {
 protected:
  RestoredTokenStoreTest() {
    Transaction transaction(*store_);
    transaction.Put(kUnverifiedTokensKey, "");
    CHECK_OK(transaction.Commit());
    std::filesystem::create_directory(copied_path_.parent_path());
  }

  const v1::Token robot_ = MakeTokenRecord("robot", v1::Token::ADMIN).token();
  const std::string robot_header_ =
      "Bearer " + OpenTokenStore(revocation_path_)->CreateToken(robot_).value().secret();
  const std::filesystem::path copied_path_ = directory_.path() / "copy" / kRevokedTokensFile;
};

TEST_F(RestoredTokenStoreTest, TokensStayDisabledUntilEachIsEnabled) {
  OpenTokenStore(copied_path_);
  std::unique_ptr<TokenStore> tokens = OpenTokenStore(copied_path_);
  EXPECT_THAT(GetErrorMessage(tokens->Authenticate(robot_header_)), HasSubstr("is disabled"));
  EXPECT_THAT(GetErrorMessage(tokens->RevokeToken("admin")), HasSubstr("last admin token"));
  EXPECT_EQ(tokens->EnableToken("admin").status().code(), absl::StatusCode::kNotFound);
  CHECK_OK(tokens->EnableToken("robot").status());
  tokens = OpenTokenStore(copied_path_);
  EXPECT_EQ(GetErrorMessage(tokens->Authenticate(robot_header_)), "");
  EXPECT_THAT(GetErrorMessage(tokens->Authenticate("Bearer worker")), HasSubstr("is disabled"));
}

TEST_F(RestoredTokenStoreTest, NewTokenReplacesADisabledOne) {
  const std::unique_ptr<TokenStore> tokens = OpenTokenStore(copied_path_);
  const std::string secret = tokens->CreateToken(robot_).value().secret();
  EXPECT_EQ(GetErrorMessage(tokens->Authenticate("Bearer " + secret)), "");
  EXPECT_EQ(GetErrorMessage(tokens->Authenticate(robot_header_)), "the token was revoked");
}

TEST_F(RestoredTokenStoreTest, TokensOfNewSecretsAreEnabled) {
  const auto tokens =
      TokenStore::Open(*store_, {MakeTokenRecord("new", v1::Token::WORKER)}, copied_path_).value();
  EXPECT_EQ(GetErrorMessage(tokens->Authenticate("Bearer new")), "");
}

}  // namespace
}  // namespace daggerfleet
