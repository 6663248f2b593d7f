#include "common/ranktable/gzip.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

namespace coord::ranktable {

namespace io = google::protobuf::io;

std::string Gzip(const std::string& plain) {
  std::string compressed;
  io::StringOutputStream sink(&compressed);
  io::GzipOutputStream gzip(&sink);
  io::CodedOutputStream(&gzip).WriteString(plain);
  gzip.Close();
  return compressed;
}

absl::StatusOr<std::string> Gunzip(const std::string& compressed) {
  io::ArrayInputStream source(compressed.data(), static_cast<int>(compressed.size()));
  io::GzipInputStream gzip(&source);
  std::string plain;
  const void* data = nullptr;
  for (int size = 0; gzip.Next(&data, &size);) plain.append(static_cast<const char*>(data), size);
  if (gzip.ZlibErrorCode() < 0) return absl::DataLossError("the job's rank table is damaged");
  return plain;
}

}  // namespace coord::ranktable
