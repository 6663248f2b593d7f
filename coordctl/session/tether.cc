#include "coordctl/session/tether.h"

#include "common/os/unix_socket.h"

namespace coord::cli {
namespace {

constexpr char kSuffix[] = ".socket";

std::string PathOf(const std::string& directory, const std::string& name) {
  return absl::StrCat(directory, "/", name, kSuffix);
}

Fd Attach(const std::string& directory, const std::string& name, int type, BindOrConnect action) {
  return SocketIn(directory, name + kSuffix, type, action);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tether>> Tether::Listen(EventLoop& loop,
                                                       const std::string& directory,
                                                       const std::string& name,
                                                       const rpc::Router& router, Identity user) {
  std::unique_ptr<Tether> tether(new Tether());
  tether->path_ = PathOf(directory, name);
  tether->socket_ = Attach(directory, name, SOCK_STREAM, bind);
  if (!tether->socket_.valid() || listen(tether->socket_.get(), SOMAXCONN) != 0) {
    return ErrnoError("cannot create " + tether->path_);
  }
  tether->watch_.emplace(
      loop, tether->socket_.get(), [&loop, &router, user = std::move(user), self = tether.get()] {
        Fd visitor(accept4(self->socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (!visitor.valid()) return;
        if (!self->server_) self->server_ = rpc::ServeSockets(loop, router, user);
        self->server_->Adopt(std::move(visitor));
      });
  return tether;
}

Tether::~Tether() { unlink(path_.c_str()); }

absl::StatusOr<Fd> Tether::Connect(const std::string& directory, const std::string& name) {
  Fd fd = Attach(directory, name, SOCK_STREAM, connect);
  if (fd.valid()) return fd;
  return ErrnoError("cannot reach " + PathOf(directory, name),
                    errno == ECONNREFUSED ? ENOENT : errno);
}

bool Tether::IsAlive(const std::string& directory, const std::string& name) {
  // A live socket turns a datagram away for its type, without waking its owner.
  Attach(directory, name, SOCK_DGRAM, connect);
  if (errno != ECONNREFUSED && errno != ENOENT) return true;
  unlink(PathOf(directory, name).c_str());
  return false;
}

}  // namespace coord::cli
