#pragma once

#include <ftw.h>

#include <cstdio>
#include <string>

namespace coord {

// Removes what it can of `path` and all under it. It follows no link and enters no mount.
inline void RemoveTree(const std::string& path) {
  constexpr int kOpenDirectories = 16;
  const auto remove = [](const char* entry, const struct stat*, int, FTW*) {
    std::remove(entry);
    return 0;
  };
  nftw(path.c_str(), remove, kOpenDirectories, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

}  // namespace coord
