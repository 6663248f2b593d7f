# Shared by deploy/quickstart and the scripts in tests/. Source it from the repository's root.
# shellcheck shell=bash

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
need_packages() {
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

build_jobs() { echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"; }

# Builds the programs with one of the presets of CMakePresets.json, which builds into $2.
# Other arguments are for cmake --build.
build() {
  need_packages ccache cmake g++ mold ninja-build pkg-config \
    libabsl-dev libc-ares-dev libcli11-dev libevent-dev libgloo-dev libgrpc++-dev libhwloc-dev \
    libpmix-dev libprotobuf-dev libre2-dev libspdlog-dev libsqlite3-dev libssl-dev \
    libyaml-cpp-dev protobuf-compiler rapidjson-dev zlib1g-dev
  cmake --preset "$1" --log-level=WARNING >/dev/null
  cmake --build "$2" --parallel "$(build_jobs)" "${@:3}"
}
