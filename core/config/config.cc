#include "daggerfleet/core/config/config.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <sstream>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "daggerfleet/core/util/errors.h"
#include "daggerfleet/core/util/files.h"
#include "daggerfleet/core/util/limits.h"
#include "yaml-cpp/emitfromevents.h"
#include "yaml-cpp/yaml.h"

namespace daggerfleet {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int kMaxDocuments = 8;

int ComputeEditDistance(std::string_view a, std::string_view b) {
  std::vector<int> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char character : a.substr(0, kMaxNameBytes)) {
    int diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const int best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (character != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

// Returns the most similar key of `section` or its subsections, if it differs from `key` in at most
// a third of the characters.
std::optional<std::string> FindSimilarKey(const Descriptor& section, std::string_view key) {
  // Ranked by twice the edit distance, plus 1 for a key of a subsection.
  std::vector<std::pair<int, std::string>> keys;
  for (int i = 0; i < section.field_count(); ++i) {
    const FieldDescriptor& field = *section.field(i);
    keys.emplace_back(2 * ComputeEditDistance(key, field.name()), field.name());
    const Descriptor* subsection = field.is_repeated() ? nullptr : field.message_type();
    for (int j = 0; subsection != nullptr && j < subsection->field_count(); ++j) {
      const std::string_view name = subsection->field(j)->name();
      const std::string path = absl::StrCat(field.name(), ".", name);
      keys.emplace_back(
          2 * std::min(ComputeEditDistance(key, name), ComputeEditDistance(key, path)) + 1, path);
    }
  }
  const auto [rank, similar] = std::ranges::min(keys);
  const auto max_distance = std::max<int64_t>(1, std::ssize(key) / 3);
  if (rank / 2 > max_distance) return std::nullopt;
  return similar;
}

std::string NormalizeKey(std::string_view key) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"-", "_"}});
}

std::string DescribeNode(const YAML::Node& node) {
  if (node.IsScalar()) return absl::StrCat("'", node.Scalar(), "'");
  if (node.IsNull()) return "null";
  return node.IsSequence() ? "a list" : "a mapping";
}

// Traverses YAML together with the message's descriptor, which bounds the recursion depth.
class ConfigReader {
 public:
  explicit ConfigReader(bool include_line_numbers) : include_line_numbers_(include_line_numbers) {}

  absl::Status ReadSection(const YAML::Node& node, const std::string& path, Message& message) {
    const Descriptor& section = *message.GetDescriptor();
    // `task: road` is short for `task: {name: road}`, and a layer of `64` for `{units: 64}`.
    if (node.IsScalar() && !path.empty()) return ReadField(node, path, *section.field(0), message);
    if (!node.IsMap())
      return MakeTypeError(node, path.empty() ? "config" : path, "a mapping of keys to values");
    const std::string prefix = path.empty() ? "" : path + ".";
    std::set<std::string> parsed_keys;
    for (const auto& entry : node) {
      const std::string key = NormalizeKey(entry.first.Scalar());
      const FieldDescriptor* field = section.FindFieldByName(key);
      if (field == nullptr) {
        const std::optional<std::string> similar = FindSimilarKey(section, key);
        return InvalidArgument(
            "%sunknown config key '%s%s'%s", FormatLinePrefix(entry.first), prefix,
            entry.first.Scalar(),
            similar ? absl::StrCat("; did you mean '", prefix, *similar, "'?") : "");
      }
      if (!parsed_keys.insert(key).second) {
        return InvalidArgument("%sduplicate config key '%s%s'", FormatLinePrefix(entry.first),
                               prefix, key);
      }
      // A new value of `safe` replaces an earlier `safe: hold`.
      if (const FieldDescriptor* flag = section.FindFieldByName(key + "_hold");
          flag != nullptr && !parsed_keys.contains(key + "_hold")) {
        message.GetReflection()->ClearField(&message, flag);
      }
      ABSL_RETURN_IF_ERROR(ReadField(entry.second, prefix + key, *field, message));
    }
    return absl::OkStatus();
  }

 private:
  std::string FormatLinePrefix(const YAML::Node& node) const {
    return include_line_numbers_ ? absl::StrFormat("line %d: ", node.Mark().line + 1) : "";
  }

  absl::Status MakeTypeError(const YAML::Node& node, std::string_view path,
                             std::string_view expected) {
    return InvalidArgument("%s%s: expected %s, got %s", FormatLinePrefix(node), path, expected,
                           DescribeNode(node));
  }

