// Converts arrays to LibTorch tensors. Include it only from files that need LibTorch's headers.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_TENSOR_UTIL_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_TENSOR_UTIL_H_

#include <span>

#include "ATen/core/Tensor.h"
#include "ATen/ops/from_blob.h"

namespace daggerfleet {

// For the CPU, returns a view of `values`, which must outlive it. For a GPU, copies them through
// pinned memory, so that the call does not wait for work that is already queued on the device.
template <typename T>
at::Tensor ToTensor(std::span<const T> values, at::IntArrayRef shape, at::Device device) {
  const at::Tensor view = at::from_blob(const_cast<T*>(values.data()), {std::ssize(values)},
                                        at::CppTypeToScalarType<T>::value)
                              .view(shape);
  return device.is_cpu() ? view
                         : view.pin_memory().to(device, view.scalar_type(), /*non_blocking=*/true);
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_TENSOR_UTIL_H_
