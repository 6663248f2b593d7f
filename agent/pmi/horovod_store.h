#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/loop/event_loop.h"
#include "common/status/status.h"

struct evhttp;
struct evhttp_request;

namespace coord::pmi {

// The HTTP store through which Horovod's ranks exchange their Gloo addresses. Each member of a
// group puts /SCOPE/ITS-NUMBER, gets the others', and deletes its own to say that it is done.
class HorovodStore {
 public:
  explicit HorovodStore(EventLoop& loop);

  absl::Status Listen(const std::string& address, uint16_t port);

 private:
  struct Scope {
    std::map<std::string, std::string> values;
    std::set<std::string> unfinished;  // Members.
    size_t bytes = 0;
  };

  // Returns the HTTP status.
  int Serve(evhttp_request* request);
  int Put(const std::string& scope_name, const std::string& key, std::string value);
  void Finish(const std::string& scope_name, const std::string& member);

  std::unique_ptr<evhttp, void (*)(evhttp*)> server_;
  std::map<std::string, Scope> scopes_;
  size_t bytes_ = 0;
};

}  // namespace coord::pmi
