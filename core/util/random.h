// A random generator that gives the same sequence on every platform and in both SDKs.

#ifndef DAGGERFLEET_CORE_UTIL_RANDOM_H_
#define DAGGERFLEET_CORE_UTIL_RANDOM_H_

#include <cmath>
#include <cstdint>
#include <numbers>

namespace daggerfleet {

// SplitMix64 (Steele, Lea and Flood, 2014). Its state is one word, so it is cheap to create a
// generator for each (seed, member, step), and no generator needs a checkpoint.
class Random {
 public:
  // Different key sequences give independent streams.
  template <typename... Keys>
  explicit Random(Keys... keys) {
    ((state_ = Next() ^ static_cast<uint64_t>(keys)), ...);
  }

  uint64_t Next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  // In [0, bound).
  int64_t UniformInt(int64_t bound) {
    return static_cast<int64_t>(Next() % static_cast<uint64_t>(bound));
  }
  // In [low, high).
  double Uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>(Next() >> 11) * 0x1p-53;
  }
  double Normal() {
    const double radius = std::sqrt(-2 * std::log1p(-Uniform()));
    return radius * std::cos(Uniform(0, 2 * std::numbers::pi));
  }

 private:
  uint64_t state_ = 0;
};

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_UTIL_RANDOM_H_
