// The ensemble on labels that arrive slowly, and on corrupt, sparse and unfamiliar values.

#include <array>
#include <cmath>
#include <span>

#include "daggerfleet/server/learner/ensemble.h"
#include "server/learner/test_data.h"

namespace daggerfleet {
namespace {

// Three inputs, then the label.
using Row = std::array<float, 4>;

v1::Spaces MakeUnboundedSpaces() {
  return MakeSpaces(Box({3}, -INFINITY, INFINITY), Box({1}, -INFINITY, INFINITY));
}

store::RunDefinition MakeUnboundedRun(std::string_view yaml = "") {
  return MakeRunDefinition(yaml, MakeUnboundedSpaces());
}

v1::Batch MakeBatch(std::span<const Row> rows) {
  auto next_row = rows.begin();
  const ExampleGenerator generate = [&](Random&) -> Example {
    const Row& row = *next_row++;
    return {{Value{row[0], row[1], row[2]}}, Value{row[3]}};
  };
  return GenerateBatch(MakeUnboundedSpaces(), generate, static_cast<int>(rows.size()));
}

// The label is a nonlinear function of the first two inputs. In the first `ramp_row_count` rows,
// the range of the inputs grows exponentially from 1e-4 to 1, as on a robot that starts from rest.
std::vector<Row> GenerateRows(int row_count, int ramp_row_count, Random& random) {
  std::vector<Row> rows;
  for (int i = 0; i < row_count; ++i) {
    const auto range =
        static_cast<float>(i < ramp_row_count ? std::pow(1e-4, 1 - 1.0 * i / ramp_row_count) : 1);
    const float a = range * SampleUniform(random);
    const float b = range * SampleUniform(random);
    rows.push_back({a, b, range * SampleUniform(random), std::sin(3 * a) + a * b});
  }
  return rows;
}

double ComputeRmse(const Policy& policy, std::span<const Row> rows) {
  double squared_sum = 0;
  for (const Row& row : rows) {
    const Value action = policy.Act({Value{row[0], row[1], row[2]}}).value().action;
    squared_sum += std::pow(action.As<float>()[0] - row[3], 2);
  }
  return std::sqrt(squared_sum / static_cast<double>(rows.size()));
}

// Fits after each of a random number of rows up to `max_batch_rows`, then runs a run's final fit.
Policy FitIncrementally(Ensemble& ensemble, std::span<const Row> rows, int64_t max_batch_rows,
                        Random& random) {
  while (!rows.empty()) {
    const int64_t row_count = std::min(1 + random.UniformInt(max_batch_rows), std::ssize(rows));
    ensemble.AddBatch(MakeBatch(rows.first(row_count)));
    CHECK_OK(ensemble.Fit({}));
    rows = rows.subspan(row_count);
  }
  CHECK_OK(ensemble.Fit({.sample_count = 16 * ensemble.label_count(), .is_final_fit = true}));
  return ensemble.ExportPolicy(1).value();
}

constexpr int64_t kAllRowsAtOnce = int64_t{1} << 30;

TEST(EnsembleRobustnessTest, ArrivalSchedulesAndCorruptValuesKeepTheErrorNearACleanFit) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const store::RunDefinition run = MakeUnboundedRun(absl::StrCat("seed: ", seed));
    std::vector<Row> rows = GenerateRows(1000, static_cast<int>(random.UniformInt(300)), random);
    const std::vector<Row> test_rows = GenerateRows(500, 0, random);
    Ensemble clean(run);
    const double clean_error =
        ComputeRmse(FitIncrementally(clean, rows, kAllRowsAtOnce, random), test_rows);

    if (seed % 3 == 0) std::ranges::sort(rows);
    for (int64_t i = 0, corrupt_count = random.UniformInt(8); i < corrupt_count; ++i) {
      Row& row = rows[i == 0 ? 0 : random.UniformInt(std::ssize(rows))];
      const double magnitude = std::pow(10, random.Uniform(3, 29));
      row[random.UniformInt(4)] = static_cast<float>(std::copysign(magnitude, random.Normal()));
    }
    Ensemble ensemble(run);
    const Policy policy = FitIncrementally(ensemble, rows, 4 << random.UniformInt(7), random);
    const double error_ratio = ComputeRmse(policy, test_rows) / clean_error;
    RecordProperty(absl::StrCat("error_ratio_", seed), absl::StrCat(error_ratio));
    EXPECT_LT(error_ratio, 1.5);
    EXPECT_EQ(GetErrorMessage(ensemble.EvaluatePolicy(policy)), "");
  }
}

TEST(EnsembleRobustnessTest, RidgeOmitsRowsWithOutliersWhateverTheirOrder) {
  Random random(0);
  std::vector<Row> rows = GenerateRows(4000, 0, random);
  for (Row& row : rows) row[3] = row[0] - 2 * row[1];
  const std::vector<Row> test_rows(rows.begin(), rows.begin() + 100);
  // These are 6% of the first block, so they become outliers only after it has been accumulated.
  for (int i = 0; i < 60; ++i) rows[i][0] = 65535;
  rows[2000][3] = 1e20F;
  rows[3999][1] = -1e29F;
  Ensemble ensemble(MakeUnboundedRun("model: ridge"));
  const Policy policy = FitIncrementally(ensemble, rows, 50, random);
  EXPECT_LT(ComputeRmse(policy, test_rows), 0.002);
  EXPECT_TRUE(std::isfinite(policy.Act({Value{1e29F, 0.F, 0.F}}).value().doubt));
}