  absl::Status ReadField(const YAML::Node& node, const std::string& path,
                         const FieldDescriptor& field, Message& message) {
    const auto& reflection = *message.GetReflection();
    if (node.IsNull() || field.is_repeated()) reflection.ClearField(&message, &field);
    if (node.IsNull()) return absl::OkStatus();
    if (field.is_repeated()) {
      // `safe: hold` is short for `safe_hold: true`.
      const FieldDescriptor* flag = message.GetDescriptor()->FindFieldByName(
          absl::StrCat(field.name(), "_", absl::AsciiStrToLower(node.Scalar())));
      if (flag != nullptr && flag->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
        reflection.SetBool(&message, flag, true);
        return absl::OkStatus();
      }
      // `tags: slip` is short for `tags: [slip]`. With a comma, it is probably a mistyped list.
      if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING && node.IsScalar() &&
          !node.Scalar().contains(',')) {
        reflection.AddString(&message, &field, node.Scalar());
        return absl::OkStatus();
      }
      if (!node.IsSequence()) return MakeTypeError(node, path, "a list");
      for (size_t i = 0; i < node.size(); ++i) {
        const std::string element_path = absl::StrFormat("%s[%d]", path, i);
        if (field.message_type() != nullptr) {
          ABSL_RETURN_IF_ERROR(
              ReadSection(node[i], element_path, *reflection.AddMessage(&message, &field)));
        } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
          if (!node[i].IsScalar()) return MakeTypeError(node[i], element_path, "a string");
          reflection.AddString(&message, &field, node[i].Scalar());
        } else {
          ABSL_RETURN_IF_ERROR(ReadNumber(node[i], element_path, field, message));
        }
      }
      return absl::OkStatus();
    }
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return ReadSection(node, path, *reflection.MutableMessage(&message, &field));
      case FieldDescriptor::CPPTYPE_ENUM:
        return ReadEnum(node, path, field, message);
      case FieldDescriptor::CPPTYPE_STRING:
        if (!node.IsScalar()) return MakeTypeError(node, path, "a string");
        reflection.SetString(&message, &field, node.Scalar());
        return absl::OkStatus();
      case FieldDescriptor::CPPTYPE_BOOL: {
        bool flag = false;
        if (!YAML::convert<bool>::decode(node, flag))
          return MakeTypeError(node, path, "true or false");
        reflection.SetBool(&message, &field, flag);
        return absl::OkStatus();
      }
      default:
        return ReadNumber(node, path, field, message);
    }
  }

  absl::Status ReadEnum(const YAML::Node& node, std::string_view path, const FieldDescriptor& field,
                        Message& message) {
    const auto& type = *field.enum_type();
    if (const auto* choice = type.FindValueByName(absl::AsciiStrToUpper(node.Scalar()))) {
      message.GetReflection()->SetEnum(&message, &field, choice);
      return absl::OkStatus();
    }
    std::vector<std::string> choices(type.value_count());
    for (int i = 0; i < type.value_count(); ++i) {
      choices[i] = absl::AsciiStrToLower(type.value(i)->name());
    }
    return MakeTypeError(node, path, "one of " + absl::StrJoin(choices, ", "));
  }

  absl::Status ReadNumber(const YAML::Node& node, std::string_view path,
                          const FieldDescriptor& field, Message& message) {
    const auto& reflection = *message.GetReflection();
    const std::string text = absl::StrReplaceAll(node.Scalar(), {{"_", ""}});
    double real = 0;
    const bool is_number = absl::SimpleAtod(text, &real) && std::isfinite(real);
    if (field.cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      if (!is_number) return MakeTypeError(node, path, "a number");
      field.is_repeated() ? reflection.AddDouble(&message, &field, real)
                          : reflection.SetDouble(&message, &field, real);
      return absl::OkStatus();
    }
    int64_t integer = 0;
    if (!absl::SimpleAtoi(text, &integer)) {
      // 1e4 is an integer. 20.000 is twenty or twenty thousand, depending on the locale.
      const bool ambiguous = text.ends_with(".000");
      if (!is_number || ambiguous || real != std::round(real) || std::abs(real) > 0x1p53) {
        return MakeTypeError(node, path, "an integer, such as 20000 or 20_000");
      }
      integer = static_cast<int64_t>(real);
    }
    if (field.cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
      field.is_repeated() ? reflection.AddInt64(&message, &field, integer)
                          : reflection.SetInt64(&message, &field, integer);
    } else if (!std::in_range<int32_t>(integer)) {
      return MakeTypeError(node, path, "a 32-bit integer");
    } else if (field.is_repeated()) {
      reflection.AddInt32(&message, &field, static_cast<int32_t>(integer));
    } else {
      reflection.SetInt32(&message, &field, static_cast<int32_t>(integer));
    }
    return absl::OkStatus();
  }

  bool include_line_numbers_;
};

// Normalizes line endings and replaces no-break spaces, which yaml-cpp does not treat as
// whitespace. Line numbers are preserved.
std::string NormalizeYamlText(std::string_view file) {
  if (file.contains('\0')) return std::string(file);  // The parser reads UTF-16 itself.
  std::vector<std::string> lines =
      absl::StrSplit(absl::StrReplaceAll(file, {{"\r\n", "\n"}, {"\r", "\n"}}), '\n');
  for (std::string& line : lines) {
    // A quoted no-break space is part of a value.
    const size_t quote = std::min(line.find_first_of("\"'"), line.size());
    const size_t end = quote < line.size() ? line.find_last_of("\"'") : quote;
    const auto replace_no_break_spaces = [](std::string_view text) {
      return absl::StrReplaceAll(text, {{"\u00a0", " "}});
    };
    line = replace_no_break_spaces(line.substr(0, quote)) + line.substr(quote, end - quote) +
           replace_no_break_spaces(line.substr(end));
  }
  return absl::StrJoin(lines, "\n");
}

