#include "coordctl/request/hccl_options.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "common/job/hccl.h"
#include "common/net/address.h"
#include "common/os/file.h"
#include "common/ranktable/rank_table.h"
#include "common/text/display.h"

namespace coord::cli {
namespace {

absl::Status SetMode(const std::string& text, v1::HcclSpec& spec) {
  const std::string name = absl::StrReplaceAll(absl::AsciiStrToUpper(text), {{"-", ""}, {"_", ""}});
  v1::HcclMode mode = v1::HCCL_MODE_UNSPECIFIED;
  (void)v1::HcclMode_Parse("HCCL_MODE_" + name, &mode);
  spec.set_mode(mode);
  if (mode != v1::HCCL_MODE_UNSPECIFIED) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " is not ranktable, chief or none"));
}

absl::StatusOr<std::string> ParseIp(const std::string& text) {
  if (IsIpAddress(text)) return text;
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text), " is not an IP address such as 10.0.0.1"));
}

absl::Status SetChiefPort(const std::string& text, v1::HcclSpec& spec) {
  uint32_t port = 0;
  if (!absl::SimpleAtoi(text, &port) || port == 0 || port > kHighestHcclPort) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is not a port from 1 to ", kHighestHcclPort));
  }
  spec.set_chief_port(port);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ParsePath(const std::string& text) {
  if (text.empty()) return absl::InvalidArgumentError("the file's name is empty");
  return text;
}

}  // namespace

void HcclOptions::Declare(Flags& flags) {
  flags.Add("--hccl", "MODE", "How Ascend ranks meet: ranktable (the default), chief or none",
            [this](const std::string& text) { return SetMode(text, spec_); });
  flags.Parsed("--rank-table", "FILE", "Use this rank table; it decides hosts, cards and ranks",
               rank_table_, ParsePath);
  flags.Parsed("--chief-ip", "IP", "The chief's address (default: the first node's)",
               *spec_.mutable_chief_ip(), ParseIp);
  flags.Add("--chief-port", "PORT", "The chief's port (default: a reserved one)",
            [this](const std::string& text) { return SetChiefPort(text, spec_); });
}

absl::Status HcclOptions::Complete(v1::LaunchRequest& request) const {
  v1::HcclSpec& hccl = *request.mutable_spec()->mutable_hccl() = spec_;
  if (rank_table_.empty()) return absl::OkStatus();
  hccl.set_rank_table(Printable(rank_table_));
  absl::StatusOr<std::string> text = ReadFile(rank_table_, ranktable::kMaxTableBytes);
  RETURN_IF_ERROR(WithContext(text.status(), "--rank-table"));
  request.set_rank_table(*std::move(text));
  return absl::OkStatus();
}

}  // namespace coord::cli
