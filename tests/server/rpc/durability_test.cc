// Tests the real server and client on a file system that can lose power or fill up.

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "absl/time/clock.h"
#include "daggerfleet/client/cpp/client.h"
#include "daggerfleet/client/cpp/worker_stream.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/server/server.h"
#include "harness/run_definition.h"
#include "rocksdb/env.h"
#include "rocksdb/file_system.h"

namespace daggerfleet {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

// Tracks how many bytes of each write-ahead log have been synced.
class FaultInjectionFileSystem : public rocksdb::FileSystemWrapper {
 public:
  FaultInjectionFileSystem() : FileSystemWrapper(FileSystem::Default()) {}
  const char* Name() const override { return "FaultInjectionFileSystem"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           IODebugContext* debug) override {
    IOStatus status = target()->NewWritableFile(path, options, file, debug);
    if (status.ok() && path.ends_with(".log")) {
      *file = std::make_unique<LogFile>(std::move(*file), *this, path);
    }
    return status;
  }

  // Copies the directory `source` as a power loss would leave it.
  void CopySyncedData(const std::filesystem::path& source, const std::filesystem::path& target) {
    const std::scoped_lock lock(mu_);
    std::filesystem::copy(source, target, std::filesystem::copy_options::recursive);
    for (const auto& [path, size] : synced_sizes_) {
      if (!std::filesystem::exists(path)) continue;
      std::filesystem::resize_file(target / std::filesystem::relative(path, source), size);
    }
  }

  std::atomic<bool> is_full = false;

 private:
  class LogFile : public rocksdb::FSWritableFileOwnerWrapper {
   public:
    LogFile(std::unique_ptr<FSWritableFile> file, FaultInjectionFileSystem& file_system,
            std::string path)
        : FSWritableFileOwnerWrapper(std::move(file)),
          file_system_(file_system),
          path_(std::move(path)) {
      RecordSyncedSize();
    }
    using FSWritableFileOwnerWrapper::Append;
    IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                    IODebugContext* debug) override {
      // Releasing the store's reserve makes room.
      const std::filesystem::path reserve_path =
          std::filesystem::path(path_).replace_filename("reserve");
      if (file_system_.is_full && std::filesystem::exists(reserve_path)) {
        return IOStatus::NoSpace("No space left on device");
      }
      size_ += data.size();
      return target()->Append(data, options, debug);
    }
    IOStatus Sync(const IOOptions& options, IODebugContext* debug) override {
      // A slow sync lets a premature ack reach the test first.
      absl::SleepFor(absl::Milliseconds(20));
      RecordSyncedSize();
      return target()->Sync(options, debug);
    }

   private:
    void RecordSyncedSize() {
      const std::scoped_lock lock(file_system_.mu_);
      file_system_.synced_sizes_[path_] = size_;
    }

    FaultInjectionFileSystem& file_system_;
    std::string path_;
    size_t size_ = 0;
  };

  std::mutex mu_;
  std::map<std::string, size_t> synced_sizes_;
};

struct TestServer {
  explicit TestServer(const std::filesystem::path& directory, rocksdb::Env* env = nullptr)
      : store(Store::Open(directory, env).value()) {}

  std::unique_ptr<Store> store;
  std::unique_ptr<Server> server = Server::Start(*store, {.listen_address = "127.0.0.1:0"}).value();
  Client client{server->address(), absl::Milliseconds(200)};
};

class DurabilityTest : public ::testing::Test {
 protected:
  DurabilityTest() { CHECK_OK(server_.client.Control(run_, v1::ControlRunRequest::PAUSE)); }

  absl::Status ImportOneLabel() {
    return server_.client.Add(run_, std::array{MakeOneLabelBatch()});
  }

  // Returns a new server on the data that would survive a power loss now.
  std::unique_ptr<TestServer> SimulatePowerLoss() {
    const std::filesystem::path copy = directory_.path() / GenerateUuid();
    file_system_->CopySyncedData(directory_.path() / "data", copy);
    return std::make_unique<TestServer>(copy);
  }

  TemporaryDirectory directory_;
  std::shared_ptr<FaultInjectionFileSystem> file_system_ =
      std::make_shared<FaultInjectionFileSystem>();
  std::unique_ptr<rocksdb::Env> env_ = rocksdb::NewCompositeEnv(file_system_);
  TestServer server_{directory_.path() / "data", env_.get()};
  v1::Run run_ =
      server_.client.CreateRun(MakeRunDefinition("").user_config(), MakeSmallSpaces()).value();
};

TEST_F(DurabilityTest, AckedBatchesSurvivePowerLoss) {
  WorkerStream stream(server_.client, MakeHello(run_, MakeSmallSpaces()));
  for (int acked_count = 1; acked_count <= 4; ++acked_count) {
    if (acked_count % 2 == 0) {
      ASSERT_EQ(GetErrorMessage(ImportOneLabel()), "");
    } else {
      stream.SendBatch(MakeOneLabelBatch());
      ASSERT_EQ(GetErrorMessage(stream.Drain({})), "");
    }
    int64_t label_count = 0;
    const auto count_labels = [&](const v1::Batch& batch) { label_count += CountLabels(batch); };
    ASSERT_EQ(GetErrorMessage(SimulatePowerLoss()->client.ReadData(run_, count_labels)), "");
    EXPECT_EQ(label_count, acked_count);
  }
}

TEST_F(DurabilityTest, FullDiskRejectsWritesServesReadsAndRecovers) {
  ASSERT_EQ(GetErrorMessage(ImportOneLabel()), "");
  file_system_->is_full = true;
  EXPECT_THAT(GetErrorMessage(ImportOneLabel()), HasSubstr("No space left"));
  EXPECT_EQ(server_.client.GetRun("test").value().status().labels(), 1);
  EXPECT_EQ(server_.client.Check().value().labels(), 1);

  WorkerStream stream(server_.client, MakeHello(run_, MakeSmallSpaces()));
  stream.SendBatch(MakeOneLabelBatch());
  absl::SleepFor(absl::Seconds(1.5));
  EXPECT_FALSE(server_.store->commit_stats().writable);
  file_system_->is_full = false;
  ASSERT_EQ(GetErrorMessage(stream.Drain({})), "");
  EXPECT_EQ(SimulatePowerLoss()->client.Check().value().labels(), 2);
}

TEST_F(DurabilityTest, RunCanBeDeletedWhileTheDiskIsFull) {
  ASSERT_EQ(GetErrorMessage(ImportOneLabel()), "");
  file_system_->is_full = true;
  EXPECT_THAT(GetErrorMessage(ImportOneLabel()), HasSubstr("No space left"));
  ASSERT_EQ(GetErrorMessage(server_.client.Delete(run_)), "");
  EXPECT_EQ(server_.client.GetRun("test").status().code(), absl::StatusCode::kNotFound);
  file_system_->is_full = false;
  ASSERT_EQ(GetErrorMessage(server_.store->WaitForReclamation()), "");
  EXPECT_EQ(server_.client.Check().value().runs(), 0);
}

}  // namespace
}  // namespace daggerfleet
