#include "daggerfleet/client/cpp/outbox.h"

#include <sys/resource.h>

#include <csignal>

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

v1::ServerMessage::Ack MakeAck(int64_t number, std::string_view refusal = "") {
  v1::ServerMessage::Ack ack;
  ack.set_number(number);
  ack.set_refusal(refusal);
  return ack;
}

TEST(OutboxTest, IsFullUntilBatchesAreAcked) {
  Outbox outbox(/*journal=*/nullptr, /*max_bytes=*/1);
  EXPECT_FALSE(outbox.GetState().is_full);
  EXPECT_EQ(outbox.Append(MakeOneLabelBatch()), 1);
  EXPECT_EQ(outbox.Append(MakeOneLabelBatch()), 2);
  EXPECT_TRUE(outbox.GetState().is_full);
  outbox.Release(MakeAck(2));
  EXPECT_FALSE(outbox.GetState().is_full);
  EXPECT_THAT(GetErrorMessage(outbox.ReadMessage(2)), HasSubstr("batch 2 is not in the outbox"));
}

TEST(OutboxTest, RecoversUnackedBatchesAndKeepsRefusedOnes) {
  const TemporaryDirectory directory;
  {
    Outbox outbox(Journal::Create(directory.path(), {}).value());
    for (int i = 0; i < 3; ++i) outbox.Append(MakeOneLabelBatch());
    outbox.Release(MakeAck(2, "invalid batch"));
    EXPECT_EQ(Journal::OpenOrphaned(outbox.path()).value(), nullptr);
  }
  auto journal = Journal::OpenOrphaned(FindJournals(directory.path()).at(0)).value();
  const std::vector<OutboxEntry> entries = journal->ListEntries().value();
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0].number, 2);
  EXPECT_EQ(entries[0].refusal, "invalid batch");

  const auto outbox = Outbox::Recover(std::move(journal)).value();
  EXPECT_EQ(outbox->GetState().last_acked, 2);
  EXPECT_EQ(outbox->GetState().unacked_steps, 1);
  EXPECT_EQ(outbox->ReadMessage(3).value()->delivery().batch().rows(), 1);
}

// Returns a batch of one row whose observation is 1 MiB of zeros.
v1::Batch MakeCameraBatch(const v1::Spaces& spaces) {
  BatchBuilder builder(spaces);
  const Observation observation = {MakeNeutralValue(spaces.observation(0))};
  const Value action{int64_t{0}};
  CHECK_OK(builder.Add({.observation = &observation, .action = &action}));
  return builder.Take();
}

v1::Spaces MakeCameraSpaces() {
  return MakeSpaces(Box({1024, 1024}, 0, 255, "uint8"), Discrete(2));
}

TEST(OutboxTest, CountsAndSavesCompressedBatches) {
  const TemporaryDirectory directory;
  Outbox outbox(Journal::Create(directory.path(), {}).value(), /*max_bytes=*/kMiB);
  outbox.SetCompression(MakeCameraSpaces(), /*jpeg_quality=*/0);
  for (int i = 0; i < 4; ++i) outbox.Append(MakeCameraBatch(MakeCameraSpaces()));
  EXPECT_EQ(outbox.ReadMessage(4).value()->delivery().batch().columns(0).frames_size(), 1);
  EXPECT_FALSE(outbox.GetState().is_full);
  EXPECT_EQ(outbox.Save(absl::InfiniteDuration()).saved_steps, 4);
  EXPECT_LT(std::filesystem::file_size(outbox.path()), kMiB / 8);
}

TEST(OutboxTest, ReportsStepsThatTheDiskDidNotAccept) {
  const TemporaryDirectory directory;
  Outbox outbox(Journal::Create(directory.path(), {}).value());
  outbox.Append(MakeOneLabelBatch());
  ASSERT_EQ(outbox.Save(absl::InfiniteDuration()).saved_steps, 1);

  rlimit original_limit{};
  getrlimit(RLIMIT_FSIZE, &original_limit);
  const rlimit limit{.rlim_cur = kMiB / 2, .rlim_max = original_limit.rlim_max};
  const auto original_handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &limit);
  for (int i = 0; i < 2; ++i) outbox.Append(MakeCameraBatch(MakeCameraSpaces()));
  const Outbox::SaveResult result = outbox.Save(absl::InfiniteDuration());
  setrlimit(RLIMIT_FSIZE, &original_limit);
  std::signal(SIGXFSZ, original_handler);

  EXPECT_EQ(result.saved_steps, 1);
  EXPECT_EQ(result.unsaved_steps, 2);
  EXPECT_THAT(GetErrorMessage(result.status), HasSubstr(outbox.path()));
  EXPECT_EQ(outbox.ReadMessage(3).value()->delivery().batch().rows(), 1);
}

TEST(OutboxTest, ShrinksTheJournalOnceItsBacklogIsAcked) {
  const TemporaryDirectory directory;
  std::filesystem::path path;
  {
    Outbox outbox(Journal::Create(directory.path(), {}).value());
    path = outbox.path();
    for (int i = 0; i < 20; ++i) outbox.Append(MakeCameraBatch(MakeCameraSpaces()));
    outbox.Append(MakeOneLabelBatch());
    ASSERT_EQ(outbox.Save(absl::InfiniteDuration()).saved_steps, 21);
    EXPECT_GT(std::filesystem::file_size(path), 20 * kMiB);
    outbox.Release(MakeAck(20));
  }
  EXPECT_LT(std::filesystem::file_size(path), kMiB);
  EXPECT_EQ(Journal::OpenOrphaned(path).value()->ReadMessage(21).value()->delivery().number(), 21);
}

TEST(OutboxTest, DeletesJournalOnceEverythingIsAcked) {
  const TemporaryDirectory directory;
  {
    Outbox outbox(Journal::Create(directory.path(), {}).value());
    outbox.Release(MakeAck(outbox.Append(MakeOneLabelBatch())));
  }
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
}

}  // namespace
}  // namespace daggerfleet
