#include "daggerfleet/server/coordinator/batch_preparer.h"

#include "daggerfleet/core/data/frame_codec.h"
#include "harness/test_util.h"

namespace daggerfleet {

namespace {

constexpr int kImageBytes = 32 * 32 * 3;

v1::Spaces MakeImageSpaces() {
  v1::Field image = Box({32, 32, 3}, 0, 255);
  image.set_dtype("uint8");
  return MakeSpaces(image, Box({2}, -1, 1));
}

// Returns the steps [begin, end) of an episode. Every pixel of step i has the value i.
v1::Batch MakeImageBatch(int begin, int end) {
  BatchBuilder builder(MakeImageSpaces());
  for (int step = begin; step < end; ++step) {
    const std::string pixels(kImageBytes, static_cast<char>(step));
    const Observation observation = {Value::FromBytes("uint8", pixels)};
    const Value action{0.F, 1.F};
    CHECK_OK(builder.Add({.observation = &observation, .action = &action, .step = step}));
  }
  return builder.Take();
}

// Returns the first pixel of each frame, and expects the frames to be compressed.
std::vector<int> DecodeFirstPixels(PreparedBatch& prepared) {
  std::vector<int> first_pixels;
  for (const std::string& serialized : prepared.storable().frames.at(0)) {
    EXPECT_LT(std::ssize(serialized), kImageBytes / 10);
    v1::Column::Frame frame;
    CHECK(frame.ParseFromString(serialized));
    std::string pixels(kImageBytes, '\0');
    CHECK_OK(DecodeFrame(MakeImageSpaces().observation(0), frame.codec(), frame.data(), pixels));
    first_pixels.push_back(pixels[0]);
  }
  return first_pixels;
}

TEST(BatchPreparerTest, DropsRowsOfCompressedImages) {
  v1::Batch batch = MakeImageBatch(0, 5);
  batch.mutable_columns()->SwapElements(0, 1);  // The observation need not be the first column.
  PreparedBatch prepared = BatchPreparer(MakeImageSpaces()).PrepareBatch(batch);
  ASSERT_EQ(GetErrorMessage(prepared.validation_status()), "");
  prepared.DropFirstRows(2);
  EXPECT_EQ(prepared.fields().rows(), 3);
  EXPECT_EQ(FindColumn(prepared.fields(), "observation"), nullptr);
  EXPECT_EQ(ScalarColumn<int32_t>(prepared.fields(), "step")[0], 2);
  EXPECT_THAT(DecodeFirstPixels(prepared), testing::ElementsAre(2, 3, 4));
}

TEST(BatchPreparerTest, KeepsTheFramesOfAWorkerUnchanged) {
  v1::Batch batch = MakeImageBatch(0, 1);
  v1::Column& column = *batch.mutable_columns(0);
  column.add_frames()->set_data(column.data());  // RAW, although it would compress.
  column.clear_data();
  PreparedBatch prepared = BatchPreparer(MakeImageSpaces()).PrepareBatch(batch);
  ASSERT_EQ(GetErrorMessage(prepared.validation_status()), "");
  EXPECT_EQ(prepared.storable().frames.at(0).at(0), column.frames(0).SerializeAsString());
}

TEST(BatchPreparerTest, KeepsSmallVectorsInTheRecord) {
  v1::Batch batch = MakeOneLabelBatch();
  v1::Column& column = *batch.mutable_columns(0);
  column.add_frames()->set_data(column.data());
  column.clear_data();
  PreparedBatch prepared = BatchPreparer(MakeSmallSpaces()).PrepareBatch(batch);
  EXPECT_THAT(prepared.storable().frames, testing::IsEmpty());
  EXPECT_EQ(prepared.fields().SerializeAsString(), MakeOneLabelBatch().SerializeAsString());
}

TEST(BatchPreparerTest, RejectsADiscardThatWouldWrapAround) {
  v1::Batch batch;
  batch.set_discard(int64_t{1} << 32);
  const PreparedBatch prepared = BatchPreparer(MakeSmallSpaces()).PrepareBatch(batch);
  EXPECT_THAT(GetErrorMessage(prepared.validation_status()), HasSubstr("discard: expected 0 to"));
}

TEST(BatchPreparerTest, ReportsAnInvalidBatch) {
  v1::Batch batch = MakeImageBatch(0, 1);
  batch.mutable_columns(0)->mutable_data()->pop_back();
  const PreparedBatch prepared = BatchPreparer(MakeImageSpaces()).PrepareBatch(batch);
  EXPECT_THAT(GetErrorMessage(prepared.validation_status()), HasSubstr("observation"));
}

}  // namespace

}  // namespace daggerfleet
