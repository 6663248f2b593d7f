#include "tests/unit/support/support.h"

#include <google/protobuf/text_format.h>

#include <cstdlib>
#include <filesystem>

namespace coord::test {

std::string SourcePath(absl::string_view relative) {
  return absl::StrCat(COORD_SOURCE_DIR "/", relative);
}

std::string SamplePath(absl::string_view relative) {
  return SourcePath(absl::StrCat("../shared/data/", relative));
}

bool HaveSamples() { return std::filesystem::is_directory(SamplePath("")); }

TempDir::TempDir() : path_(testing::TempDir() + "coord-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
}

TempDir::~TempDir() { std::filesystem::remove_all(path_); }

void ParseTextProto(const std::string& text, google::protobuf::Message& message) {
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
    throw std::runtime_error("bad text proto: " + text);
  }
}

std::string Failure(const absl::Status& status) {
  return status.ok() ? "OK" : std::string(status.message());
}

}  // namespace coord::test
