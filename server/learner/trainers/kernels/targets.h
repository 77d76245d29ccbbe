// Selects the instruction sets that Highway compiles the kernels for. Include it before any of
// Highway's headers.

#ifndef DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_TARGETS_H_
#define DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_TARGETS_H_

// The kernels keep vectors in arrays, which excludes the sets with scalable vectors. The other
// disabled sets add nothing for float32, and would only lengthen the build.
#define HWY_DISABLED_TARGETS                                                                   \
  (HWY_ALL_SVE | HWY_RVV | HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | \
   HWY_AVX10_2)

#endif  // DAGGERFLEET_SERVER_LEARNER_TRAINERS_KERNELS_TARGETS_H_
