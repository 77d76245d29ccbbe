#include "daggerfleet/server/coordinator/credit_allocator.h"

#include "daggerfleet/core/util/random.h"
#include "harness/test_util.h"
#include "server/coordinator/fake_connection.h"

namespace daggerfleet {

namespace {

// Workers with different units request, spend and lose credits at random, while the learner lags.
TEST(CreditAllocatorTest, SpendsTheBudgetExactlyAndNeverExceedsIt) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Store> store = Store::Open(directory.path()).value();
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const int64_t budget = 1 + random.UniformInt(300);
    const int64_t round_labels = 1 + random.UniformInt(40);
    SessionTable sessions;
    std::vector<Session*> workers(1 + random.UniformInt(5));
    for (Session*& worker : workers) {
      v1::Hello hello;
      hello.set_stream_id(GenerateUuid());
      worker = &sessions.Add(std::make_shared<FakeConnection>(), hello, absl::UnixEpoch());
      worker->credit_unit = 1 + random.UniformInt(9);
    }
    CreditAllocator credits(sessions);
    int64_t spent = 0;
    int64_t trained = 0;
    for (int tick = 0; tick < 5000 && spent < budget; ++tick) {
      CommitGroup group(*store, absl::FromUnixMillis(int64_t{50} * tick));
      for (Session* worker : workers) {
        worker->last_activity_time = group.now;
        const int64_t call_count = random.UniformInt(worker->credits + 1);
        credits.SpendCredits(*worker, call_count);
        spent += call_count;
        if (random.UniformInt(50) == 0) {
          credits.OrphanCredits(std::exchange(worker->credits, 0), group.now);
        }
        if (worker->credits >= worker->credit_unit) continue;
        v1::WorkerMessage::Request request;
        request.set_unit(worker->credit_unit);
        CHECK_OK(credits.HandleRequest(*worker, request, group.now));
      }
      if (credits.GrantCredits(group, {.budget = budget - spent,
                                       .staleness = trained + round_labels - spent,
                                       .round_labels = round_labels})) {
        trained = spent;
      }
      ASSERT_LE(spent + credits.CountOutstandingCredits(group.now), budget) << seed;
    }
    ASSERT_EQ(spent, budget) << seed;
  }
}

}  // namespace

}  // namespace daggerfleet
