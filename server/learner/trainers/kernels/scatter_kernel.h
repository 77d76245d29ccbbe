// The scatter matrix of ridge regression, with SIMD instructions chosen at run time.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SCATTER_KERNEL_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SCATTER_KERNEL_H_

#include <cstdint>
#include <span>

namespace daggerfleet {

// Adds the lower triangle of transpose(R) R to `scatter`, which is [width, width]. R is `rows`, of
// shape [row count, width]. The products of one call are summed in float32.
void AccumulateScatter(std::span<const float> rows, int64_t width, std::span<double> scatter);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_SCATTER_KERNEL_H_
