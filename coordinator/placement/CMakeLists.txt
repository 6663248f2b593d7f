coord_library(coordinator_placement
  SOURCES addresses.cc binding.cc card_choice.cc hccl_placement.cc node_view.cc offer.cc
          placement.cc seating.cc table_match.cc
  DEPS common_net common_ranktable proto_job)
