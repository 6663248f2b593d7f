#pragma once

#include <dlfcn.h>

namespace coord {

// A function of a vendor's library. If this release lacks it, calling it gives `kMissing`.
template <int kMissing, typename Signature>
class SharedFunction;

template <int kMissing, typename... Arguments>
class SharedFunction<kMissing, int(Arguments...)> {
 public:
  SharedFunction(void* library, const char* name)
      : function_(reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))) {}

  int operator()(Arguments... arguments) const {
    return function_ == nullptr ? kMissing : function_(arguments...);
  }

 private:
  int (*function_)(Arguments...);
};

}  // namespace coord
