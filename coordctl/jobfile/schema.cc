#include "coordctl/jobfile/schema.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/text/json.h"
#include "coordctl/jobfile/environment_section.h"

namespace coord::cli {
namespace {

struct Section {
  const char* key;
  const char* definition;
  const char* description;
};

constexpr Section kSections[] = {
    {section::kCommand, "words", "What each rank runs; it starts in this file's directory"},
    {section::kEnv, "env", "The ranks' variables, worked out in order on each node"},
    {section::kSetup, "setup", "Scripts that bash sources once on each node, before env"},
    {section::kInclude, "scalars", "Profiles, by name or by path, that this file builds on"},
    {section::kUnset, "scalars", "Variables to keep from the ranks"},
    {section::kChdir, "scalar", "Where ranks start, relative to this file"},
};

constexpr char kSchema[] = R"({
  "$schema": "http://json-schema.org/draft-07/schema#",
  "title": "A job file for @COMMAND@",
  "description": "Printed by: @COMMAND@ --file-schema",
  "type": "object",
  "additionalProperties": false,
  "properties": {
@PROPERTIES@
  },
  "definitions": {
    "switch": {"type": "boolean"},
    "scalar": {"type": ["string", "number", "boolean"]},
    "scalars": {"type": ["string", "number", "boolean", "array"], "items": <scalar>},
    "pairs": {
      "type": ["string", "array", "object"],
      "items": {"type": "string"},
      "additionalProperties": <scalar>
    },
    "words": {"type": ["string", "array"], "minItems": 1, "items": <scalar>},
    "arch": {"enum": [@ARCHITECTURES@, "amd64", "arm64"]},
    "vendor": {"enum": [@VENDORS@]},
    "when": {
      "description": "Holds on a node where all of these do",
      "type": "object",
      "minProperties": 1,
      "additionalProperties": false,
      "properties": {
        "exists": <words>,
        "arch": {"anyOf": [<arch>, {"type": "array", "minItems": 1, "items": <arch>}]},
        "vendor": {"anyOf": [<vendor>, {"type": "array", "minItems": 1, "items": <vendor>}]}
      }
    },
    "variable": {
      "type": ["string", "number", "boolean", "object"],
      "minProperties": 1,
      "additionalProperties": false,
      "properties": {"prepend": <scalars>, "append": <scalars>, "unset": <switch>}
    },
    "block": {
      "type": "object",
      "propertyNames": {"pattern": "^[A-Za-z0-9_.-]+$"},
      "additionalProperties": <variable>,
      "properties": {
        "when": <when>,
        "choose": {
          "description": "The first of these whose condition holds",
          "type": "array",
          "minItems": 1,
          "items": <block>
        }
      }
    },
    "env": {
      "anyOf": [
        <block>,
        {"type": ["array", "null"], "items": {"anyOf": [<block>, {"type": "string"}]}}
      ]
    },
    "script": {
      "anyOf": [
        <words>,
        {
          "type": "object",
          "required": ["source"],
          "additionalProperties": false,
          "properties": {"source": <words>, "when": <when>}
        }
      ]
    },
    "setup": {"anyOf": [<script>, {"type": ["array", "null"], "items": <script>}]}
  }
}
)";

std::string JsonStrings(const std::vector<std::string>& texts) {
  return absl::StrJoin(
      texts, ", ", [](std::string* json, const std::string& text) { *json += JsonString(text); });
}

std::string Reference(absl::string_view definition) {
  return absl::StrCat(R"({"$ref": "#/definitions/)", definition, "\"}");
}

// `kSchema`, with a reference for each <definition>.
std::string WithReferences() {
  std::string json;
  absl::string_view rest = kSchema;
  for (size_t start = 0; (start = rest.find('<')) != absl::string_view::npos;) {
    const size_t end = rest.find('>', start);
    absl::StrAppend(&json, rest.substr(0, start),
                    Reference(rest.substr(start + 1, end - start - 1)));
    rest.remove_prefix(end + 1);
  }
  return absl::StrCat(json, rest);
}

// Draft 7 ignores what stands beside a $ref, hence the allOf.
std::string Property(absl::string_view key, absl::string_view definition,
                     absl::string_view description) {
  return absl::StrCat("    ", JsonString(key),
                      ": {\n      \"description\": ", JsonString(description),
                      ",\n      \"allOf\": [", Reference(definition), "]\n    }");
}

bool IsKey(const Flags::Option& option) {
  return !option.Key().empty() && !option.comes_first && !option.answer && !IsSection(option.Key());
}

}  // namespace

bool IsSection(absl::string_view key) {
  return std::ranges::count(kSections, key, &Section::key) > 0;
}

KeyShape ShapeOf(const Flags::Option& option) {
  const std::string& value = option.value_name;
  const bool takes_map = absl::StartsWith(value, "KEY=VALUE");
  return {.is_switch = value.empty(),
          .is_path = value == "FILE" || value == "DIR" || value == "PATH",
          .takes_list = option.repeatable || option.takes_several || takes_map ||
                        absl::StrContains(value, "LIST"),
          .takes_map = takes_map};
}

std::vector<std::string> JobFileKeys(const Flags& flags) {
  std::vector<std::string> keys;
  for (const Section& section : kSections) keys.emplace_back(section.key);
  for (const Flags::Option& option : flags.options()) {
    if (IsKey(option)) keys.push_back(option.Key());
  }
  return keys;
}

std::string JobFileSchema(const Flags& flags) {
  std::vector<std::string> properties;
  for (const Section& section : kSections)
    properties.push_back(Property(section.key, section.definition, section.description));
  for (const Flags::Option& option : flags.options()) {
    if (!IsKey(option)) continue;
    const KeyShape shape = ShapeOf(option);
    const char* definition = shape.is_switch    ? "switch"
                             : shape.takes_map  ? "pairs"
                             : shape.takes_list ? "scalars"
                                                : "scalar";
    properties.push_back(Property(
        option.Key(), definition,
        shape.is_switch ? option.help : absl::StrCat(option.help, " [", option.value_name, "]")));
  }
  return absl::StrReplaceAll(WithReferences(),
                             {{"@COMMAND@", flags.command()},
                              {"@PROPERTIES@", absl::StrJoin(properties, ",\n")},
                              {"@ARCHITECTURES@", JsonStrings(KnownArchitectures())},
                              {"@VENDORS@", JsonStrings(KnownVendors())}});
}

}  // namespace coord::cli
