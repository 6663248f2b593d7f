coord_library(coordinator_placement
  SOURCES addresses.cc binding.cc card_choice.cc node_view.cc offer.cc placement.cc
  DEPS common_net proto_job)
