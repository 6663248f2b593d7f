#include "agent/discovery/installed.h"

#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "agent/discovery/protocol.h"
#include "common/os/file.h"

namespace coord::discovery {
namespace {

std::string FindIn(absl::string_view folders, absl::string_view name, int mode) {
  for (const absl::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    std::string path = absl::StrCat(folder, "/", name);
    if (access(path.c_str(), mode) == 0) return path;
  }
  return "";
}

void AppendToPath(Environment& environment, absl::string_view name, absl::string_view folders) {
  const std::string before = Lookup(environment, name).value_or("");
  const std::string prefix = absl::StrCat(name, "=");
  std::erase_if(environment, [&](const std::string& e) { return absl::StartsWith(e, prefix); });
  environment.push_back(absl::StrCat(prefix, before, before.empty() ? "" : ":", folders));
}

}  // namespace

std::optional<std::string> Lookup(const Environment& environment, absl::string_view name) {
  const std::string prefix = absl::StrCat(name, "=");
  for (const std::string& entry : environment) {
    if (absl::StartsWith(entry, prefix)) return entry.substr(prefix.size());
  }
  return std::nullopt;
}

Environment WithDriverPaths(Environment environment) {
  AppendToPath(environment, "LD_LIBRARY_PATH",
               "/usr/local/dcmi:/usr/local/Ascend/driver/lib64/driver:"
               "/usr/local/Ascend/driver/lib64/common");
  AppendToPath(environment, "PATH",
               "/usr/local/bin:/usr/local/sbin:/usr/local/Ascend/driver/tools");
  return environment;
}

std::string FindTool(const Environment& environment, absl::string_view name) {
  return FindIn(Lookup(environment, "PATH").value_or(""), name, X_OK);
}

std::vector<v1::Vendor> InstalledVendors(const Environment& environment) {
  // The places that the dynamic loader tries.
  const std::string cache = ReadFile("/etc/ld.so.cache").value_or("");
  const std::string folders =
      Lookup(environment, "LD_LIBRARY_PATH").value_or("") +
      ":/usr/lib64:/usr/lib:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu";
  const auto has_library = [&](const char* name) {
    return cache.find(name) != std::string::npos || !FindIn(folders, name, F_OK).empty();
  };
  std::vector<v1::Vendor> vendors;
  if (has_library(kDcmiLibrary) || !FindTool(environment, kNpuSmi).empty()) {
    vendors.push_back(v1::VENDOR_ASCEND);
  }
  if (has_library(kNvmlLibrary)) vendors.push_back(v1::VENDOR_NVIDIA);
  return vendors;
}

}  // namespace coord::discovery
