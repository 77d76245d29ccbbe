// Element types, named as NumPy names them.

#ifndef DAGGERFLEET_CORE_DATA_DTYPE_H_
#define DAGGERFLEET_CORE_DATA_DTYPE_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "absl/log/check.h"

namespace daggerfleet {

static_assert(std::endian::native == std::endian::little, "columns are little-endian");

using ElementTypes = std::tuple<float, double, int64_t, int32_t, int16_t, int8_t, uint64_t,
                                uint32_t, uint16_t, uint8_t, bool, _Float16>;
inline constexpr std::array<std::string_view, 12> kDtypes = {
    "float32", "float64", "int64",  "int32", "int16", "int8",
    "uint64",  "uint32",  "uint16", "uint8", "bool",  "float16"};

template <typename T, size_t I = 0>
constexpr std::string_view GetDtypeName() {
  if constexpr (std::is_same_v<T, std::tuple_element_t<I, ElementTypes>>) {
    return kDtypes[I];
  } else {
    return GetDtypeName<T, I + 1>();
  }
}

// Calls `visit(T{})` with the type that `dtype` names, which must be one of kDtypes.
template <size_t I = 0, typename Visitor>
auto VisitDtype(std::string_view dtype, Visitor&& visit) {
  if constexpr (I + 1 < kDtypes.size()) {
    if (dtype != kDtypes[I]) return VisitDtype<I + 1>(dtype, std::forward<Visitor>(visit));
  } else {
    CHECK_EQ(dtype, kDtypes[I]);
  }
  return std::forward<Visitor>(visit)(std::tuple_element_t<I, ElementTypes>{});
}

inline int64_t GetDtypeSize(std::string_view dtype) {
  return VisitDtype(dtype, [](auto zero) { return int64_t{sizeof(zero)}; });
}

inline bool IsFloating(std::string_view dtype) { return dtype.starts_with("float"); }

// Reinterprets bytes as elements. They must be aligned for T, as the data of a std::string is.
template <typename T>
std::span<const T> AsElements(std::string_view bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

template <typename T>
std::string_view AsBytes(std::span<const T> elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size_bytes()};
}

// Calls `visit(span)` with `bytes` reinterpreted as elements of `dtype`. Bools are passed as
// uint8_t, because a byte from the network may be neither 0 nor 1.
template <typename Visitor>
auto VisitElements(std::string_view dtype, std::string_view bytes, Visitor visit) {
  return VisitDtype(dtype, [&]<typename T>(T) {
    return visit(AsElements<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>(bytes));
  });
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_CORE_DATA_DTYPE_H_
