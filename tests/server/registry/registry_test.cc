#include "daggerfleet/server/registry/registry.h"

#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/store/keys.h"
#include "harness/test_util.h"

namespace daggerfleet {
namespace {

using ::testing::ElementsAre;

class RegistryTest : public ::testing::Test {
 protected:
  RegistryTest() {
    run_.set_id("id");
    run_.mutable_config()->set_keep_versions(2);
    *run_.mutable_spaces() = MakeSmallSpaces();
  }

  void PublishNextVersion(bool has_lower_loss, double loss = 0) {
    store::VersionRecord record;
    v1::Version& version = *record.mutable_version();
    version.set_number(state_.status().versions() + 1);
    version.set_loss(loss);
    registry_.PublishVersion(record, "file", has_lower_loss);
  }

  TemporaryDirectory directory_;
  std::unique_ptr<Store> store_ = Store::Open(directory_.path()).value();
  Transaction transaction_{*store_};
  store::RunDefinition run_;
  store::RunState state_;
  Registry registry_{run_, state_, transaction_};
};

TEST_F(RegistryTest, PrunesAllButTheNewestAndAliasedVersions) {
  for (int i = 0; i < 2; ++i) PublishNextVersion(/*has_lower_loss=*/true);
  ASSERT_EQ(GetErrorMessage(registry_.PromoteVersion("1")), "");
  for (int i = 0; i < 4; ++i) PublishNextVersion(/*has_lower_loss=*/false);
  EXPECT_THAT(state_.retained_versions(), ElementsAre(1, 2, 5, 6));
  EXPECT_EQ(transaction_.Get(keys::MakePolicyKey(run_.id(), 3)), std::nullopt);
  EXPECT_THAT(GetErrorMessage(registry_.ResolveVersion("3")), HasSubstr("version 3 was pruned"));
  EXPECT_THAT(registry_.DescribeVersion(2).aliases(), ElementsAre("best"));
}

TEST_F(RegistryTest, RetainsThePreviousStableVersionForRollback) {
  for (int i = 0; i < 2; ++i) {
    PublishNextVersion(/*has_lower_loss=*/true);
    ASSERT_EQ(GetErrorMessage(registry_.PromoteVersion("latest")), "");
  }
  for (int i = 0; i < 4; ++i) PublishNextVersion(/*has_lower_loss=*/true);
  EXPECT_EQ(registry_.PromoteVersion("previous").value().number(), 1);
  EXPECT_EQ(transaction_.Get(keys::MakePolicyKey(run_.id(), 1)), "file");
  EXPECT_THAT(GetErrorMessage(registry_.PromoteVersion("previous")),
              HasSubstr("no previous version"));
}

TEST_F(RegistryTest, RegretIsOnPolicyLossMinusTheNewestTrainingLoss) {
  state_.add_action_scale(1);
  state_.add_action_scale(0.5);
  PublishNextVersion(/*has_lower_loss=*/true);
  BatchBuilder builder(MakeSmallSpaces());
  const Observation observation = {Value{0.F, 0.F, 0.F}};
  const auto add_step = [&](const Value& proposal, const Value* label) {
    CHECK_OK(builder.Add({.observation = &observation,
                          .action = &proposal,
                          .label = label,
                          .proposal = &proposal,
                          .version = 1}));
  };
  const Value zero{0.F, 0.F};
  const Value label{3.F, 0.5F};  // 3 is clipped to 1, so both errors equal their element's scale.
  add_step(zero, &label);
  add_step(zero, &zero);
  add_step(label, nullptr);
  registry_.RecordOnPolicyErrors(builder.Take());
  PublishNextVersion(/*has_lower_loss=*/true, /*loss=*/0.125);
  EXPECT_DOUBLE_EQ(registry_.DescribeVersion(1).own_loss(), 0.5);
  EXPECT_DOUBLE_EQ(state_.status().regret(), 0.375);
}

}  // namespace
}  // namespace daggerfleet
