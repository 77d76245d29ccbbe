#include "daggerfleet/server/learner/model/torch_runtime.h"

#include "ATen/Context.h"
#include "ATen/Parallel.h"
#include "ATen/ops/cholesky_solve.h"
#include "ATen/ops/linalg_cholesky_ex.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/server/learner/model/tensor_util.h"

namespace daggerfleet {

std::optional<std::string> GetCudaUnavailableReason() {
  if (at::hasCUDA()) return std::nullopt;
  return at::detail::getCUDAHooks().isBuilt()
             ? "the server's LibTorch supports CUDA, but found no GPU"
             : "the server was built with a LibTorch that has no CUDA support";
}

absl::Status CheckDeviceAvailable(v1::Config::Device device) {
  if (!v1::Config::Device_IsValid(device))
    return InvalidArgument("device: unknown value %d", device);
  if (device != v1::Config::CUDA) return absl::OkStatus();
  const std::optional<std::string> reason = GetCudaUnavailableReason();
  return reason ? InvalidArgument("device: cuda cannot be used, because %s", *reason)
                : absl::OkStatus();
}

void ConfigureTrainingThread(int intra_op_threads) {
  // A thread's first get_num_threads() overwrites its count with the one that any thread set last.
  // It must therefore precede set_num_threads().
  if (at::get_num_threads() != intra_op_threads) at::set_num_threads(intra_op_threads);
  at::Context::setFlushDenormal(true);
}

bool SolvePositiveDefinite(int64_t size, std::span<const double> matrix,
                           std::span<double> right_hand_side) {
  const auto [factor, error_code] =
      at::linalg_cholesky_ex(ToTensor(matrix, {size, size}, at::kCPU));
  if (error_code.item<int>() != 0) return false;
  const at::Tensor solution = ToTensor<double>(right_hand_side, {size, -1}, at::kCPU);
  solution.copy_(at::cholesky_solve(solution, factor));
  return true;
}

}  // namespace daggerfleet
