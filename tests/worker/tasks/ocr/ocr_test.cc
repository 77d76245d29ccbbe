#include "daggerfleet/worker/tasks/ocr/ocr.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/worker/tasks/ocr/letters.h"
#include "worker/tasks/task_test_util.h"

namespace daggerfleet {
namespace {

// Appends an image in which only pixel 5 is set.
std::string MakeLine(std::string leading_fields) {
  for (int i = 0; i < Letter::kPixelCount; ++i) leading_fields += i == 5 ? "\t1" : "\t0";
  return leading_fields + "\t\n";
}

// The word "ok" in fold 3, and the word "a" in fold 0.
std::string MakeTwoWords() {
  return MakeLine("1\to\t2\t1\t1\t3") + MakeLine("2\tk\t-1\t1\t2\t3") +
         MakeLine("3\ta\t-1\t2\t1\t0");
}

TEST(ParseWordsTest, AcceptsOtherSeparatorsLineEndingsAndHeaders) {
  const std::string original = MakeTwoWords();
  for (const std::string& text :
       {original, absl::StrReplaceAll(original, {{"\t", ";"}, {"\n", "\r\n\r\n"}}),
        "\xef\xbb\xbfLetters\nid,letter\n" + absl::AsciiStrToUpper(original)}) {
    const std::vector<Word> words = ParseWords(text).value();
    ASSERT_EQ(words.size(), 2);
    EXPECT_EQ(words[0].fold, 3);
    EXPECT_EQ(words[0].letters.at(1).class_index, 'k' - 'a');
    EXPECT_EQ(words[1].letters.at(0).pixels[5], 1);
  }
}

TEST(ParseWordsTest, ErrorsNameTheLine) {
  EXPECT_THAT(GetErrorMessage(ParseWords(MakeTwoWords() + "4\tb\t-1\n")),
              HasSubstr("line 4: expected 134 fields, got 3"));
  EXPECT_THAT(GetErrorMessage(ParseWords(MakeTwoWords() + MakeLine("4\tb\t-1\t2\t3\t0"))),
              HasSubstr("line 4: expected a word's letters in order"));
  EXPECT_THAT(GetErrorMessage(ParseWords("")), HasSubstr("got none"));
}

TEST(OcrTest, WeightsAccuracyByWordLength) {
  const TemporaryDirectory directory;
  v1::Config::Task task;
  task.set_path((directory.path() / "letter.data").string());
  task.set_fold(3);
  ASSERT_TRUE(ReplaceFile(task.path(), MakeTwoWords()).ok());
  const Actor actor = MakeOcrActor(task).value();
  // Seed 0 is a test seed, so it selects "ok" from the held-out fold.
  const v1::EpisodeResult result =
      RunConstantAction(*actor.environment, 0, Value{int64_t{'k' - 'a'}});
  EXPECT_EQ(result.metrics().at("accuracy"), 0.5);
  EXPECT_EQ(result.metric_weights().at("accuracy"), 2);
}

}  // namespace
}  // namespace daggerfleet
