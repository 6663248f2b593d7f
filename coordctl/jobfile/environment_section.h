// Reads a job file's `env`, `unset` and `setup` into a program's rules and scripts.
#pragma once

#include "coord/v1/task.pb.h"
#include "coordctl/jobfile/document.h"
#include "coordctl/jobfile/templates.h"

namespace coord::cli {

absl::Status ReadEnv(const YamlValue& section, const TemplateReader& reader, v1::Program& program);
absl::Status ReadUnset(const YamlValue& section, v1::Program& program);
absl::Status ReadSetup(const YamlValue& section, const TemplateReader& reader,
                       v1::Program& program);

// Drops the rules for variables that are explicit already, since flags win. Then makes plain
// variables of the rules that ask nothing of a node.
void SettleRules(v1::Program& program);

// What a condition may name.
const std::vector<std::string>& KnownArchitectures();
const std::vector<std::string>& KnownVendors();

}  // namespace coord::cli
