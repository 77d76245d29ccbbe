// Splits policy files into chunks that fit in a gRPC message.

#ifndef DAGGERFLEET_CORE_POLICY_POLICY_CHUNKS_H_
#define DAGGERFLEET_CORE_POLICY_POLICY_CHUNKS_H_

#include <cstdint>
#include <string_view>

#include "daggerfleet/core/util/limits.h"
#include "daggerfleet/v1/service.pb.h"

namespace daggerfleet {

// Removes the next chunk from the front of `remaining`, and returns it.
inline v1::PolicyChunk TakeNextChunk(int64_t version, std::string_view& remaining) {
  v1::PolicyChunk chunk;
  chunk.set_version(version);
  chunk.set_data(remaining.substr(0, kChunkBytes));
  remaining.remove_prefix(chunk.data().size());
  chunk.set_last(remaining.empty());
  return chunk;
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_POLICY_POLICY_CHUNKS_H_
