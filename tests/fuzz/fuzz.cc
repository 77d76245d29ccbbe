// Fuzzes the parsers of untrusted input. The first byte of an input selects the parser.
//
// With the `fuzz` preset, this is a libFuzzer target. Otherwise, `fuzz COUNT [DIR]` parses COUNT
// deterministic mutations of one valid input for each parser, and prints how many each accepted. It
// also writes the valid inputs to DIR, as a seed corpus for libFuzzer.

#include <array>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "daggerfleet/client/cpp/csv/table.h"
#include "daggerfleet/core/config/config.h"
#include "daggerfleet/core/data/batch.h"
#include "daggerfleet/core/data/space.h"
#include "daggerfleet/core/util/random.h"
#include "daggerfleet/worker/tasks/ocr/letters.h"

namespace daggerfleet {
namespace {

v1::Spaces MakeMixedSpaces() {
  v1::Spaces spaces = MakeSpaces(Box({2}, -1, 1, "float64"), MultiDiscrete({3, 2}));
  spaces.mutable_observation(0)->set_key("a");
  (*spaces.add_observation() = SparseBinary(9, 2)).set_key("b");
  return spaces;
}

// Each Fuzz function returns whether `bytes` was accepted, and CHECKs the invariants that an
// accepted input must satisfy.

bool FuzzBatch(std::string_view bytes) {
  static const std::vector<ColumnSpec> schema = MakeSchema(MakeMixedSpaces());
  v1::Batch batch;
  if (!batch.ParseFromString(bytes) || !ValidateBatch(schema, batch).ok()) return false;
  CHECK_LE(CountLabels(batch), batch.rows());
  const FlagColumn labelled(batch, "labelled");
  v1::Batch labelled_rows = batch;
  DropRows(labelled_rows, [&](int64_t row) { return labelled[row] == 0; });
  CHECK_EQ(labelled_rows.rows(), CountLabels(batch));
  QualifyEpisodes(batch, 3);
  return true;
}

bool FuzzSpaces(std::string_view bytes) {
  v1::Spaces spaces;
  if (!spaces.ParseFromString(bytes) || !ValidateSpaces(spaces).ok()) return false;
  CHECK_OK(CheckSameSpaces(spaces, spaces, "the input"));
  CHECK_GT(GetInputWidth(spaces), 0);
  CHECK_EQ(std::ssize(MakeNeutralValue(spaces.action()).bytes()), GetRowSize(spaces.action()));
  return true;
}

bool FuzzConfig(std::string_view bytes) {
  v1::Config config;
  return MergeYaml(bytes, config).ok();
}

bool FuzzOcrWords(std::string_view bytes) { return ParseWords(bytes).ok(); }

bool FuzzCsv(std::string_view bytes) { return csv::ScanTable(bytes, {}).ok(); }

bool FuzzInput(std::string_view input) {
  constexpr std::array kTargets = {FuzzBatch, FuzzSpaces, FuzzConfig, FuzzOcrWords, FuzzCsv};
  return !input.empty() &&
         kTargets.at(static_cast<uint8_t>(input[0]) % kTargets.size())(input.substr(1));
}

}  // namespace
}  // namespace daggerfleet

#ifdef DAGGERFLEET_LIBFUZZER

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  daggerfleet::FuzzInput({data, size});
  return 0;
}

#else

namespace daggerfleet {
namespace {

// Returns one valid input for each target of FuzzInput(), in the same order.
std::vector<std::string> MakeSeedInputs() {
  BatchBuilder builder(MakeMixedSpaces());
  const Observation observation = {Value{0.5, 1.0}, SparseValue(SparseBinary(9, 2), std::array{4})};
  const Value action{int64_t{2}, int64_t{1}};
  CHECK_OK(builder.Add({.observation = &observation, .action = &action, .label = &action}));
  CHECK_OK(builder.Add({.observation = &observation, .action = &action}));
  std::string ocr_line = "1\ta\t-1\t1\t1\t0";
  for (int i = 0; i < Letter::kPixelCount; ++i) ocr_line += "\t1";
  std::vector<std::string> inputs = {
      builder.Take().SerializeAsString(), MakeMixedSpaces().SerializeAsString(),
      "task: road\nlabels: &n 1_000\nsteps: *n\nmodel: {layers: [8, {conv: 4, pad: true}]}\n",
      ocr_line, "episode,obs[0],obs[1],\"action\"\r\na,0.5,-1,2\r\n\"b\",1e3,,true\r\n"};
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].insert(0, 1, static_cast<char>(i));
  return inputs;
}

// Applies one random mutation. Preserves the first byte, and leaves at least one byte after it.
void MutateInput(std::string& input, Random& random) {
  enum Mutation : uint8_t { kDuplicateBytes, kEraseBytes, kFlipBit, kReplaceByte, kMutationCount };
  const auto pick_offset = [&] { return 1 + random.UniformInt(std::ssize(input) - 1); };
  const int64_t offset = pick_offset();
  const int64_t length = 1 + random.UniformInt(8);
  const int64_t mutation = random.UniformInt(kMutationCount);
  if (mutation == kDuplicateBytes) {
    input.insert(offset, input.substr(pick_offset(), length));
  } else if (mutation == kEraseBytes && offset > 1) {
    input.erase(offset, length);
  } else if (mutation == kFlipBit) {
    input[offset] = static_cast<char>(input[offset] ^ (1 << (length - 1)));
  } else {
    input[offset] = static_cast<char>(random.UniformInt(256));
  }
}

int CountAcceptedMutations(const std::string& seed_input, int trial_count) {
  int accepted_count = 0;
  for (int trial = 0; trial < trial_count; ++trial) {
    Random random(trial);
    std::string input = seed_input;
    const int64_t mutation_count = 1 + random.UniformInt(4);
    for (int64_t i = 0; i < mutation_count; ++i) MutateInput(input, random);
    if (FuzzInput(input)) ++accepted_count;
  }
  return accepted_count;
}

}  // namespace
}  // namespace daggerfleet

int main(int argc, char** argv) {
  QCHECK_GE(argc, 2) << "usage: fuzz COUNT [DIR]";
  for (const std::string& seed_input : daggerfleet::MakeSeedInputs()) {
    CHECK(daggerfleet::FuzzInput(seed_input));
    if (argc > 2) std::ofstream(absl::StrCat(argv[2], "/", int{seed_input[0]})) << seed_input;
    std::cout << daggerfleet::CountAcceptedMutations(seed_input, std::stoi(argv[1])) << '\n';
  }
}

#endif
