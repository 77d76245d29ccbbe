// The vector loop and the matrix product that the kernels share. Highway includes this file once
// for each instruction set, so its include guard toggles.

#if defined(DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SIMD_INL_H_
#undef DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SIMD_INL_H_
#else
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SIMD_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace daggerfleet::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kTag;
using Vector = hn::Vec<decltype(kTag)>;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);
// A tile's sums, one row of B and one element of A must fit in the registers together.
inline constexpr int kTileVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int kTileRows = 6;

HWY_INLINE Vector Splat(float value) { return hn::Set(kTag, value); }

// Returns from + rate * (to - from).
HWY_INLINE Vector Lerp(Vector from, Vector to, float rate) {
  return hn::MulAdd(hn::Sub(to, from), Splat(rate), from);
}

// Calls `body(load, store)` for each vector of the indices [0, count). `load(array)` and
// `store(vector, array)` take the start of an array, and access the current indices in it.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    body([i](const float* array) HWY_ATTR { return hn::LoadU(kTag, array + i); },
         [i](Vector value, float* array) HWY_ATTR { hn::StoreU(value, kTag, array + i); });
  }
  if (const auto remainder = static_cast<size_t>(count - i); remainder > 0) {
    body([=](const float* array) HWY_ATTR { return hn::LoadN(kTag, array + i, remainder); },
         [=](Vector value, float* array)
             HWY_ATTR { hn::StoreN(value, kTag, array + i, remainder); });
  }
}

// C = A B + bias, where A is [rows, depth] and B is [depth, columns]. B and C are row-major. A has
// arbitrary strides, so it can be transposed without a copy.
struct MatrixProduct {
  const float* a;
  int64_t a_row_stride;
  int64_t a_column_stride;
  const float* b;
  const float* bias = nullptr;  // One row, which is added to every row of C.
  float* c;
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

// Computes kRows rows and kVectors vectors of C. If kIsPartial, the last vector may extend beyond
// the last column.
template <int kRows, int kVectors, bool kIsPartial>
HWY_INLINE void MultiplyTile(const MatrixProduct& product, int64_t row, int64_t column) {
  const auto last_lane_count =
      static_cast<size_t>(product.columns - column - (kVectors - 1) * kLanes);
  const auto load = [&](const float* array, int v) HWY_ATTR {
    return kIsPartial && v == kVectors - 1 ? hn::LoadN(kTag, array + v * kLanes, last_lane_count)
                                           : hn::LoadU(kTag, array + v * kLanes);
  };
  Vector sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = product.bias != nullptr ? load(product.bias + column, v) : hn::Zero(kTag);
    }
  }
  const float* a = product.a + row * product.a_row_stride;
  const float* b = product.b + column;
  for (int64_t k = 0; k < product.depth; ++k, a += product.a_column_stride, b += product.columns) {
    Vector b_row[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) b_row[v] = load(b, v);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vector a_element = Splat(a[r * product.a_row_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(a_element, b_row[v], sums[r][v]);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* c = product.c + (row + r) * product.columns + column + v * kLanes;
      if (kIsPartial && v == kVectors - 1) {
        hn::StoreN(sums[r][v], kTag, c, last_lane_count);
      } else {
        hn::StoreU(sums[r][v], kTag, c);
      }
    }
  }
}

// Computes all rows of kVectors vectors of C.
template <int kVectors, bool kIsPartial>
static void MultiplyColumnBlock(const MatrixProduct& product, int64_t column) {
  // The compiler knows that stores to C cannot modify a local copy, and keeps it in registers.
  const MatrixProduct local = product;
  int64_t row = 0;
  for (; row + kTileRows <= local.rows; row += kTileRows)
    MultiplyTile<kTileRows, kVectors, kIsPartial>(local, row, column);
  for (; row + 2 <= local.rows; row += 2) MultiplyTile<2, kVectors, kIsPartial>(local, row, column);
  if (row < local.rows) MultiplyTile<1, kVectors, kIsPartial>(local, row, column);
}

[[maybe_unused]] static void MultiplyMatrices(const MatrixProduct& product) {
  int64_t column = 0;
  for (; column + kTileVectors * kLanes <= product.columns; column += kTileVectors * kLanes)
    MultiplyColumnBlock<kTileVectors, false>(product, column);
  for (; column + kLanes < product.columns; column += 2 * kLanes)
    MultiplyColumnBlock<2, true>(product, column);
  if (column < product.columns) MultiplyColumnBlock<1, true>(product, column);
}

}  // namespace daggerfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SIMD_INL_H_
