# libpmix finds its plug-ins at run time, so it is linked as a shared library, and only here.
pkg_check_modules(pmix REQUIRED QUIET IMPORTED_TARGET pmix>=4.2)

coord_program(coord-pmi
  SOURCES fence_client.cc horovod_store.cc main.cc pmi1_server.cc pmix_server.cc prompt_acks.cc
  DEPS common_job common_rpc common_text proto_wireup deps::evhttp PkgConfig::pmix)
# libpmix brings a libevent of its own, and must not be handed parts of ours.
target_link_options(coord-pmi PRIVATE LINKER:--exclude-libs,ALL)
