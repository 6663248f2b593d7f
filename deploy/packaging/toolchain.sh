# The compiler and libraries of the tarball, all for glibc 2.28. Source it after deploy/common.sh.
# shellcheck shell=bash

# Libraries look for settings and plug-ins under their prefix, so it must be one that only root can
# write on the hosts. The directory that they were built in is not.
readonly RUN_TIME_PREFIX=/opt/coord

toolchain_directory() { echo "${XDG_CACHE_HOME:-$HOME/.cache}/coord-toolchain/$1"; }

# Makes $1 an environment of conda-forge's packages, unless it was made with the same arguments.
conda_environment() {
  [ "$(cat "$1/.complete" 2>/dev/null)" = "${*:2}" ] && return
  rm -rf "$1"
  micromamba create --yes --quiet --prefix "$1" --override-channels -c conda-forge "${@:2}" >&2
  echo "${*:2}" >"$1/.complete"
}

# In a subshell: enters a scratch directory, and runs apt-get there on Debian's index of the type
# $1 and the release $2. This host's own lists and packages are left alone.
fetch_from_debian() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" && mkdir -p lists/partial || exit
  echo "$1 ${COORD_DEBIAN_MIRROR:-http://deb.debian.org/debian} $2 main" >sources.list
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User=root)
  "${apt[@]}" update
  "${apt[@]}" "${@:3}"
}

# Unpacks Debian 12's source package $1 into the directory $2.
debian_source() (
  [ -d "$2" ] && exit
  fetch_from_debian deb-src bookworm source "$1"
  (cd "$1"-*/ && if [ ! -e configure ]; then ./autogen.pl; fi) >log 2>&1 || { cat log; exit 1; }
  mkdir -p "$(dirname "$2")"
  mv "$1"-*/ "$2"
)

# Builds the folders $3 of the Debian source package $2 for the architecture $1, as a static
# library. The other arguments are for its configure script.
static_library() (
  root=$(toolchain_directory "$1")
  recipe="${CFLAGS:=-O2} $*"
  [ "$(cat "$root/static/.$2" 2>/dev/null)" = "$recipe" ] && exit
  echo "Building $2 for $1; the log is $root/$2.log" >&2
  debian_source "$2" "$root/../sources/$2"
  rm -rf "$root/work"
  cp -a "$root/../sources/$2" "$root/work"
  cd "$root/work" || exit
  exec >"$root/$2.log" 2>&1
  export PATH=$root/tools/bin:$PATH PKG_CONFIG=false
  ./configure --host="$1-conda-linux-gnu" --build="$(uname -m)-linux-gnu" \
    --prefix=$RUN_TIME_PREFIX --enable-static --disable-shared --with-pic \
    --disable-dependency-tracking "CFLAGS=$CFLAGS -std=gnu11" \
    "LDFLAGS=-Wl,-rpath,$root/shared/lib" "${@:4}"
  for folder in $3; do make -C "$folder" -j"$(build_jobs)"; done
  for folder in $3; do make -C "$folder" install prefix="$root/static"; done
  rm "$root/static/lib/lib$2.la"
  install -D -m 644 -t "$root/static/lib/pkgconfig" "$(find . -name "$2.pc")"
  echo "$recipe" >"$root/static/.$2"
  rm -rf "$root/work"
)

collect_licences() {
  local record package
  rm -rf "$1/licences"
  install -D -m 644 "$1/../sources/hwloc/COPYING" "$1/licences/hwloc/COPYING"
  install -D -m 644 "$1/../sources/pmix/LICENSE" "$1/licences/pmix/LICENSE"
  install -D -m 644 /usr/share/doc/libcli11-dev/copyright "$1/licences/cli11/copyright"
  for record in "$1"/{shared,headers}/conda-meta/*.json; do
    package=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$record")
    if [ -d "$package/info/licenses" ]; then
      cp -r "$package/info/licenses" "$1/licences/${package##*/}"
    fi
  done
}

# Debian 13's emulator, which is static. That of Debian 12 lets no process adopt orphans.
need_qemu() (
  qemu=$(toolchain_directory "$1")/qemu
  [ -e "$qemu" ] && exit
  fetch_from_debian deb trixie download qemu-user
  dpkg-deb --fsys-tarfile qemu-user_*.deb | tar -x "./usr/bin/qemu-$1"
  mv "usr/bin/qemu-$1" "$qemu"
)

# Installs what is missing of the toolchain for the architecture $1.
need_toolchain() {
  local root platform=linux-${1/x86_64/64} protobuf part
  root=$(toolchain_directory "$1")
  if ! command -v micromamba >/dev/null; then
    echo "The tarball needs micromamba on PATH, to install from conda-forge." >&2
    return 1
  fi
  need_packages autoconf automake ccache cmake dpkg-dev flex libcli11-dev libtool make \
    ninja-build xz-utils
  conda_environment "$root/shared" --platform "$platform" --relocate-prefix $RUN_TIME_PREFIX \
    libabseil libevent libgrpc libprotobuf libsqlite openssl re2 spdlog yaml-cpp zlib
  protobuf=$(basename "$root"/shared/conda-meta/libprotobuf-*.json | cut -d- -f2)
  conda_environment "$root/tools" \
    "gxx_impl_$platform" "sysroot_$platform=2.28" "libprotobuf=$protobuf" pkgconf
  # Its compiler would make every program look for libraries in this directory.
  sed -i 's/%{!static:-rpath [^}]*}//' "$root"/tools/lib/gcc/*/*/specs
  conda_environment "$root/headers" --no-deps rapidjson
  # Later versions lay the help out differently.
  ln -sfn /usr/include/CLI "$root/headers/include/CLI"

  # These are the versions that the tests run on, and they look for no plug-ins.
  static_library "$1" hwloc "include hwloc" --disable-{cairo,cuda,gl,levelzero,libudev,libxml2} \
    --disable-{nvml,opencl,pci,plugins,rsmi}
  static_library "$1" pmix "include src" --disable-{dlopen,pmix-binaries,python-bindings} \
    --with-hwloc="$root/static" --with-hwloc-extra-libs=-lm --with-libevent="$root/shared" \
    --with-zlib="$root/shared" --without-munge "CPPFLAGS=-I$root/shared/include"
  # There is no shared library to bring in what these depend on, and the run path is ours to set.
  sed -i '/^Libs:/{N;s/\nLibs.private://;s/ -Wl,[^ ]*//g}' "$root"/static/lib/pkgconfig/*.pc
  for part in shared static; do
    sed -i "s|$RUN_TIME_PREFIX|$root/$part|g" "$root/$part"/lib/pkgconfig/*.pc
  done
  collect_licences "$root"
  [ "$1" = "$(uname -m)" ] || need_qemu "$1"
}
