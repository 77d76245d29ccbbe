#include "daggerfleet/server/coordinator/commit_group.h"

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

TEST(CommitGroupTest, FailedReadDropsEveryPartOfItsRunAndNoOther) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  Transaction setup(*store);
  setup.PutDamaged("data/a/record");
  CHECK_OK(setup.Commit());

  CommitGroup group(*store, absl::UnixEpoch());
  std::vector<std::string> acked_keys;
  const auto add_part = [&](std::string_view run_id, const std::string& key) {
    group.transaction.Put(key, "value");
    group.RunAfterCommit([&acked_keys, key] { acked_keys.push_back(key); });
    group.EndPart(run_id);
  };
  add_part("a", "a1");
  add_part("b", "b1");
  group.transaction.Get("data/a/record");
  add_part("a", "a2");
  add_part("b", "b2");
  add_part("a", "a3");

  ASSERT_EQ(GetErrorMessage(group.Commit()), "");
  EXPECT_THAT(acked_keys, ::testing::ElementsAre("b1", "b2"));
  EXPECT_THAT(group.read_errors(), ::testing::ElementsAre(::testing::Key("a")));
  for (const std::string key : {"a1", "a2", "a3", "b1", "b2"}) {
    EXPECT_EQ(store->Get(key).value().has_value(), key.starts_with('b')) << key;
  }
}

}  // namespace
}  // namespace daggerfleet
