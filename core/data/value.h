// The values that environments, experts and policies exchange.

#ifndef DAGGERFLEET_CORE_DATA_VALUE_H_
#define DAGGERFLEET_CORE_DATA_VALUE_H_

#include <initializer_list>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "daggerfleet/core/data/dtype.h"

namespace daggerfleet {

// Owns the elements of one tensor, in row-major order. The shape is defined by the field that the
// value belongs to.
class Value {
 public:
  Value() = default;
  // For example `Value{0.5F, 1.0F}`, or `Value{int64_t{2}}` for a Discrete space.
  template <typename T>
  Value(std::initializer_list<T> elements) : Value(std::span(elements.begin(), elements.size())) {}
  template <std::ranges::contiguous_range Range, typename T = std::ranges::range_value_t<Range>>
  explicit Value(const Range& elements)
      : dtype_(GetDtypeName<T>()), bytes_(AsBytes(std::span<const T>(elements))) {}

  static Value FromBytes(std::string_view dtype, std::string_view bytes) {
    Value value;
    value.dtype_ = VisitDtype(dtype, []<typename T>(T) { return GetDtypeName<T>(); });
    value.bytes_ = bytes;
    return value;
  }

  // T must match the value's dtype.
  template <typename T>
  std::span<const T> As() const {
    CHECK_EQ(dtype_, GetDtypeName<T>());
    return AsElements<T>(bytes_);
  }

  std::string_view dtype() const { return dtype_; }
  std::string_view bytes() const { return bytes_; }
  bool operator==(const Value&) const = default;

 private:
  std::string_view dtype_ = "float32";  // Points into kDtypes.
  std::string bytes_;
};

// One value for each field of the observation space, in the space's order.
using Observation = std::vector<Value>;

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_VALUE_H_
