#include "daggerfleet/server/store/packing.h"

#include "harness/test_util.h"

namespace daggerfleet {
namespace {

// A depth of 2, and a Zstandard frame with one uncompressed block of the deltas 1, 1, 0 and 1.
constexpr char kPacked[] = "\x02\x28\xb5\x2f\xfd\x20\x04\x21\x00\x00\x01\x01\x00\x01";

TEST(PackingTest, DecodesBothPassesAndDetectsTruncation) {
  v1::Batch batch;
  batch.add_columns()->set_packed(std::string(kPacked, sizeof(kPacked) - 1));
  v1::Batch truncated = batch;
  truncated.mutable_columns(0)->mutable_packed()->pop_back();
  EXPECT_THAT(GetErrorMessage(UnpackImages(truncated)), HasSubstr("corrupt"));

  ASSERT_EQ(GetErrorMessage(UnpackImages(batch)), "");
  EXPECT_EQ(batch.columns(0).data(), "\x01\x02\x03\x05");
  EXPECT_EQ(batch.columns(0).packed(), "");
}

}  // namespace
}  // namespace daggerfleet
