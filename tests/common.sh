# Shared by the scripts in tests/. Source it from the repository's root.
# shellcheck shell=bash
source deploy/common.sh

build_with_tests() {
  need_packages libbenchmark-dev libgmock-dev libgtest-dev librapidcheck-dev
  build "$@"
}

# Puts promtool on PATH. It is only unpacked: installing its package would start a Prometheus.
need_promtool() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/coord-tests/promtool
  PATH=$PATH:$folder
  command -v promtool >/dev/null && return
  mkdir -p "$folder"
  as_root apt-get update -qq
  (
    cd "$folder" || exit
    apt-get -qq -o APT::Sandbox::User=root download prometheus
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 ./usr/bin/promtool
    rm prometheus_*.deb
  )
}

# Prints the prefix of an environment that holds the named conda-forge packages.
conda_forge() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/coord-tests/$1
  if [ ! -e "$prefix/.complete" ]; then
    if ! command -v micromamba >/dev/null; then
      echo "This suite needs micromamba on PATH, to install from conda-forge." >&2
      return 1
    fi
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$@" >&2 &&
      touch "$prefix/.complete" || return 1
  fi
  echo "$prefix"
}
