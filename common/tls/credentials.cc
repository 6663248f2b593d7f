#include "common/tls/credentials.h"

#include <sys/stat.h>
#include <yaml-cpp/yaml.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr int kFormat = 1;  // A file that names none has the first.

bool IsFormatKey(const YAML::Node& key) { return absl::EqualsIgnoreCase(key.Scalar(), "format"); }

// Without symbolic links, which a rename would replace.
absl::StatusOr<std::string> RealPath(const std::string& path) {
  char resolved[PATH_MAX];
  if (realpath(path.c_str(), resolved) == nullptr) return ErrnoError("cannot find " + path);
  return resolved;
}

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
    // First, since a later format may have other keys.
    for (const auto& entry : root) {
      if (!IsFormatKey(entry.first) || entry.second.Scalar() == absl::StrCat(kFormat)) continue;
      return absl::FailedPreconditionError(
          absl::StrCat("the file has format ", Quoted(entry.second.Scalar()),
                       ", and this version of coord reads up to ", kFormat, "; upgrade coord"));
    }
    for (const auto& entry : root) {
      if (IsFormatKey(entry.first)) continue;
      const auto field = missing.extract(absl::AsciiStrToLower(entry.first.as<std::string>()));
      if (!field) {
        return absl::InvalidArgumentError(
            absl::StrCat("line ", entry.first.Mark().line + 1, ": unknown or repeated key ",
                         Quoted(entry.first.Scalar()),
                         "; the keys are format, coordinator, ca, certificate and key"));
      }
      *field.mapped() = entry.second.Scalar();
    }
  } catch (const YAML::Exception& error) {
    return absl::InvalidArgumentError(absl::StrCat("line ", error.mark.line + 1, ": ", error.msg));
  }
  if (address.empty()) missing.emplace("coordinator", nullptr);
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
       << "format" << kFormat                                            //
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

bool CanSaveRenewal(const std::string& path) {
  const absl::StatusOr<std::string> file = RealPath(path);
  struct stat facts {};
  return file.ok() && stat(file->c_str(), &facts) == 0 && S_ISREG(facts.st_mode) &&
         facts.st_uid == geteuid() &&
         access(file->substr(0, file->rfind('/') + 1).c_str(), W_OK) == 0;
}

absl::Status SaveRenewal(const std::string& path, const KeyPair& renewed) {
  ASSIGN_OR_RETURN(const std::string file, RealPath(path));
  ASSIGN_OR_RETURN(Credentials saved, ReadCredentials(file));
  if (saved.own.private_key != renewed.private_key) return absl::OkStatus();
  saved.own.certificate = renewed.certificate;
  const std::string draft = absl::StrCat(file, ".", RandomHex(4));
  absl::Status status = WriteFileDurably(draft, FormatCredentials(saved));
  // A team may share the file through its group.
  if (struct stat facts{};
      stat(file.c_str(), &facts) == 0 && chown(draft.c_str(), facts.st_uid, facts.st_gid) == 0) {
    chmod(draft.c_str(), facts.st_mode & ACCESSPERMS);
  }
  if (status.ok() && std::rename(draft.c_str(), file.c_str()) != 0)
    status = ErrnoError("cannot save " + file);
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

}  // namespace coord
