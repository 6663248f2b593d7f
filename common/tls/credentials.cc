#include "common/tls/credentials.h"

#include <yaml-cpp/yaml.h>

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord {
namespace {

absl::StatusOr<Credentials> ParseCredentials(const std::string& text) {
  Credentials credentials;
  std::string address;
  std::map<std::string, std::string*> missing = {{"coordinator", &address},
                                                 {"ca", &credentials.authority},
                                                 {"certificate", &credentials.own.certificate},
                                                 {"key", &credentials.own.private_key}};
  try {
    const YAML::Node root = YAML::Load(text);
    if (!root.IsMap()) {
      return absl::InvalidArgumentError(
          "not a credentials file; use a copy of coordd's admin.yaml");
    }
    for (const auto& entry : root) {
      const auto field = missing.extract(absl::AsciiStrToLower(entry.first.as<std::string>()));
      if (!field) {
        return absl::InvalidArgumentError(absl::StrCat(
            "line ", entry.first.Mark().line + 1, ": unknown or repeated key ",
            Quoted(entry.first.Scalar()), "; the keys are coordinator, ca, certificate and key"));
      }
      *field.mapped() = entry.second.as<std::string>();
    }
  } catch (const YAML::Exception& error) {
    return absl::InvalidArgumentError(absl::StrCat("line ", error.mark.line + 1, ": ", error.msg));
  }
  for (const auto& [name, pem] : {std::pair("ca", &credentials.authority),
                                  std::pair("certificate", &credentials.own.certificate),
                                  std::pair("key", &credentials.own.private_key)}) {
    if (!absl::StrContains(*pem, "\n-----END ")) missing.emplace(name, nullptr);
  }
  if (!missing.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", missing.begin()->first, "' is missing or cut short; copy the whole file again"));
  }
  ASSIGN_OR_RETURN(credentials.coordinator, ParseHostPort(address));
  return credentials;
}

}  // namespace

std::string FormatCredentials(const Credentials& credentials) {
  YAML::Emitter yaml;
  yaml << YAML::Comment("Keep this file private: it holds a key to the cluster.") << YAML::BeginMap
       << "coordinator" << credentials.coordinator.ToString()            //
       << "ca" << YAML::Literal << credentials.authority                 //
       << "certificate" << YAML::Literal << credentials.own.certificate  //
       << "key" << YAML::Literal << credentials.own.private_key << YAML::EndMap;
  return yaml.c_str();
}

absl::StatusOr<Credentials> ReadCredentials(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, 64 * kKiB));
  absl::StatusOr<Credentials> credentials = ParseCredentials(text);
  if (!credentials.ok()) return WithContext(credentials.status(), path);
  return credentials;
}

}  // namespace coord
