#include "daggerfleet/worker/tasks/ocr/ocr.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/synchronization/mutex.h"
#include "daggerfleet/core/policy/seeds.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/worker/tasks/common/supervisor.h"
#include "daggerfleet/worker/tasks/ocr/letters.h"

namespace daggerfleet {
namespace {

constexpr int64_t kClassCount = 26;
constexpr int64_t kNoPreviousLetter = kClassCount;
constexpr char kAccuracyMetric[] = "accuracy";

struct DatasetSplit {
  std::vector<Word> training;
  std::vector<Word> test;
};

absl::StatusOr<DatasetSplit> ReadDatasetSplit(const std::string& path, int test_fold) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Word> words, ReadWords(path));
  // Shuffle with a fixed seed, because all samples of the same word are adjacent in the file.
  Random random(0);
  for (int64_t i = std::ssize(words); i > 1; --i) {
    std::swap(words[i - 1], words[random.UniformInt(i)]);
  }
  DatasetSplit split;
  for (Word& word : words) {
    (word.fold == test_fold ? split.test : split.training).push_back(std::move(word));
  }
  if (split.test.empty() || split.training.empty()) {
    return InvalidArgument("%s: expected words both in fold %d and in other folds, got %d and %d",
                           path, test_fold, split.test.size(), split.training.size());
  }
  return split;
}

// Caches ReadDatasetSplit(), so that a worker's environments share one copy. Thread-safe.
absl::StatusOr<std::shared_ptr<const DatasetSplit>> GetSharedDatasetSplit(const std::string& path,
                                                                          int test_fold) {
  static absl::Mutex mutex(absl::kConstInit);
  static auto& cache =
      *new std::map<std::pair<std::string, int>, std::weak_ptr<const DatasetSplit>>;
  const absl::MutexLock lock(mutex);
  std::weak_ptr<const DatasetSplit>& cached_split = cache[{path, test_fold}];
  if (auto shared_split = cached_split.lock()) return shared_split;
  ABSL_ASSIGN_OR_RETURN(DatasetSplit split, ReadDatasetSplit(path, test_fold));
  auto shared_split = std::make_shared<const DatasetSplit>(std::move(split));
  cached_split = shared_split;
  return shared_split;
}

class OcrEnvironment final : public Environment {
 public:
  OcrEnvironment(std::shared_ptr<const DatasetSplit> split, bool observes_previous_letter)
      : split_(std::move(split)), observes_previous_letter_(observes_previous_letter) {}

  v1::Spaces spaces() const override {
    v1::Spaces spaces = MakeSpaces(MultiBinary(Letter::kPixelCount), Discrete(kClassCount));
    spaces.mutable_observation(0)->set_key("pixels");
    (*spaces.add_observation() = Discrete(kClassCount + 1)).set_key("previous");
    return spaces;
  }

  // Consecutive seeds visit every word of the split once before any is repeated.
  Observation Reset(int64_t seed) override {
    const std::vector<Word>& words = IsTestSeed(seed) ? split_->test : split_->training;
    letters_ = words[static_cast<uint64_t>(seed) % words.size()].letters;
    was_correct_.clear();
    return MakeObservation(kNoPreviousLetter);
  }

  Transition Step(const Value& action) override {
    const bool is_correct = action == ComputeExpertAction();
    was_correct_.push_back(is_correct);
    return {MakeObservation(action.As<int64_t>()[0]),
            {.reward = is_correct ? 1.0 : 0.0,
             .terminated = was_correct_.size() == letters_.size(),
             .failed = !is_correct}};
  }

  std::map<std::string, double> Metrics() const override {
    return {{kAccuracyMetric, static_cast<double>(std::ranges::count(was_correct_, true)) /
                                  std::max(1.0, static_cast<double>(was_correct_.size()))}};
  }

  // The paper reports accuracy per character, not per word.
  std::vector<std::string> GetStepAveragedMetrics() const override { return {kAccuracyMetric}; }

  Image Render() const override {
    constexpr int kMaxWordLength = 14;
    constexpr int kLetterPitch = Letter::kColumnCount + 2;
    Image image(kMaxWordLength * kLetterPitch, Letter::kRowCount + 8, {255, 255, 255});
    for (size_t index = 0; index < letters_.size(); ++index) {
      const Color color = GetLetterColor(index);
      for (int pixel = 0; pixel < Letter::kPixelCount; ++pixel) {
        const int x = static_cast<int>(index) * kLetterPitch + 1 + pixel % Letter::kColumnCount;
        const int y = 4 + pixel / Letter::kColumnCount;
        if (letters_[index].pixels.at(pixel) != 0) image.FillRectangle(x, y, x + 1, y + 1, color);
      }
    }
    return image;
  }

  Value ComputeExpertAction() const { return Value{GetCurrentLetter().class_index}; }

 private:
  // Returns the last letter again once the episode has ended.
  const Letter& GetCurrentLetter() const {
    return letters_[std::min(was_correct_.size(), letters_.size() - 1)];
  }

  Color GetLetterColor(size_t index) const {
    constexpr Color kUnread = {200, 200, 200};
    constexpr Color kCurrent = {0, 0, 0};
    constexpr Color kCorrect = {20, 140, 60};
    constexpr Color kIncorrect = {210, 30, 30};
    if (index > was_correct_.size()) return kUnread;
    if (index == was_correct_.size()) return kCurrent;
    return was_correct_[index] ? kCorrect : kIncorrect;
  }

  Observation MakeObservation(int64_t previous_prediction) const {
    return {Value(GetCurrentLetter().pixels),
            Value{observes_previous_letter_ ? previous_prediction : kNoPreviousLetter}};
  }

  std::shared_ptr<const DatasetSplit> split_;
  bool observes_previous_letter_;
  std::span<const Letter> letters_;
  std::vector<bool> was_correct_;  // For each prediction so far.
};

}  // namespace

absl::StatusOr<Actor> MakeOcrActor(const v1::Config::Task& task) {
  if (task.path().empty()) {
    return InvalidArgument(
        "task.path: expected the path of Taskar's letter.data, got none; see examples/ocr.yaml");
  }
  if (task.fold() < 0 || task.fold() > Word::kMaxFold) {
    return InvalidArgument("task.fold: expected 0 to %d, got %d", Word::kMaxFold, task.fold());
  }
  absl::StatusOr<std::shared_ptr<const DatasetSplit>> split =
      GetSharedDatasetSplit(task.path(), task.fold());
  if (!split.ok()) return PrefixError("task.path", split.status());
  auto ocr = std::make_unique<OcrEnvironment>(
      *std::move(split), !task.has_previous_letter() || task.previous_letter());
  auto expert = MakeSimulatedSupervisor(
      MakePrivilegedExpert([&ocr = *ocr] { return ocr.ComputeExpertAction(); }),
      ocr->spaces().action(), task,
      {.should_take_over = MakeDeviationCondition(0.5), .reaction_steps = 0, .agreement_steps = 1});
  return Actor{std::move(ocr), std::move(expert)};
}

ReportHooks GetOcrReportHooks() {
  return {.figure_specs = {
              {.name = kAccuracyMetric, .unit = "fraction of letters", .min = 0, .max = 1}}};
}

}  // namespace daggerfleet
