#include "agent/pmi/horovod_store.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <sys/socket.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/os/file.h"

namespace coord::pmi {
namespace {

constexpr size_t kMaxHeaderBytes = 8 * kKiB;
// A member's value has an address for each of its peers.
constexpr size_t kMaxValueBytes = 4 * kMiB;
constexpr size_t kMaxStoreBytes = 1024 * kMiB;
constexpr size_t kEntryOverhead = 256;  // So that empty values count too.
constexpr int kIdleSeconds = 30;
constexpr int kInsufficientStorage = 507;

}  // namespace

HorovodStore::HorovodStore(EventLoop& loop) : server_(evhttp_new(loop.base()), evhttp_free) {
  evhttp_set_allowed_methods(server_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE);
  evhttp_set_max_headers_size(server_.get(), kMaxHeaderBytes);
  evhttp_set_max_body_size(server_.get(), kMaxValueBytes);
  evhttp_set_timeout(server_.get(), kIdleSeconds);
  evhttp_set_default_content_type(server_.get(), "application/octet-stream");
  const auto serve = [](evhttp_request* request, void* self) {
    evhttp_send_reply(request, static_cast<HorovodStore*>(self)->Serve(request), nullptr, nullptr);
  };
  evhttp_set_gencb(server_.get(), serve, this);
}

absl::Status HorovodStore::Listen(const std::string& address, uint16_t port) {
  evhttp_bound_socket* socket =
      evhttp_bind_socket_with_handle(server_.get(), address.c_str(), port);
  // All ranks come at once, which libevent's own backlog is too short for.
  if (socket == nullptr || listen(evhttp_bound_socket_get_fd(socket), SOMAXCONN) != 0) {
    return ErrnoError(absl::StrCat("Horovod's store cannot listen on ", address, ", port ", port));
  }
  return absl::OkStatus();
}

int HorovodStore::Serve(evhttp_request* request) {
  const std::vector<std::string> path = absl::StrSplit(evhttp_request_get_uri(request), '/');
  if (path.size() != 3 || !path[0].empty()) return HTTP_BADREQUEST;
  const std::string& scope_name = path[1];
  const std::string& key = path[2];

  if (evhttp_request_get_command(request) == EVHTTP_REQ_PUT) {
    evbuffer* body = evhttp_request_get_input_buffer(request);
    std::string value(evbuffer_get_length(body), '\0');
    evbuffer_remove(body, value.data(), value.size());
    return Put(scope_name, key, std::move(value));
  }
  if (evhttp_request_get_command(request) == EVHTTP_REQ_DELETE) {
    Finish(scope_name, key);
    return HTTP_OK;
  }
  const auto scope = scopes_.find(scope_name);
  if (scope == scopes_.end() || !scope->second.values.contains(key)) return HTTP_NOTFOUND;
  const std::string& value = scope->second.values[key];
  evbuffer_add(evhttp_request_get_output_buffer(request), value.data(), value.size());
  return HTTP_OK;
}

int HorovodStore::Put(const std::string& scope_name, const std::string& key, std::string value) {
  // A value that is replaced counts until its scope is wiped. Horovod replaces none.
  const size_t bytes = kEntryOverhead + scope_name.size() + key.size() + value.size();
  if (bytes_ + bytes > kMaxStoreBytes) return kInsufficientStorage;
  Scope& scope = scopes_[scope_name];
  scope.values[key] = std::move(value);
  if (std::ranges::all_of(key, absl::ascii_isdigit)) scope.unfinished.insert(key);
  scope.bytes += bytes;
  bytes_ += bytes;
  return HTTP_OK;
}

// No member finishes before all have put their values, and the others may yet need its own. The
// scope is wiped in the end because a second hvd.init() uses the same names.
void HorovodStore::Finish(const std::string& scope_name, const std::string& member) {
  const auto found = scopes_.find(scope_name);
  if (found == scopes_.end()) return;
  Scope& scope = found->second;
  if (scope.unfinished.erase(member) == 0 || !scope.unfinished.empty()) return;
  bytes_ -= scope.bytes;
  scopes_.erase(found);
}

}  // namespace coord::pmi
