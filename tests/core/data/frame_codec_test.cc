#include "daggerfleet/core/data/frame_codec.h"

#include <cmath>
#include <ranges>

#include "daggerfleet/core/util/random.h"
#include "harness/test_util.h"
#include "harness/test_vectors.h"

namespace daggerfleet {
namespace {

// Returns a smooth row whose elements depend on their index along every axis.
std::string MakeSmoothRow(const v1::Field& field, double phase = 0) {
  std::vector<double> elements(GetElementCount(field));
  for (int64_t index = 0; index < std::ssize(elements); ++index) {
    double value = 60 + phase;
    for (int64_t remainder = index; const int64_t size : field.shape() | std::views::reverse) {
      value += 40 * static_cast<double>(remainder % size) / static_cast<double>(size);
      remainder /= size;
    }
    elements[index] = std::round(field.dtype() == "int8" ? value - 120 : value);
  }
  return std::string(MakeValue(field, elements).bytes());
}

absl::StatusOr<std::string> DecodeToString(const v1::Field& field, const v1::Column::Frame& frame) {
  std::string buffer(GetRowSize(field) + 1, '\0');
  // The row is deliberately misaligned.
  absl::Status status =
      DecodeFrame(field, frame.codec(), frame.data(), std::span(buffer).subspan(1));
  if (!status.ok()) return status;
  return buffer.substr(1);
}

v1::Field MakeColourField() { return Box({24, 32, 3}, 0, 255, "uint8"); }

TEST(FrameCodecTest, LosslessFramesDecodeToTheSameBytes) {
  for (const std::string_view dtype : kDtypes) {
    for (const std::vector<int64_t>& shape :
         {std::vector<int64_t>{31, 45}, {31, 45, 4}, {3, 31, 45}, {2, 31, 45, 3}}) {
      SCOPED_TRACE(absl::StrCat(dtype, FormatShape(shape)));
      const v1::Field field = Box(shape, 0, 255, dtype);
      const std::string row = MakeSmoothRow(field);
      const v1::Column::Frame frame = EncodeFrame(field, row);
      EXPECT_EQ(frame.codec(), v1::Column::DELTA_ZSTD);
      EXPECT_EQ(GetErrorMessage(ValidateFrame("depth", field, frame)), "");
      EXPECT_TRUE(DecodeToString(field, frame).value() == row);
    }
  }
}

TEST(FrameCodecTest, DecodesTestVectors) {
  for (const Json& vector : LoadTestVectors("frame")) {
    SCOPED_TRACE(vector["name"].get<std::string>());
    const auto field = ParseMessage<v1::Field>(vector["field"]);
    const auto period = vector["expected"].get<std::vector<double>>();
    std::vector<double> expected(GetElementCount(field));
    for (size_t i = 0; i < expected.size(); ++i) expected[i] = period[i % period.size()];
    EXPECT_TRUE(DecodeToString(field, ParseMessage<v1::Column::Frame>(vector["frame"])).value() ==
                MakeValue(field, expected).bytes());
  }
}

TEST(FrameCodecTest, JpegIsCloseToTheImageInEveryLayout) {
  for (const std::vector<int64_t>& shape :
       {std::vector<int64_t>{33, 47, 3}, {3, 33, 47}, {2, 32, 47, 3}, {2, 3, 32, 47}}) {
    SCOPED_TRACE(FormatShape(shape));
    const v1::Field field = Box(shape, 0, 255, "uint8");
    const std::string row = MakeSmoothRow(field);
    const v1::Column::Frame frame = EncodeFrame(field, row, /*jpeg_quality=*/90);
    EXPECT_EQ(frame.codec(), v1::Column::JPEG);
    EXPECT_EQ(GetErrorMessage(ValidateFrame("camera", field, frame)), "");
    const std::string decoded = DecodeToString(field, frame).value();
    for (size_t i = 0; i < row.size(); ++i) {
      ASSERT_NEAR(static_cast<uint8_t>(decoded[i]), static_cast<uint8_t>(row[i]), 5) << i;
    }
  }
}

TEST(FrameCodecTest, OnlyColourImagesAreLossy) {
  for (const v1::Field& field :
       {Box({24, 32}, 0, 255, "uint8"), Box({24, 32, 4}, 0, 255, "uint8"),
        Box({3, 24, 32, 1}, 0, 255, "uint8"), Box({24, 32, 3}, 0, 200, "uint8"),
        Box({24, 32, 3}, 0, 255, "uint16"), Box({2304}, 0, 255, "uint8")}) {
    EXPECT_NE(EncodeFrame(field, MakeSmoothRow(field), 90).codec(), v1::Column::JPEG);
  }
}

TEST(FrameCodecTest, IncompressibleRowStaysRaw) {
  std::string row(GetRowSize(MakeColourField()), '\0');
  Random random(0);
  for (char& byte : row) byte = static_cast<char>(random.Next());
  const v1::Column::Frame frame = EncodeFrame(MakeColourField(), row);
  EXPECT_EQ(frame.codec(), v1::Column::RAW);
  EXPECT_TRUE(frame.data() == row);
}

TEST(FrameCodecTest, ValidationRejectsTruncatedFramesAndOtherShapes) {
  const v1::Field field = MakeColourField();
  for (const int jpeg_quality : {kLossless, 90}) {
    const v1::Column::Frame frame = EncodeFrame(field, MakeSmoothRow(field), jpeg_quality);
    EXPECT_THAT(GetErrorMessage(ValidateFrame("camera", Box({25, 32, 3}, 0, 255, "uint8"), frame)),
                HasSubstr("camera: invalid frame: expected"));
    for (v1::Column::Frame truncated = frame; !truncated.data().empty();) {
      truncated.mutable_data()->pop_back();
      ASSERT_FALSE(ValidateFrame("camera", field, truncated).ok()) << truncated.data().size();
      ASSERT_TRUE(absl::IsDataLoss(DecodeToString(field, truncated).status()));
    }
  }
}

TEST(FrameCodecTest, ValidationRejectsCompressedNan) {
  const v1::Field field = Box({24, 32}, 0, 10);
  std::vector<float> depth(GetElementCount(field), 1);
  depth[100] = NAN;
  const v1::Column::Frame frame = EncodeFrame(field, Value(depth).bytes());
  ASSERT_EQ(frame.codec(), v1::Column::DELTA_ZSTD);
  EXPECT_THAT(GetErrorMessage(ValidateFrame("depth", field, frame)),
              HasSubstr("depth: expected a finite number below 1e+30, got nan at element 100"));
}

TEST(FrameCodecTest, CorruptFrameDecodesOrIsDataLoss) {
  const v1::Field field = MakeColourField();
  for (const int jpeg_quality : {kLossless, 90}) {
    const v1::Column::Frame frame = EncodeFrame(field, MakeSmoothRow(field), jpeg_quality);
    for (size_t bit = 0; bit < 8 * frame.data().size(); bit += 3) {
      v1::Column::Frame corrupt = frame;
      char& byte = (*corrupt.mutable_data())[bit / 8];
      byte = static_cast<char>(byte ^ (1 << (bit % 8)));
      const absl::Status status = DecodeToString(field, corrupt).status();
      ASSERT_TRUE(status.ok() || absl::IsDataLoss(status)) << status;
    }
  }
}

TEST(FrameCodecTest, FrameColumnsAreValidatedFilteredAndDecoded) {
  const v1::Field field = Box({256, 256}, 0, 65535, "uint16");
  const v1::Spaces spaces = MakeSpaces(field, Discrete(2));
  BatchBuilder builder(spaces);
  const Value action{int64_t{0}};
  for (int row = 0; row < 3; ++row) {
    const Observation observation = {Value::FromBytes("uint16", MakeSmoothRow(field, row))};
    CHECK_OK(builder.Add({.observation = &observation, .action = &action}));
  }
  v1::Batch batch = builder.Take();
  EncodeFrameColumns(spaces, kLossless, batch);
  ASSERT_EQ(batch.columns(0).frames_size(), 3);
  EXPECT_EQ(GetErrorMessage(ValidateBatch(MakeSchema(spaces), batch)), "");
  DropRows(batch, [](int64_t row) { return row == 1; });
  ASSERT_EQ(GetErrorMessage(DecodeFrameColumns(batch)), "");
  EXPECT_TRUE(GetColumnBytes(batch, "observation") ==
              MakeSmoothRow(field, 0) + MakeSmoothRow(field, 2));
}

TEST(FrameCodecTest, BatchIsLimitedByItsDecodedSize) {
  const v1::Field field = Box({1024, 1024}, 0, 255, "uint8");
  const v1::Column::Frame frame = EncodeFrame(field, MakeNeutralValue(field).bytes());
  v1::Batch batch;
  batch.set_rows(129);
  v1::Column& column = *batch.add_columns();
  column.set_name("observation");
  column.set_dtype("uint8");
  *column.mutable_shape() = field.shape();
  for (int row = 0; row < batch.rows(); ++row) *column.add_frames() = frame;
  EXPECT_THAT(GetErrorMessage(ValidateBatch(MakeSchema(MakeSpaces(field, Discrete(2))), batch)),
              HasSubstr("at most 128 MiB in one batch after decoding"));
}

}  // namespace
}  // namespace daggerfleet
