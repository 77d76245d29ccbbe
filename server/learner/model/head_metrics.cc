#include "daggerfleet/server/learner/model/head_metrics.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/server/learner/model/heads/head_factory.h"

namespace daggerfleet {
namespace {

constexpr int64_t kMaxElementCount = 64;

}  // namespace

HeadMetrics::HeadMetrics(const store::RunDefinition& run) : run_(run) {
  const auto head = CreateHead(run.config().model(), run.spaces().action()).value();
  for (int64_t i = 0; i < std::min(head->target_count(), kMaxElementCount); ++i)
    elements_.push_back({.spec = head->GetMetricSpec(i)});
}

void HeadMetrics::AddRows(std::string_view actions, std::string_view labels,
                          std::string_view masked) {
  const v1::Field& field = run_.spaces().action();
  const std::vector<double> action_values = AsDoubles(Value::FromBytes(field.dtype(), actions));
  const std::vector<double> label_values = AsDoubles(Value::FromBytes(field.dtype(), labels));
  const int64_t row_width = GetElementCount(field);
  for (int64_t i = 0; i < std::ssize(action_values); ++i) {
    const int64_t element = i % row_width;
    if (element >= kMaxElementCount || (!masked.empty() && masked[i] != 0)) continue;
    const double label = label_values[i];
    elements_[element].AddError(action_values[i], label);
    // A label beyond a bound is in the class of that bound.
    elements_[element].AddClasses(action_values[i], std::clamp(label, GetLowerBound(field, element),
                                                               GetUpperBound(field, element)));
  }
}

absl::Status HeadMetrics::AddBatch(const Policy& policy, v1::Batch batch) {
  ABSL_RETURN_IF_ERROR(ValidateBatch(MakeSchema(run_.spaces()), batch));
  const FlagColumn labelled(batch, "labelled");
  DropRows(batch, [&](int64_t row) { return labelled[row] == 0; });
  std::vector<std::string> columns;
  for (const v1::Field& field : run_.spaces().observation())
    columns.emplace_back(GetColumnBytes(batch, GetColumnName(field)));
  ABSL_ASSIGN_OR_RETURN(const BatchDecisions decisions, policy.Run(columns, batch.rows()));
  AddRows(decisions.actions, GetColumnBytes(batch, "label"), GetColumnBytes(batch, "masked"));
  return absl::OkStatus();
}

google::protobuf::RepeatedPtrField<v1::Head> HeadMetrics::Summarize() const {
  google::protobuf::RepeatedPtrField<v1::Head> summaries;
  for (const ElementMetrics& element : elements_) summaries.Add(element.Summarize());
  return summaries;
}

void HeadMetrics::Moments::Add(double value, double count) {
  const double deviation = value - mean;
  mean += deviation / count;
  squared_deviations += deviation * (value - mean);
}

void HeadMetrics::ElementMetrics::AddError(double action, double label) {
  ++row_count;
  labels.Add(label, row_count);
  errors.Add(action - label, row_count);
}

void HeadMetrics::ElementMetrics::AddClasses(double action, double label) {
  if (!spec.classify) return;
  const int64_t predicted_class = spec.classify(action);
  const int64_t labelled_class = spec.classify(label);
  ++classes[predicted_class].predicted;
  ++classes[labelled_class].labelled;
  if (predicted_class == labelled_class) ++classes[predicted_class].correct;
}

v1::Head HeadMetrics::ElementMetrics::Summarize() const {
  v1::Head summary;
  summary.set_name(spec.name);
  summary.set_rows(static_cast<int64_t>(row_count));
  if (row_count == 0) return summary;
  if (spec.is_continuous) {
    summary.set_rmse(std::sqrt(errors.squared_deviations / row_count + errors.mean * errors.mean));
    if (labels.squared_deviations > 0)
      summary.set_explained_variance(1 - errors.squared_deviations / labels.squared_deviations);
  }
  if (!spec.classify) return summary;
  double correct_count = 0;
  double f1_sum = 0;
  for (const auto& [index, counts] : classes) {
    correct_count += counts.correct;
    if (!spec.is_binary || index == 1)
      f1_sum += 2 * counts.correct / (counts.predicted + counts.labelled);
  }
  summary.set_accuracy(correct_count / row_count);
  summary.set_f1(spec.is_binary ? f1_sum : f1_sum / static_cast<double>(classes.size()));
  return summary;
}

}  // namespace daggerfleet
