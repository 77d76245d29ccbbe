// LibTorch's devices, threads and linear solver, declared without LibTorch's headers.

#ifndef DAGGERFLEET_SERVER_LEARNER_MODEL_TORCH_RUNTIME_H_
#define DAGGERFLEET_SERVER_LEARNER_MODEL_TORCH_RUNTIME_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "daggerfleet/v1/config.pb.h"

namespace daggerfleet {

// Returns why this process cannot train on a GPU, or nothing if it can.
std::optional<std::string> GetCudaUnavailableReason();

// InvalidArgument, with the reason: `device` is unknown, or this server cannot train on it.
absl::Status CheckDeviceAvailable(v1::Config::Device device);

// Configures the calling thread for training. LibTorch runs each of its operators on
// `intra_op_threads` threads, and denormal floats, which are slow to process, are flushed to zero.
void ConfigureTrainingThread(int intra_op_threads = 1);

// Solves A X = B by Cholesky decomposition, and overwrites `right_hand_side` with X. A is a
// symmetric [size, size] matrix, of which only the lower triangle of `matrix` is read. B is
// [size, columns]. Returns false, and changes nothing, if A is not positive definite.
bool SolvePositiveDefinite(int64_t size, std::span<const double> matrix,
                           std::span<double> right_hand_side);

}  // namespace daggerfleet

#endif  // DAGGERFLEET_SERVER_LEARNER_MODEL_TORCH_RUNTIME_H_
