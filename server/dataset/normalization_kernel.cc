#include "daggerfleet/server/dataset/normalization_kernel.h"

// Highway compiles the next part of this file once for each instruction set. The disabled sets add
// only build time for float32.
#define HWY_DISABLED_TARGETS                                                                   \
  (HWY_ALL_SVE | HWY_RVV | HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | \
   HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "daggerfleet/server/dataset/normalization_kernel.cc"
// clang-format off
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace daggerfleet::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> kTag;
using Vector = hn::Vec<decltype(kTag)>;

HWY_INLINE Vector NormalizeVector(Vector values, Vector center, Vector limit, Vector gain) {
  return hn::Mul(hn::Clamp(hn::Sub(values, center), hn::Neg(limit), limit), gain);
}

void NormalizeRowsImpl(std::span<const float* const> rows, const float* center, const float* limit,
                       const float* gain, size_t width, float* output, int64_t stride) {
  const size_t lanes = hn::Lanes(kTag);
  for (const float* row : rows) {
    size_t i = 0;
    for (; i + lanes <= width; i += lanes) {
      hn::StoreU(NormalizeVector(hn::LoadU(kTag, row + i), hn::LoadU(kTag, center + i),
                                 hn::LoadU(kTag, limit + i), hn::LoadU(kTag, gain + i)),
                 kTag, output + i);
    }
    if (const size_t remainder = width - i; remainder > 0) {
      hn::StoreN(NormalizeVector(
                     hn::LoadN(kTag, row + i, remainder), hn::LoadN(kTag, center + i, remainder),
                     hn::LoadN(kTag, limit + i, remainder), hn::LoadN(kTag, gain + i, remainder)),
                 kTag, output + i, remainder);
    }
    output += stride;
  }
}

}  // namespace
}  // namespace daggerfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace daggerfleet {

HWY_EXPORT(NormalizeRowsImpl);

void NormalizeRows(std::span<const float* const> rows, std::span<const float> center,
                   std::span<const float> limit, std::span<const float> gain, float* output,
                   int64_t stride) {
  HWY_DYNAMIC_DISPATCH(NormalizeRowsImpl)(rows, center.data(), limit.data(), gain.data(),
                                          center.size(), output, stride);
}

}  // namespace daggerfleet
#endif
