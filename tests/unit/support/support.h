#pragma once

#include <gmock/gmock.h>
#include <google/protobuf/message.h>
#include <gtest/gtest.h>

#include <string>

#include "common/status/status.h"

namespace coord::test {

// A path in the checkout.
std::string SourcePath(absl::string_view relative);

// The path of a real sample under ../shared/data, which is not ours to ship.
std::string SamplePath(absl::string_view relative);
bool HaveSamples();
#define SKIP_WITHOUT_SAMPLES() \
  if (!coord::test::HaveSamples()) GTEST_SKIP() << "needs the real samples in ../shared/data"

// A new directory, removed with its content when this goes out of scope.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();
  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

void ParseTextProto(const std::string& text, google::protobuf::Message& message);

template <typename Message>
Message Proto(const std::string& text) {
  Message message;
  ParseTextProto(text, message);
  return message;
}

// The value, or else the test fails with the status.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// The error's message, or "OK".
std::string Failure(const absl::Status& status);
template <typename T>
std::string Failure(const absl::StatusOr<T>& result) {
  return Failure(result.status());
}

}  // namespace coord::test
