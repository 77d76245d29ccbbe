#include "daggerfleet/server/dataset/minibatch_sampler.h"

#include <set>

#include "server/dataset/stored_run.h"

namespace daggerfleet {
namespace {

EncodingSpec MakeScalarEncoding(TargetSpec target) {
  return {.inputs = {{.width = 1}}, .vector_width = 1, .normalized_width = 1, .targets = {target}};
}

TEST(MinibatchSamplerTest, NormalizesOnlyLabelledRows) {
  const store::RunDefinition run = MakeTestRun();
  const struct {
    TargetSpec target;
    std::vector<float> expected;
  } cases[] = {{{.standardize = true}, {1, -1}}, {{.mean = -100, .scale = 4}, {0, -1}}};
  for (const auto& [target, expected] : cases) {
    const EncodingSpec encoding = MakeScalarEncoding(target);
    MinibatchSampler sampler(run, encoding, {}, nullptr);
    sampler.AddBatch(MakeTestBatch({{5, 0}}));
    sampler.ClearRows();
    sampler.AddBatch(MakeTestBatch({{1, 0}, {1, 3, /*labelled=*/false}, {1, 4}}));
    EXPECT_EQ(sampler.label_count(), 2);
    EXPECT_EQ(sampler.label_sample().row_count(), 2);
    EXPECT_THAT(sampler.UpdateScaling().input_mean(), ElementsAre(102));
    Minibatch minibatch(encoding.GetMinibatchShape(), 2);
    sampler.ReadFirstRows(minibatch);
    EXPECT_THAT(minibatch.inputs, ElementsAre(-1, 1));
    EXPECT_EQ(minibatch.targets, expected);
  }
}

TEST(MinibatchSamplerTest, SamplesHeldOutEpisodesOnlyAfterTheirRelease) {
  const store::RunDefinition run = MakeTestRun();
  const EncodingSpec encoding = MakeScalarEncoding({});
  MinibatchSampler sampler(run, encoding, {}, nullptr);
  for (int episode = 0; episode <= 40; ++episode) sampler.AddBatch(MakeTestBatch({{episode, 0}}));
  sampler.UpdateScaling();
  const auto sample_targets = [&] {
    Minibatch minibatch(encoding.GetMinibatchShape(), 2048);
    sampler.SampleMinibatch(0, Random(0), sampler.label_count(), minibatch);
    return std::set(std::from_range, minibatch.targets);
  };
  EXPECT_THAT(AsElements<float>(sampler.validation_sample().labels()), ElementsAre(-4000));
  EXPECT_EQ(sample_targets().size(), 40);
  EXPECT_FALSE(sample_targets().contains(-4000));
  sampler.ReleaseHeldOutRows();
  EXPECT_EQ(sampler.validation_sample().row_count(), 0);
  EXPECT_TRUE(sample_targets().contains(-4000));
}

TEST(MinibatchSamplerTest, SamplesByWeightEvenAmongNewLabels) {
  const store::RunDefinition run = MakeTestRun();
  const EncodingSpec encoding = MakeScalarEncoding({});
  MinibatchSampler sampler(run, encoding, {}, nullptr);
  sampler.AddBatch(MakeTestBatch({{0, 1}, {0, 2}, {0, 3}}));
  sampler.SetWeights(LabelWeights(std::vector<WeightedLabel>{{1}, {3}, {0.001}}, 0));
  sampler.UpdateScaling();
  Minibatch minibatch(encoding.GetMinibatchShape(), 4000);
  sampler.SampleMinibatch(0, Random(0), /*first_new_label=*/2, minibatch);
  EXPECT_NEAR(std::ranges::count(minibatch.targets, -2.F), 3000, 100);
  EXPECT_LT(std::ranges::count(minibatch.targets, -3.F), 10);
}

TEST(MinibatchSamplerTest, BootstrapWeightsHaveTheDocumentedMean) {
  const store::RunDefinition run = MakeTestRun();
  constexpr int kRows = 10'000;
  for (const auto& [bootstrap, expected] : {std::pair(Bootstrap::kNone, 1.0),
                                            {Bootstrap::kOneOrTwo, 1.5},
                                            {Bootstrap::kPoisson, 1.0}}) {
    const MinibatchSampler sampler(run, MakeScalarEncoding({}), {.bootstrap = bootstrap}, nullptr);
    double sum = 0;
    for (int row = 0; row < kRows; ++row) sum += sampler.GetBootstrapWeight(1, row);
    EXPECT_NEAR(sum / kRows, expected, 0.04);
  }
}

}  // namespace
}  // namespace daggerfleet
