#include "daggerfleet/server/learner/trainers/kernels/scatter_kernel.h"

#include <algorithm>

// Highway compiles this file once for each instruction set, except for the part under HWY_ONCE.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "daggerfleet/server/learner/trainers/kernels/scatter_kernel.cc"
// clang-format off
#include "daggerfleet/server/learner/trainers/kernels/targets.h"
#include "hwy/foreach_target.h"
#include "daggerfleet/server/learner/trainers/kernels/simd-inl.h"
#include "hwy/aligned_allocator.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace daggerfleet::HWY_NAMESPACE {
namespace {

// The columns are packed into narrow panels, so that both operands of a product stay in the cache.
void AccumulateScatterImpl(std::span<const float> rows, int64_t width, double* scatter) {
  constexpr int64_t kPanelWidth = 64;
  const int64_t row_count = std::ssize(rows) / width;
  const int64_t panel_count = (width + kPanelWidth - 1) / kPanelWidth;
  const int64_t panel_size = row_count * kPanelWidth;
  const auto get_column_count = [&](int64_t panel) {
    return std::min(kPanelWidth, width - panel * kPanelWidth);
  };
  hwy::AlignedVector<float> panels(panel_count * panel_size);
  for (int64_t row = 0; row < row_count; ++row) {
    for (int64_t panel = 0; panel < panel_count; ++panel) {
      std::copy_n(&rows[row * width + panel * kPanelWidth], get_column_count(panel),
                  &panels[panel * panel_size + row * kPanelWidth]);
    }
  }
  hwy::AlignedVector<float> tile(kPanelWidth * kPanelWidth);
  for (int64_t left = 0; left < panel_count; ++left) {
    for (int64_t right = 0; right <= left; ++right) {
      MultiplyMatrices({.a = &panels[left * panel_size],
                        .a_row_stride = 1,
                        .a_column_stride = kPanelWidth,
                        .b = &panels[right * panel_size],
                        .c = tile.data(),
                        .rows = get_column_count(left),
                        .depth = row_count,
                        .columns = kPanelWidth});
      for (int64_t i = 0; i < get_column_count(left); ++i) {
        double* scatter_row = scatter + (left * kPanelWidth + i) * width + right * kPanelWidth;
        const int64_t column_count = left == right ? i + 1 : kPanelWidth;
        for (int64_t j = 0; j < column_count; ++j) scatter_row[j] += tile[i * kPanelWidth + j];
      }
    }
  }
}

}  // namespace
}  // namespace daggerfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace daggerfleet {

HWY_EXPORT(AccumulateScatterImpl);

void AccumulateScatter(std::span<const float> rows, int64_t width, std::span<double> scatter) {
  HWY_DYNAMIC_DISPATCH(AccumulateScatterImpl)(rows, width, scatter.data());
}

}  // namespace daggerfleet
#endif  // HWY_ONCE