absl::StatusOr<YAML::Node> ParseYaml(std::string_view yaml) {
  if (std::ssize(yaml) > kMaxConfigBytes) {
    return InvalidArgument("config: expected at most %d bytes, got %d", kMaxConfigBytes,
                           yaml.size());
  }
  try {
    // yaml-cpp parses a stray comma as an infinite sequence of empty documents, so LoadAll() would
    // not return.
    std::istringstream text{std::string(yaml)};
    YAML::Parser parser(text);
    YAML::Emitter unused;
    YAML::EmitFromEvents sink(unused);
    for (int count = 0; parser.HandleNextDocument(sink); ++count) {
      if (count == kMaxDocuments) return InvalidArgument("not valid YAML: is there a stray comma?");
    }
    std::vector<YAML::Node> documents = YAML::LoadAll(text.str());
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() > 1) {
      return InvalidArgument("line %d: expected one YAML document", documents[1].Mark().line + 1);
    }
    return documents.empty() ? YAML::Node() : documents.front();
  } catch (const YAML::Exception& error) {
    return InvalidArgument("line %d: not valid YAML: %s", error.mark.line + 1, error.msg);
  }
}

// Returns the mapping {a: {b: value}} for the setting "a.b=value".
absl::StatusOr<YAML::Node> ParseSetting(std::string_view setting) {
  const size_t equals = setting.find('=');
  if (equals == std::string_view::npos)
    return InvalidArgument("expected key=value, got '%s'", setting);
  ABSL_ASSIGN_OR_RETURN(YAML::Node node, ParseYaml(setting.substr(equals + 1)));
  const std::vector<std::string> keys = absl::StrSplit(setting.substr(0, equals), '.');
  for (const std::string& key : keys | std::views::reverse) {
    YAML::Node section;
    section[std::string(absl::StripAsciiWhitespace(key))] = node;
    node.reset(section);
  }
  return node;
}

// Adds the keys of `source`, which must be valid for `section`, to the mapping `target`.
void MergeMappings(const YAML::Node& source, const Descriptor& section, YAML::Node target) {
  if (source.IsScalar()) {
    YAML::Node expanded;
    expanded[std::string(section.field(0)->name())] = source;
    MergeMappings(expanded, section, target);
    return;
  }
  for (const auto& entry : source) {
    const std::string key = NormalizeKey(entry.first.Scalar());
    const FieldDescriptor& field = *section.FindFieldByName(key);
    if (field.is_repeated() || field.message_type() == nullptr || entry.second.IsNull()) {
      target[key] = entry.second;
      continue;
    }
    if (!target[key].IsMap()) {
      // After `model=null`, `model.members=3` must still remove the other keys of the section.
      const bool was_removed = target[key].IsDefined();
      target[key] = YAML::Node(YAML::NodeType::Map);
      for (int i = 0; was_removed && i < field.message_type()->field_count(); ++i) {
        target[key][std::string(field.message_type()->field(i)->name())] = YAML::Null;
      }
    }
    MergeMappings(entry.second, *field.message_type(), target[key]);
  }
}

}  // namespace

absl::Status MergeYaml(std::string_view yaml, v1::Config& config, bool include_line_numbers) {
  ABSL_ASSIGN_OR_RETURN(const YAML::Node root, ParseYaml(yaml));
  return root.IsNull() ? absl::OkStatus()
                       : ConfigReader(include_line_numbers).ReadSection(root, "", config);
}

absl::Status MergeSetting(std::string_view setting, v1::Config& config) {
  ABSL_ASSIGN_OR_RETURN(const YAML::Node node, ParseSetting(setting));
  return ConfigReader(/*include_line_numbers=*/false).ReadSection(node, "", config);
}

absl::StatusOr<std::string> ConvertSettingsToYaml(std::span<const std::string> settings) {
  const YAML::Node root(YAML::NodeType::Map);
  for (const std::string& setting : settings) {
    v1::Config unused;
    ABSL_RETURN_IF_ERROR(MergeSetting(setting, unused));
    ABSL_ASSIGN_OR_RETURN(const YAML::Node node, ParseSetting(setting));
    MergeMappings(node, *v1::Config::descriptor(), root);
  }
  return YAML::Dump(root);
}

absl::StatusOr<v1::Config> LoadConfig(const std::filesystem::path& path,
                                      std::span<const std::string> settings) {
  ABSL_ASSIGN_OR_RETURN(const std::string yaml, ReadFile(path, kMaxConfigBytes));
  v1::Config config;
  ABSL_RETURN_IF_ERROR(PrefixError(path.string(), MergeYaml(NormalizeYamlText(yaml), config)));
  for (const std::string& setting : settings) {
    ABSL_RETURN_IF_ERROR(PrefixError("--set", MergeSetting(setting, config)));
  }
  if (config.name().empty()) config.set_name(path.stem().string());
  return config;
}

}  // namespace daggerfleet