TEST(EnsembleRobustnessTest, DistinguishesRareLargeInputs) {
  const struct {
    std::string_view name;
    float noise;
    bool has_corrupt_value;
  } cases[] = {
      {"exact zeros", 0, false}, {"sensor noise", 1e-3, false}, {"a corrupt value", 1e-3, true}};
  for (const auto& [name, noise, has_corrupt_value] : cases) {
    SCOPED_TRACE(name);
    Random random(0);
    std::vector<Row> rows;
    for (int i = 0; i < 5000; ++i) {
      const float force = i % 100 == 0 ? 0.2F + 0.002F * static_cast<float>(i) : 0;
      rows.push_back({SampleUniform(random), force + noise * SampleUniform(random), 0, force / 10});
    }
    if (has_corrupt_value) rows[1][1] = 65535;
    Ensemble ensemble(MakeUnboundedRun());
    const Policy policy = FitPolicy(ensemble, MakeBatch(rows));
    for (const float force : {0.F, 6.F, 8.F, 10.F}) {
      const Decision decision = policy.Act({Value{0.F, force, 0.F}}).value();
      EXPECT_NEAR(decision.action.As<float>()[0], force / 10, 0.05);
      EXPECT_LT(decision.doubt, 0.5);
    }
  }
}

TEST(EnsembleRobustnessTest, DoubtRisesOnlyWellOutsideTheTrainingData) {
  const ExampleGenerator generate_class = [](Random& random) -> Example {
    Example example = GenerateLinearExample(random);
    example.label = Value{int64_t{example.label.As<float>()[0] > 0 ? 1 : 0}};
    return example;
  };
  const v1::Spaces class_spaces = MakeSpaces(Box({3}, -9, 9), Discrete(2));
  for (const auto& [yaml, is_discrete] :
       {std::pair("", false), {"model: ridge", false}, {"", true}, {"model: svm", true}}) {
    SCOPED_TRACE(absl::StrCat(yaml, is_discrete ? " discrete" : " box"));
    const v1::Spaces spaces = is_discrete ? class_spaces : MakeSmallSpaces();
    Ensemble ensemble(MakeRunDefinition(yaml, spaces));
    const Policy policy = FitPolicy(
        ensemble, GenerateBatch(spaces, is_discrete ? generate_class : GenerateLinearExample, 503));
    const auto get_doubt = [&](float varying_input, float constant_input) {
      return policy.Act({Value{1e3F - 0.5F, varying_input, constant_input}}).value().doubt;
    };
    EXPECT_LT(get_doubt(1.2F, 7.0001F), 0.1);
    EXPECT_GE(get_doubt(0, 7.1F), 1);
    EXPECT_GE(get_doubt(5, 7), 1);
    EXPECT_TRUE(std::isfinite(get_doubt(1e29F, -1e29F)));
  }
}

TEST(EnsembleRobustnessTest, AVersionTrainedOnOneLabelDoubtsOtherInputs) {
  Ensemble ensemble(MakeUnboundedRun());
  const Policy policy = FitPolicy(ensemble, MakeBatch(std::vector<Row>{{1, 2, 3, 4}}));
  EXPECT_GE(policy.Act({Value{1.F, 2.1F, 3.F}}).value().doubt, 1);
}

TEST(EnsembleRobustnessTest, AClassThatNeverOccurredRaisesDoubt) {
  const v1::Spaces spaces = MakeSpaces(Discrete(3), Box({1}, -1, 1));
  const ExampleGenerator generate = [](Random& random) -> Example {
    const int64_t index = random.UniformInt(2);
    return {{Value{index}}, Value{0.5F * static_cast<float>(index)}};
  };
  Ensemble ensemble(MakeRunDefinition("", spaces));
  const Policy policy = FitPolicy(ensemble, GenerateBatch(spaces, generate, 50));
  EXPECT_LT(policy.Act({Value{int64_t{1}}}).value().doubt, 0.1);
  EXPECT_GE(policy.Act({Value{int64_t{2}}}).value().doubt, 1);
}

TEST(EnsembleRobustnessTest, ARestartFromNewWeightsEqualsAFirstFitEvenAfterAnOldCheckpoint) {
  Random random(0);
  const std::vector<Row> rows = GenerateRows(300, 100, random);
  Ensemble original(MakeUnboundedRun());
  original.AddBatch(MakeBatch(std::span(rows).first(20)));
  ASSERT_EQ(GetErrorMessage(original.Fit({})), "");
  store::Checkpoint checkpoint = original.SaveCheckpoint();
  checkpoint.clear_initial_scaling();
  checkpoint.clear_initial_labels();

  Ensemble resumed(MakeUnboundedRun());
  ASSERT_EQ(GetErrorMessage(resumed.RestoreCheckpoint(checkpoint)), "");
  Ensemble fresh(MakeUnboundedRun());
  for (Ensemble* ensemble : {&resumed, &fresh}) {
    ensemble->AddBatch(MakeBatch(rows));
    ASSERT_EQ(GetErrorMessage(ensemble->Fit({})), "");
  }
  EXPECT_TRUE(resumed.ExportPolicy(1).value().bytes() == fresh.ExportPolicy(1).value().bytes());
}

}  // namespace
}  // namespace daggerfleet
