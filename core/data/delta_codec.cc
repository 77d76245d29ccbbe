#include "daggerfleet/core/data/delta_codec.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "zstd.h"

namespace daggerfleet {
namespace {

using Strides = std::array<uint32_t, 2>;

constexpr size_t kHeaderBytes = sizeof(Strides);
constexpr double kMaxSizeRatio = 0.9;

// 0x80 in every byte but the most significant.
template <typename T>
constexpr T kBias = static_cast<T>(std::numeric_limits<T>::max() / 0xFF * 0x80 >> 8);

// Calls `visit(T{})` with the unsigned type of `element_size` bytes.
template <typename Visitor>
void VisitUnsigned(int64_t element_size, Visitor visit) {
  switch (element_size) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    default:
      return visit(uint64_t{});
  }
}

// Rows need not be aligned, so elements are accessed with memcpy, which compiles to a move.
template <typename T>
T LoadElement(const char* bytes, size_t index) {
  T element;
  std::memcpy(&element, bytes + index * sizeof(T), sizeof(T));
  return element;
}

template <typename T>
void StoreElement(char* bytes, size_t index, T element) {
  std::memcpy(bytes + index * sizeof(T), &element, sizeof(T));
}

template <typename T>
void SubtractElements(std::string_view bytes, size_t stride, char* __restrict output) {
  const char* __restrict input = bytes.data();
  const size_t count = bytes.size() / sizeof(T);
  std::memcpy(output, input, stride * sizeof(T));
  for (size_t i = stride; i < count; ++i) {
    StoreElement<T>(output, i, LoadElement<T>(input, i) - LoadElement<T>(input, i - stride));
  }
}

template <typename T>
void AccumulateElements(char* bytes, size_t count, size_t stride) {
  if (stride == 1) {  // The sum stays in a register.
    T sum = 0;
    for (size_t i = 0; i < count; ++i) StoreElement<T>(bytes, i, sum += LoadElement<T>(bytes, i));
    return;
  }
  for (size_t start = stride; start < count; start += stride) {
    const char* __restrict previous = bytes + (start - stride) * sizeof(T);
    char* __restrict current = bytes + start * sizeof(T);
    for (size_t i = 0; i < stride; ++i) {
      StoreElement<T>(current, i, LoadElement<T>(current, i) + LoadElement<T>(previous, i));
    }
  }
}

template <typename T>
void SplitBytePlanes(const char* __restrict elements, size_t count, char* __restrict planes) {
  for (size_t plane = 0; plane < sizeof(T); ++plane) {
    for (size_t i = 0; i < count; ++i) {
      const T biased = LoadElement<T>(elements, i) + kBias<T>;
      planes[plane * count + i] = static_cast<char>(biased >> (8 * plane));
    }
  }
}

template <typename T>
void JoinBytePlanes(const char* __restrict planes, size_t count, char* __restrict elements) {
  for (size_t i = 0; i < count; ++i) {
    T biased = 0;
    for (size_t plane = 0; plane < sizeof(T); ++plane) {
      biased |= T{static_cast<uint8_t>(planes[plane * count + i])} << (8 * plane);
    }
    StoreElement<T>(elements, i, biased - kBias<T>);
  }
}

// Returns the input of Zstandard.
template <typename T>
std::unique_ptr<char[]> ApplyFilters(std::string_view row, const Strides& strides) {
  const size_t count = row.size() / sizeof(T);
  auto result = std::make_unique_for_overwrite<char[]>(row.size());
  auto scratch = std::make_unique_for_overwrite<char[]>(row.size());
  SubtractElements<T>(row, strides[0], result.get());
  if (strides[1] != 0) {
    SubtractElements<T>({result.get(), row.size()}, strides[1], scratch.get());
    result.swap(scratch);
  }
  if (sizeof(T) == 1) return result;
  SplitBytePlanes<T>(result.get(), count, scratch.get());
  return scratch;
}

Strides ReadStrides(std::string_view data) {
  Strides strides{};
  std::memcpy(strides.data(), data.data(), std::min(data.size(), kHeaderBytes));
  return strides;
}

ZSTD_CCtx* GetCompressionContext() {
  thread_local const auto context = [] {
    std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> created(ZSTD_createCCtx(), &ZSTD_freeCCtx);
    CHECK(created != nullptr);
    ZSTD_CCtx_setParameter(created.get(), ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(created.get(), ZSTD_c_checksumFlag, 1);
    return created;
  }();
  return context.get();
}

absl::Status Decompress(std::string_view compressed, std::span<char> output) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  &ZSTD_freeDCtx);
  const size_t result = ZSTD_decompressDCtx(context.get(), output.data(), output.size(),
                                            compressed.data(), compressed.size());
  if (result == output.size()) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("corrupt Zstandard data: ", ZSTD_getErrorName(result)));
}

}  // namespace

