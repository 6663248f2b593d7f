coord_library(common_tls
  SOURCES certificates.cc credentials.cc identity.cc join_token.cc
  DEPS common_net common_os deps::openssl deps::yaml)
