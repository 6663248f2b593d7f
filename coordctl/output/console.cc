#include "coordctl/output/console.h"

#include <google/protobuf/util/json_util.h>

#include "absl/strings/str_split.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::cli {

std::string Remark(absl::string_view text) {
  std::string remark = "coordctl: ";
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    absl::StrAppend(&remark, Printable(line), "\n");
  }
  return remark;
}

void SayText(absl::string_view text) { WriteAll(STDERR_FILENO, Remark(text)).IgnoreError(); }

absl::Status WriteOutput(int fd, absl::string_view bytes) {
  absl::Status status = WriteAll(fd, bytes);
  if (status.ok()) return status;
  const bool reader_gone = (errno == EPIPE || errno == EIO) && fd <= STDERR_FILENO;
  if (reader_gone) return absl::AbortedError("the output is closed");
  return WithContext(status, fd <= STDERR_FILENO ? "the output" : "the log file");
}

absl::Status Print(absl::string_view text) { return WriteOutput(STDOUT_FILENO, text); }

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) return absl::InternalError("cannot write JSON: " + status.ToString());
  return json;
}

}  // namespace coord::cli