std::optional<std::string> EncodeDeltaFrame(const ImageLayout& layout, int64_t element_size,
                                            std::string_view row) {
  // With channels: the pixel to the left, and then the previous channel. Else the pixel above.
  const Strides strides = layout.depth > 1 ? Strides{static_cast<uint32_t>(layout.depth), 1}
                                           : Strides{static_cast<uint32_t>(layout.width), 0};
  std::unique_ptr<char[]> filtered;
  VisitUnsigned(element_size, [&]<typename T>(T) { filtered = ApplyFilters<T>(row, strides); });

  const size_t capacity = ZSTD_compressBound(row.size());
  const auto buffer = std::make_unique_for_overwrite<char[]>(kHeaderBytes + capacity);
  std::memcpy(buffer.get(), strides.data(), kHeaderBytes);
  const size_t size = ZSTD_compress2(GetCompressionContext(), &buffer[kHeaderBytes], capacity,
                                     filtered.get(), row.size());
  if (ZSTD_isError(size) != 0 ||
      static_cast<double>(kHeaderBytes + size) > kMaxSizeRatio * static_cast<double>(row.size())) {
    return std::nullopt;
  }
  return std::string(buffer.get(), kHeaderBytes + size);
}

absl::Status CheckDeltaFrame(int64_t element_size, int64_t row_size, std::string_view data) {
  if (data.size() <= kHeaderBytes) return absl::DataLossError("truncated DELTA_ZSTD header");
  const int64_t element_count = row_size / element_size;
  for (const uint32_t stride : ReadStrides(data)) {
    if (stride != 0 && element_count % stride != 0) {
      return absl::DataLossError(absl::StrFormat(
          "expected a stride that divides %d elements, got %d", element_count, stride));
    }
  }
  data.remove_prefix(kHeaderBytes);
  if (ZSTD_getFrameContentSize(data.data(), data.size()) != static_cast<uint64_t>(row_size) ||
      ZSTD_findFrameCompressedSize(data.data(), data.size()) != data.size()) {
    return absl::DataLossError(
        absl::StrFormat("expected one complete Zstandard frame that holds %d bytes", row_size));
  }
  return absl::OkStatus();
}

absl::Status DecodeDeltaFrame(int64_t element_size, std::string_view data, std::span<char> row) {
  ABSL_RETURN_IF_ERROR(CheckDeltaFrame(element_size, std::ssize(row), data));
  const auto planes =
      element_size > 1 ? std::make_unique_for_overwrite<char[]>(row.size()) : nullptr;
  ABSL_RETURN_IF_ERROR(
      Decompress(data.substr(kHeaderBytes), planes ? std::span(planes.get(), row.size()) : row));
  const Strides strides = ReadStrides(data);
  VisitUnsigned(element_size, [&]<typename T>(T) {
    const size_t count = row.size() / sizeof(T);
    if (planes) JoinBytePlanes<T>(planes.get(), count, row.data());
    for (const uint32_t stride : {strides[1], strides[0]}) {
      if (stride != 0) AccumulateElements<T>(row.data(), count, stride);
    }
  });
  return absl::OkStatus();
}

}  // namespace daggerfleet
