// The SIMD kernel that normalizes the inputs of a minibatch.

#ifndef DAGGERFLEET_SERVER_DATASET_NORMALIZATION_KERNEL_H_
#define DAGGERFLEET_SERVER_DATASET_NORMALIZATION_KERNEL_H_

#include <cstdint>
#include <span>

namespace daggerfleet {

// Writes clamp(rows[k] - center, -limit, limit) * gain to `output + k * stride`. Each row has
// center.size() elements.
void NormalizeRows(std::span<const float* const> rows, std::span<const float> center,
                   std::span<const float> limit, std::span<const float> gain, float* output,
                   int64_t stride);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_DATASET_NORMALIZATION_KERNEL_H_
