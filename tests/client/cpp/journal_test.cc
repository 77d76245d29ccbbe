#include "daggerfleet/client/cpp/journal.h"

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

TEST(JournalTest, RunIdCannotEscapeTheDirectory) {
  const TemporaryDirectory directory;
  v1::Hello hello;
  hello.mutable_run()->set_id("../run");
  hello.set_stream_id("stream");
  const auto journal = Journal::Create(directory.path() / "outbox", hello).value();
  EXPECT_EQ(journal->path(), directory.path() / "outbox/---run.stream.sqlite");
  EXPECT_EQ(FindJournals(directory.path() / "outbox", "../run").size(), 1);
  EXPECT_TRUE(FindJournals(directory.path() / "outbox", "other").empty());
}

TEST(JournalTest, MissingFileIsNotOrphaned) {
  const TemporaryDirectory directory;
  EXPECT_EQ(Journal::OpenOrphaned(directory.path() / "missing.sqlite").value(), nullptr);
}

}  // namespace
}  // namespace daggerfleet
