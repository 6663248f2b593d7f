#include "agent/discovery/protocol.h"

#include <sys/socket.h>
#include <unistd.h>

#include "common/os/file.h"

namespace coord::discovery {
namespace {

constexpr uint32_t kLargestFrame = 128 * kMiB;

struct Header {
  uint32_t tag;
  uint32_t size;
};

}  // namespace

absl::Status WriteFrame(int socket, const Frame& frame) {
  const Header header{frame.tag, static_cast<uint32_t>(frame.bytes.size())};
  const std::string wire = absl::StrCat(
      absl::string_view(reinterpret_cast<const char*>(&header), sizeof header), frame.bytes);
  for (size_t sent = 0; sent < wire.size();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(send(socket, &wire[sent], wire.size() - sent, MSG_NOSIGNAL));
    if (count < 0) return ErrnoError("cannot send");
    sent += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<Frame> ReadFrame(int socket, const std::function<absl::Status()>& await_input) {
  const auto read_exactly = [&](char* into, size_t size) {
    for (size_t done = 0; done < size;) {
      const ssize_t count = recv(socket, into + done, size - done, MSG_DONTWAIT);
      if (count > 0) {
        done += count;
      } else if (count < 0 && errno == EAGAIN) {
        RETURN_IF_ERROR(await_input());
      } else {
        return absl::AbortedError("the connection was closed");
      }
    }
    return absl::OkStatus();
  };
  Header header{};
  RETURN_IF_ERROR(await_input());
  RETURN_IF_ERROR(read_exactly(reinterpret_cast<char*>(&header), sizeof header));
  if (header.size > kLargestFrame) return absl::AbortedError("the connection carries garbage");
  Frame frame{static_cast<uint8_t>(header.tag), std::string(header.size, '\0')};
  RETURN_IF_ERROR(read_exactly(frame.bytes.data(), header.size));
  return frame;
}

}  // namespace coord::discovery
