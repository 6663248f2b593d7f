#include "common/ranktable/build.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "common/text/host_list.h"
#include "common/text/json.h"

namespace coord::ranktable {
namespace {

bool MakesServerIds(const std::vector<Host>& hosts, std::string Host::*field) {
  absl::flat_hash_set<absl::string_view> seen;
  return std::ranges::all_of(hosts, [&](const Host& host) {
    const std::string& id = host.*field;
    return !id.empty() && id.size() <= kLongestServerId && seen.insert(id).second &&
           (field == &Host::address || CheckNodeName(id).ok());
  });
}

// Any unique label will do for HCCL, but addresses are what other tools put there.
void AssignServerIds(const std::vector<Host>& hosts, RankTable& table) {
  const bool by_address = MakesServerIds(hosts, &Host::address);
  const bool by_name = !by_address && MakesServerIds(hosts, &Host::name);
  for (size_t i = 0; i < hosts.size(); ++i) {
    table.servers[i].id.value = by_address ? hosts[i].address
                                : by_name  ? hosts[i].name
                                           : absl::StrCat("server-", i);
  }
}

void AddSuperPods(const std::vector<Host>& hosts, RankTable& table) {
  absl::flat_hash_map<uint32_t, size_t> indexes;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const v1::AscendChip& chip = hosts[i].cards[0]->ascend();
    if (!chip.has_super_pod_id()) continue;
    const auto [index, is_new] = indexes.try_emplace(chip.super_pod_id(), indexes.size());
    if (is_new) table.super_pods.push_back({.id = {absl::StrCat(chip.super_pod_id())}});
    table.super_pods[index->second].servers.push_back(table.servers[i].id);
  }
}

// HCCL checks even the addresses that it will not use, so faulty ones would only stop the job.
void DropUnneededFaultyIps(RankTable& table, const Setting& setting) {
  if (NeedsDeviceIps(table, setting)) return;
  Problems faults;
  CheckDeviceIps(table, /*needed=*/true, faults);
  if (faults.errors.empty()) return;
  for (Server& server : table.servers) {
    server.host_ip = {};  // With this alone, HCCL would switch to the host's network.
    for (Device& device : server.devices) device.ip.value = "";
  }
}

void AppendDevice(std::string* json, const Device& device) {
  absl::StrAppend(json, R"(        {"device_id": ")", *device.id.value, "\", ");
  if (device.super_device_id.value)
    absl::StrAppend(json, R"("super_device_id": ")", *device.super_device_id.value, "\", ");
  if (!device.ip.value->empty())
    absl::StrAppend(json, R"("device_ip": )", JsonString(*device.ip.value), ", ");
  absl::StrAppend(json, R"("rank_id": ")", *device.rank.value, "\"}");
}

void AppendServer(std::string* json, const Server& server) {
  absl::StrAppend(json, "    {\n      \"server_id\": ", JsonString(*server.id.value), ",\n");
  if (server.host_ip.value)
    absl::StrAppend(json, "      \"host_ip\": ", JsonString(*server.host_ip.value), ",\n");
  absl::StrAppend(json, "      \"device\": [\n", absl::StrJoin(server.devices, ",\n", AppendDevice),
                  "\n      ]\n    }");
}

void AppendSuperPod(std::string* json, const SuperPod& pod) {
  const auto append_member = [](std::string* text, const Field<std::string>& id) {
    absl::StrAppend(text, R"(        {"server_id": )", JsonString(*id.value), "}");
  };
  absl::StrAppend(json, "    {\n      \"super_pod_id\": ", JsonString(*pod.id.value),
                  ",\n      \"server_list\": [\n", absl::StrJoin(pod.servers, ",\n", append_member),
                  "\n      ]\n    }");
}

}  // namespace

RankTable Build(const std::vector<Host>& hosts, const Setting& setting, Problems& problems) {
  const bool in_pods = std::ranges::any_of(
      hosts, [](const Host& host) { return host.cards[0]->ascend().has_super_pod_id(); });
  RankTable table{.form = in_pods ? Form::kV12 : Form::kV10};
  uint32_t next_rank = 0;
  for (const Host& host : hosts) {
    Server& server = table.servers.emplace_back(Server{.name = host.name});
    if (in_pods && !host.address.empty()) server.host_ip.value = host.address;
    for (const v1::Card* card : host.cards) {
      const v1::AscendChip& chip = card->ascend();
      Device& device = server.devices.emplace_back(
          Device{.id = {card->index()}, .rank = {next_rank++}, .ip = {chip.device_ip()}});
      if (in_pods && chip.has_super_device_id()) {
        device.super_device_id.value = chip.super_device_id();
      } else if (in_pods) {
        problems.Error({}, CardName(server, device), " reports no super device id");
      }
    }
  }
  AssignServerIds(hosts, table);
  AddSuperPods(hosts, table);
  DropUnneededFaultyIps(table, setting);
  CheckCards(hosts, problems);
  CheckRules(table, setting, problems);
  return table;
}

void CheckCards(const std::vector<Host>& hosts, Problems& problems) {
  const auto name = [](const Host& host, const v1::Card& card) {
    return absl::StrCat(host.name, " card ", card.index());
  };
  std::optional<bool> tls;
  std::string first_with_tls_setting;
  for (const Host& host : hosts) {
    for (const v1::Card* card : host.cards) {
      const v1::AscendChip& chip = card->ascend();
      if (chip.family() != hosts[0].cards[0]->ascend().family()) {
        problems.Error({}, name(host, *card), " is of another family than ",
                       name(hosts[0], *hosts[0].cards[0]));
        break;
      }
      if (!chip.has_tls_enabled()) continue;
      if (!tls) {
        tls = chip.tls_enabled();
        first_with_tls_setting = name(host, *card);
      } else if (tls != chip.tls_enabled()) {
        problems.Error({}, name(host, *card), " has TLS ", *tls ? "off" : "on", ", but ",
                       first_with_tls_setting, " has it ", *tls ? "on" : "off");
      }
    }
  }
}

std::string Format(const RankTable& table) {
  std::string json = absl::StrCat("{\n  \"status\": \"completed\",\n  \"version\": \"",
                                  FormName(table.form), "\",\n  \"server_count\": \"",
                                  table.servers.size(), "\",\n  \"server_list\": [\n",
                                  absl::StrJoin(table.servers, ",\n", AppendServer), "\n  ]");
  if (!table.super_pods.empty()) {
    absl::StrAppend(&json, ",\n  \"super_pod_list\": [\n",
                    absl::StrJoin(table.super_pods, ",\n", AppendSuperPod), "\n  ]");
  }
  return json + "\n}\n";
}

}  // namespace coord::ranktable
