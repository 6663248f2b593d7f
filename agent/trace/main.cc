// coord-trace: finds or reduces one host's traces, for coordctl timeline --job.
#include <google/protobuf/util/delimited_message_util.h>
#include <sys/resource.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/trace/files.h"
#include "common/trace/reduce.h"
#include "coord/v1/trace_service.pb.h"

namespace coord::trace {
namespace {

// The job may still be running, and comes first.
constexpr int kNiceness = 10;

bool Write(const v1::TraceReport& report) {
  return google::protobuf::util::SerializeDelimitedToFileDescriptor(report, STDOUT_FILENO);
}

// Ranks finish together, so their files on two hosts' own disks can agree in name, size and time.
uint32_t EndsCrc(const FoundFile& file) {
  const absl::StatusOr<Fd> input = OpenFile(file.path, O_RDONLY | O_NONBLOCK);
  if (!input.ok()) return 0;
  std::array<unsigned char, 4 * kKiB> bytes;
  const uint64_t size = std::min<uint64_t>(bytes.size(), file.size);
  uint32_t crc = 0;
  for (const uint64_t offset : {uint64_t{0}, file.size - size}) {
    const ssize_t count = pread(input->get(), bytes.data(), size, offset);
    crc = crc32(crc, bytes.data(), std::max<ssize_t>(count, 0));
  }
  return crc;
}

v1::TraceReport Find(const v1::TraceOrder::Find& order) {
  v1::TraceReport report;
  v1::TraceReport::Found& found = *report.mutable_found();
  found.set_host_name(HostName());
  const Search search{.written_since_ns = order.written_since_ns(), .bounded = order.jobs_own()};
  for (const FoundFile& file : FindTraceFiles({order.directory()}, search)) {
    v1::TraceFile& listed = *found.add_files();
    listed.set_path(file.path);
    listed.set_size(file.size);
    listed.set_written_ns(file.written_ns);
    listed.set_problem(file.problem);
    if (file.problem.empty()) listed.set_ends_crc(EndsCrc(file));
  }
  return report;
}

v1::TraceReport Reduce(const v1::TraceOrder::Reduce& order) {
  std::vector<FoundFile> files;
  for (const v1::TraceFile& file : order.files()) files.push_back({file.path(), file.size()});
  const auto progress = [](const Progress& so_far) {
    v1::TraceReport report;
    report.set_bytes_done(so_far.bytes_done);
    Write(report);
  };
  v1::TraceReport report;
  *report.mutable_reduced() =
      ReduceFiles(files, {.markers = order.markers(), .progress = progress});
  return report;
}

absl::Status Obey(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxUploadBytes));
  v1::TraceOrder order;
  if (!order.ParseFromString(bytes) || order.order_case() == v1::TraceOrder::ORDER_NOT_SET)
    return absl::InvalidArgumentError("the order is not understood; is this an older version?");
  setpriority(PRIO_PROCESS, 0, kNiceness);
  const bool written = Write(order.has_find() ? Find(order.find()) : Reduce(order.reduce()));
  return written ? absl::OkStatus() : ErrnoError("cannot write the result");
}

}  // namespace
}  // namespace coord::trace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 && argv[1][0] != '-'
          ? coord::trace::Obey(argv[1])
          : absl::InvalidArgumentError("coord-trace is started by coordctl timeline --job");
  if (!status.ok()) std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 2;
}
