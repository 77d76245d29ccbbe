#include "daggerfleet/client/cpp/csv/infer_spaces.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/errors.h"

namespace daggerfleet::csv {
namespace {

v1::Field InferBox(const ColumnMapping& mapping, const ColumnSummary& column) {
  return Box(mapping.shape.empty() ? std::vector<int64_t>{1} : mapping.shape, -INFINITY, INFINITY,
             column.fits_float32 ? "float32" : "float64");
}

// Labels and executed actions share one space.
ColumnSummary SummarizeAllActions(const TableSummary& summary) {
  ColumnSummary all = summary.columns.at("label");
  if (const auto entry = summary.columns.find("action"); entry != summary.columns.end()) {
    const ColumnSummary& executed = entry->second;
    all.min = std::min(all.min, executed.min);
    all.max = std::max(all.max, executed.max);
    all.is_integer = all.is_integer && executed.is_integer;
    all.has_decimal_mark = all.has_decimal_mark || executed.has_decimal_mark;
    all.fits_float32 = all.fits_float32 && executed.fits_float32;
  }
  return all;
}

double CountClasses(const ColumnSummary& actions) {
  return std::max(actions.max - std::min(actions.min, 0.0) + 1, 2.0);
}

absl::StatusOr<v1::Field> InferActionField(const TableSummary& summary, LabelType label_type) {
  const ColumnMapping& mapping = summary.header.columns.at("label");
  const ColumnSummary actions = SummarizeAllActions(summary);
  const bool are_classes = label_type == LabelType::kInferred
                               ? CouldLabelsBeClasses(summary) && !actions.has_decimal_mark
                               : label_type == LabelType::kClasses;
  if (!are_classes) return InferBox(mapping, actions);
  const double first_class = std::min(actions.min, 0.0);
  const double class_count = CountClasses(actions);
  if (!actions.is_integer || class_count > INT32_MAX) {
    return InvalidArgument("the label type is `classes`, but the labels are not 32-bit integers");
  }
  v1::Field field = Discrete(static_cast<int64_t>(class_count), static_cast<int64_t>(first_class));
  if (mapping.cell_indices.size() > 1) {
    field.set_kind(v1::Field::MULTI_DISCRETE);
    field.mutable_shape()->Assign(mapping.shape.begin(), mapping.shape.end());
  }
  return field;
}

}  // namespace

bool CouldLabelsBeClasses(const TableSummary& summary) {
  const ColumnSummary actions = SummarizeAllActions(summary);
  return summary.header.columns.at("label").cell_indices.size() == 1 && actions.is_integer &&
         !actions.IsEmpty() && CountClasses(actions) <= kMaxInferredClassCount;
}

absl::StatusOr<v1::Spaces> InferSpaces(const TableSummary& summary, LabelType label_type) {
  v1::Spaces spaces;
  for (const auto& [name, mapping] : summary.header.columns) {
    if (!IsObservationColumn(name)) continue;
    v1::Field& field = *spaces.add_observation();
    field = InferBox(mapping, summary.columns.at(name));
    if (name.contains('.')) field.set_key(name.substr(name.find('.') + 1));
  }
  ABSL_ASSIGN_OR_RETURN(*spaces.mutable_action(), InferActionField(summary, label_type));
  return spaces;
}

v1::Spaces InferDrivingLogSpaces(const TableSummary& summary,
                                 const std::vector<int64_t>& frame_shape) {
  const ColumnMapping& mapping = summary.header.columns.at("label");
  const ColumnSummary& label = summary.columns.at("label");
  const bool is_in_unit_range = label.min >= -1 && label.max <= 1;
  return MakeSpaces(Box(frame_shape, 0, 255, "uint8"),
                    is_in_unit_range ? Box(mapping.shape, -1, 1) : InferBox(mapping, label));
}

}  // namespace daggerfleet::csv
