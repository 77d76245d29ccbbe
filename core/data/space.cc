#include "daggerfleet/core/data/space.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/limits.h"

namespace daggerfleet {
namespace {

v1::Field MakeField(v1::Field::Kind kind, std::string_view dtype, const std::vector<int64_t>& shape,
                    const std::vector<double>& low, const std::vector<double>& high) {
  v1::Field field;
  field.set_kind(kind);
  field.set_dtype(dtype);
  field.mutable_shape()->Assign(shape.begin(), shape.end());
  field.mutable_low()->Assign(low.begin(), low.end());
  field.mutable_high()->Assign(high.begin(), high.end());
  return field;
}

std::string FormatField(const v1::Field& field) {
  constexpr std::array kKinds = {"?",           "Box",         "Discrete", "MultiDiscrete",
                                 "MultiBinary", "SparseBinary"};
  return absl::StrFormat("%s of %s with shape %s", kKinds.at(field.kind()), field.dtype(),
                         FormatShape(field.shape()));
}

// Returns 1 if all elements have the same bounds, and otherwise the number of elements.
int64_t GetBoundCount(const v1::Field& field) {
  return std::max(field.low_size(), field.high_size());
}

absl::Status ValidateBounds(std::string_view name, const v1::Field& field) {
  const int64_t elements = GetElementCount(field);
  for (const int size : {field.low_size(), field.high_size()}) {
    if (size != 1 && size != elements) {
      return InvalidArgument("%s: expected 1 or %d bounds, got %d", name, elements, size);
    }
    if (size > kMaxElements) {
      return InvalidArgument(
          "%s: expected one bound for all elements of a field with more than %d, got %d bounds",
          name, kMaxElements, size);
    }
  }
  for (int64_t i = 0; i < GetBoundCount(field); ++i) {
    const double low = GetLowerBound(field, i);
    const double high = GetUpperBound(field, i);
    if (std::isnan(low) || std::isnan(high) || low > high) {
      return InvalidArgument("%s: expected low <= high, got [%g, %g] at element %d", name, low,
                             high, i);
    }
    if (field.kind() == v1::Field::BOX) continue;
    if (low != std::round(low) || high != std::round(high) || std::abs(low) > 0x1p52 ||
        high - low >= kMaxElements) {
      return InvalidArgument(
          "%s: expected integer bounds that span at most %d classes, got [%g, %g]", name,
          kMaxElements, low, high);
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateNames(std::string_view name, const v1::Field& field) {
  if (field.names().empty()) return absl::OkStatus();
  if (field.names_size() != GetElementCount(field)) {
    return InvalidArgument("%s: expected a name for each of %d elements, got %d names", name,
                           GetElementCount(field), field.names_size());
  }
  absl::flat_hash_set<std::string_view> distinct_names;
  for (const std::string& element_name : field.names()) {
    if (element_name.empty() || std::ssize(element_name) > kMaxNameBytes) {
      return InvalidArgument("%s: expected element names of 1 to %d bytes, got %d bytes", name,
                             kMaxNameBytes, element_name.size());
    }
    if (!distinct_names.insert(element_name).second) {
      return InvalidArgument("%s: expected distinct element names, got '%s' twice", name,
                             element_name);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckObservationSize(std::string_view name, double byte_count) {
  if (byte_count <= kMaxObservationBytes) return absl::OkStatus();
  return InvalidArgument(
      "%s: expected at most %d MiB (%d bytes) in one observation, got %.0f bytes", name,
      kMaxObservationBytes / kMiB, kMaxObservationBytes, byte_count);
}

absl::Status ValidateField(std::string_view name, const v1::Field& field) {
  if (field.kind() == v1::Field::KIND_UNSPECIFIED || !v1::Field::Kind_IsValid(field.kind())) {
    return InvalidArgument("%s: expected a Box, Discrete, MultiDiscrete or MultiBinary space",
                           name);
  }
  if (!std::ranges::contains(kDtypes, field.dtype())) {
    return InvalidArgument("%s: expected one of %s, got the dtype '%s'", name,
                           absl::StrJoin(kDtypes, ", "), field.dtype());
  }
  if (field.kind() != v1::Field::BOX && IsFloating(field.dtype())) {
    return InvalidArgument("%s: expected an integer dtype for classes, got %s", name,
                           field.dtype());
  }
  const double elements = std::ranges::fold_left(field.shape(), 1.0, [](double n, int64_t size) {
    return n * static_cast<double>(std::max<int64_t>(size, 0));
  });
  const bool is_observation_box = name != "action" && field.kind() == v1::Field::BOX;
  const auto element_size = static_cast<double>(GetDtypeSize(field.dtype()));
  if (is_observation_box) ABSL_RETURN_IF_ERROR(CheckObservationSize(name, elements * element_size));
  const int64_t max_elements = is_observation_box ? kMaxObservationBytes : kMaxElements;
  if (field.shape_size() > kMaxRank || elements < 1 ||
      elements > static_cast<double>(max_elements)) {
    return InvalidArgument(
        "%s: expected 1 to %d elements in at most %d dimensions, got the shape %s", name,
        max_elements, kMaxRank, FormatShape(field.shape()));
  }
  if (field.kind() == v1::Field::SPARSE_BINARY &&
      (name == "action" || field.shape_size() != 1 || field.low_size() != 1 || field.low(0) != -1 ||
       field.high_size() != 1 || field.high(0) < 0)) {
    return InvalidArgument(
        "%s: a SparseBinary space must be a one-dimensional observation with a lower bound of -1",
        name);
  }
  ABSL_RETURN_IF_ERROR(ValidateNames(name, field));
  return ValidateBounds(name, field);
}

// Validates the limits that apply to the sum over the fields, which must each be valid.
absl::Status ValidateTotals(const v1::Spaces& spaces) {
  ABSL_RETURN_IF_ERROR(
      CheckObservationSize("observation", static_cast<double>(GetObservationSize(spaces))));
  int64_t discrete_width = 0;
  int64_t name_count = spaces.action().names_size();
  for (const v1::Field& field : spaces.observation()) {
    if (field.kind() != v1::Field::BOX) discrete_width += GetInputWidth(field);
    name_count += field.names_size();
  }
  for (const auto& [name, width] :
       {std::pair("observation", discrete_width), {"action", GetOutputWidth(spaces)}}) {
    if (width > kMaxElements) {
      return InvalidArgument("%s: expected at most %d elements after one-hot encoding, got %d",
                             name, kMaxElements, width);
    }
  }
  if (name_count > kMaxElementNames) {
    return InvalidArgument("names: expected at most %d element names over all fields, got %d",
                           kMaxElementNames, name_count);
  }
  return absl::OkStatus();
}

absl::Status CheckSameNames(std::string_view name, const v1::Field& expected,
                            const v1::Field& actual, std::string_view owner) {
  const auto [expected_name, actual_name] = std::ranges::mismatch(expected.names(), actual.names());
  if (expected_name == expected.names().end() || actual_name == actual.names().end()) {
    return absl::OkStatus();
  }
  const auto format_names = [](const v1::Field& field) {
    constexpr int kMaxListedNames = 16;
    const auto first = field.names().begin();
    return absl::StrCat(
        absl::StrJoin(first, first + std::min(field.names_size(), kMaxListedNames), ", "),
        field.names_size() > kMaxListedNames ? ", ..." : "");
  };
  return InvalidArgument(
      "%s: %s has the element names [%s], got [%s]; element %d is '%s' instead of '%s'", name,
      owner, format_names(expected), format_names(actual), expected_name - expected.names().begin(),
      *actual_name, *expected_name);
}

// A branchless test that compilers vectorize. If it fails, CheckRows() finds the element.
template <typename T>
bool AreAllValid(const v1::Field& field, std::span<const T> values) {
  if (field.kind() == v1::Field::BOX) {
    using Number = std::conditional_t<std::is_same_v<T, double>, double, float>;
    constexpr auto kBound = static_cast<Number>(kMaxMagnitude / 2);
    int is_valid = 1;
    for (const T value : values) is_valid &= std::abs(static_cast<Number>(value)) < kBound ? 1 : 0;
    return is_valid != 0;
  }
  if (GetBoundCount(field) > 1 || values.empty()) return false;
  const auto [minimum, maximum] = std::ranges::minmax(values);
  return static_cast<double>(minimum) >= field.low(0) &&
         static_cast<double>(maximum) <= field.high(0);
}

absl::Status CheckSameField(std::string_view name, const v1::Field& expected,
                            const v1::Field& actual, std::string_view owner) {
  if (FormatField(expected) != FormatField(actual)) {
    return InvalidArgument("%s: %s has a %s, got a %s", name, owner, FormatField(expected),
                           FormatField(actual));
  }
  ABSL_RETURN_IF_ERROR(CheckSameNames(name, expected, actual, owner));
  // Compare as float32, because one side may have rounded its bounds to that type.
  const auto is_equal = [](double a, double b) {
    return static_cast<float>(a) == static_cast<float>(b);
  };
  for (int64_t i = 0, n = std::max(GetBoundCount(expected), GetBoundCount(actual)); i < n; ++i) {
    if (!is_equal(GetLowerBound(expected, i), GetLowerBound(actual, i)) ||
        !is_equal(GetUpperBound(expected, i), GetUpperBound(actual, i))) {
      return InvalidArgument("%s: %s has the bounds [%g, %g] at element %d, got [%g, %g]", name,
                             owner, GetLowerBound(expected, i), GetUpperBound(expected, i), i,
                             GetLowerBound(actual, i), GetUpperBound(actual, i));
    }
  }
  return absl::OkStatus();
}

std::string JoinColumnNames(const v1::Spaces& spaces) {
  return absl::StrJoin(spaces.observation(), ", ", [](std::string* out, const v1::Field& field) {
    out->append(GetColumnName(field));
  });
}

}  // namespace

v1::Field Box(const std::vector<double>& low, const std::vector<double>& high,
              std::string_view dtype) {
  return MakeField(v1::Field::BOX, dtype, {std::ssize(low)}, low, high);
}

v1::Field Box(const std::vector<int64_t>& shape, double low, double high, std::string_view dtype) {
  return MakeField(v1::Field::BOX, dtype, shape, {low}, {high});
}

v1::Field Discrete(int64_t classes, int64_t start) {
  return MakeField(v1::Field::DISCRETE, "int64", {}, {static_cast<double>(start)},
                   {static_cast<double>(start + classes - 1)});
}

v1::Field MultiDiscrete(const std::vector<int64_t>& classes) {
  v1::Field field = MakeField(v1::Field::MULTI_DISCRETE, "int64", {std::ssize(classes)}, {0}, {});
  for (const int64_t count : classes) field.add_high(static_cast<double>(count - 1));
  return field;
}

v1::Field MultiBinary(int64_t size) {
  return MakeField(v1::Field::MULTI_BINARY, "int8", {size}, {0}, {1});
}

v1::Field SparseBinary(int64_t size, int64_t max_ones) {
  return MakeField(v1::Field::SPARSE_BINARY, size <= INT16_MAX ? "int16" : "int32", {max_ones},
                   {-1}, {static_cast<double>(size - 1)});
}

v1::Spaces MakeSpaces(const v1::Field& observation, const v1::Field& action) {
  v1::Spaces spaces;
  *spaces.add_observation() = observation;
  *spaces.mutable_action() = action;
  return spaces;
}

absl::Status ValidateSpaces(const v1::Spaces& spaces) {
  const int fields = spaces.observation_size();
  if (fields < 1 || fields > kMaxFields) {
    return InvalidArgument("observation: expected 1 to %d fields, got %d", kMaxFields, fields);
  }
  for (int i = 0; i < fields; ++i) {
    const v1::Field& field = spaces.observation(i);
    if (fields > 1 && field.key() <= (i == 0 ? "" : spaces.observation(i - 1).key())) {
      return InvalidArgument("observation: expected distinct keys in sorted order, got %s",
                             JoinColumnNames(spaces));
    }
    if (field.key() == "action" || field.key() == "doubt") {
      return InvalidArgument("%s: the key conflicts with the name of a policy output; rename it",
                             GetColumnName(field));
    }
    ABSL_RETURN_IF_ERROR(ValidateField(GetColumnName(field), field));
  }
  ABSL_RETURN_IF_ERROR(ValidateField("action", spaces.action()));
  return ValidateTotals(spaces);
}

absl::Status CheckSameSpaces(const v1::Spaces& expected, const v1::Spaces& actual,
                             std::string_view owner) {
  ABSL_RETURN_IF_ERROR(ValidateSpaces(actual));
  if (!std::ranges::equal(expected.observation(), actual.observation(), {}, &v1::Field::key,
                          &v1::Field::key)) {
    return InvalidArgument("observation: %s has the fields [%s], got [%s]", owner,
                           JoinColumnNames(expected), JoinColumnNames(actual));
  }
  for (int i = 0; i < expected.observation_size(); ++i) {
    const v1::Field& field = expected.observation(i);
    ABSL_RETURN_IF_ERROR(CheckSameField(GetColumnName(field), field, actual.observation(i), owner));
  }
  return CheckSameField("action", expected.action(), actual.action(), owner);
}

int64_t GetElementCount(const v1::Field& field) {
  return std::ranges::fold_left(field.shape(), int64_t{1}, std::multiplies{});
}

int64_t GetRowSize(const v1::Field& field) {
  return GetElementCount(field) * GetDtypeSize(field.dtype());
}

int64_t GetObservationSize(const v1::Spaces& spaces) {
  int64_t byte_count = 0;
  for (const v1::Field& field : spaces.observation()) byte_count += GetRowSize(field);
  return byte_count;
}

double GetLowerBound(const v1::Field& field, int64_t element) {
  return field.low(field.low_size() == 1 ? 0 : static_cast<int>(element));
}

double GetUpperBound(const v1::Field& field, int64_t element) {
  return field.high(field.high_size() == 1 ? 0 : static_cast<int>(element));
}

int64_t GetClassCount(const v1::Field& field) {
  double max_class_count = 0;
  for (int64_t i = 0; i < GetBoundCount(field); ++i) {
    max_class_count =
        std::max(max_class_count, GetUpperBound(field, i) - GetLowerBound(field, i) + 1);
  }
  return static_cast<int64_t>(max_class_count);
}

Value MakeNeutralValue(const v1::Field& field) {
  std::vector<double> elements(GetBoundCount(field));
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    elements[i] = std::clamp(0.0, GetLowerBound(field, i), GetUpperBound(field, i));
  }
  std::string bytes(MakeValue(field, elements).bytes());
  // If one bound applies to all elements, repeat the first.
  const auto row_size = static_cast<size_t>(GetRowSize(field));
  bytes.reserve(row_size);
  while (bytes.size() < row_size) bytes.append(bytes, 0, row_size - bytes.size());
  return Value::FromBytes(field.dtype(), bytes);
}

Value MakeValue(const v1::Field& field, std::span<const double> elements) {
  return VisitDtype(field.dtype(), [&]<typename T>(T) {
    std::string bytes;
    for (const double element : elements) {
      const auto typed = static_cast<T>(element);
      bytes += AsBytes(std::span(&typed, 1));
    }
    return Value::FromBytes(field.dtype(), bytes);
  });
}

Value SparseValue(const v1::Field& field, std::span<const int32_t> indices) {
  CHECK_LE(std::ssize(indices), GetElementCount(field));
  const auto pad = [&]<typename T>(T padding) {
    std::vector<T> elements(indices.begin(), indices.end());
    elements.resize(GetElementCount(field), padding);
    return Value(elements);
  };
  return field.dtype() == "int16" ? pad(int16_t{-1}) : pad(int32_t{-1});
}

std::vector<double> AsDoubles(const Value& value) {
  return VisitElements(value.dtype(), value.bytes(), [](auto elements) {
    return std::vector<double>(elements.begin(), elements.end());
  });
}

bool IsOneHot(const v1::Field& field) {
  return field.kind() == v1::Field::DISCRETE || field.kind() == v1::Field::MULTI_DISCRETE;
}

int64_t GetInputWidth(const v1::Field& field) {
  if (field.kind() == v1::Field::SPARSE_BINARY) return static_cast<int64_t>(field.high(0)) + 1;
  return GetElementCount(field) * (IsOneHot(field) ? GetClassCount(field) : 1);
}

int64_t GetInputWidth(const v1::Spaces& spaces) {
  int64_t width = 0;
  for (const v1::Field& field : spaces.observation()) width += GetInputWidth(field);
  return width;
}

int64_t GetOutputWidth(const v1::Spaces& spaces) {
  const v1::Field& action = spaces.action();
  return GetElementCount(action) * (action.kind() == v1::Field::BOX ? 1 : GetClassCount(action));
}

std::string GetColumnName(const v1::Field& field) {
  return field.key().empty() ? "observation" : absl::StrCat("observation.", field.key());
}

std::string GetInputName(const v1::Field& field) {
  return field.key().empty() ? "observation" : field.key();
}

std::string FormatShape(std::span<const int64_t> shape) {
  return absl::StrCat("(", absl::StrJoin(shape, ", "), shape.size() == 1 ? ",)" : ")");
}

absl::Status CheckRows(std::string_view name, const v1::Field& field, std::string_view rows,
                       std::string_view mask) {
  const bool is_discrete = field.kind() != v1::Field::BOX;
  if (!is_discrete && !IsFloating(field.dtype())) return absl::OkStatus();
  const int64_t width = GetElementCount(field);
  return VisitElements(field.dtype(), rows, [&](auto values) {
    if (AreAllValid(field, values)) return absl::OkStatus();
    const int64_t count = std::ssize(values) / width;
    for (int64_t row = 0; row < count; ++row) {
      if (!mask.empty() && mask[row] == 0) continue;
      for (int64_t i = 0; i < width; ++i) {
        const auto value = static_cast<double>(values[row * width + i]);
        if (is_discrete ? value >= GetLowerBound(field, i) && value <= GetUpperBound(field, i)
                        : std::abs(value) < kMaxMagnitude) {
          continue;
        }
        const std::string expected =
            is_discrete ? absl::StrFormat("a class from %g to %g", GetLowerBound(field, i),
                                          GetUpperBound(field, i))
                        : absl::StrFormat("a finite number below %g", kMaxMagnitude);
        return InvalidArgument("%s: expected %s, got %g at %selement %d", name, expected, value,
                               count > 1 ? absl::StrFormat("row %d, ", row) : "", i);
      }
    }
    return absl::OkStatus();
  });
}

absl::Status CheckValue(std::string_view name, const v1::Field& field, const Value& value) {
  const int64_t elements = std::ssize(value.bytes()) / GetDtypeSize(value.dtype());
  if (value.dtype() != field.dtype() || elements != GetElementCount(field)) {
    return InvalidArgument("%s: expected %d %s elements, got %d %s elements", name,
                           GetElementCount(field), field.dtype(), elements, value.dtype());
  }
  return CheckRows(name, field, value.bytes());
}

absl::Status CheckObservation(const v1::Spaces& spaces, const Observation& observation) {
  if (std::ssize(observation) != spaces.observation_size()) {
    return InvalidArgument("observation: expected %d fields, got %d", spaces.observation_size(),
                           observation.size());
  }
  for (int i = 0; i < spaces.observation_size(); ++i) {
    const v1::Field& field = spaces.observation(i);
    ABSL_RETURN_IF_ERROR(CheckValue(GetColumnName(field), field, observation[i]));
  }
  return absl::OkStatus();
}

}  // namespace daggerfleet
