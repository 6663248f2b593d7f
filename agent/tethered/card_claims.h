// Keeps tethered agents on one host, whoever started them, from running jobs on the same card.
//
// A claim is a name in the abstract socket namespace. It needs no directory that all users may
// write to, and the kernel drops it when its holder dies.
#pragma once

#include <map>
#include <string>

#include "common/os/fd.h"
#include "common/status/status.h"

namespace coord::agent {

class CardClaims {
 public:
  // `card` must mean the same to every process, as a bus id does and an index does not.
  bool HeldByAnother(const std::string& card) const;

  // Holds it for as long as this exists.
  absl::Status Claim(const std::string& card);

 private:
  std::map<std::string, Fd> held_;
};

}  // namespace coord::agent
