#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/net/address.h"
#include "common/ranktable/json.h"
#include "common/ranktable/rank_table.h"
#include "common/text/display.h"

namespace coord::ranktable {
namespace {

constexpr size_t kLongestPodName = 253;

enum class Need { kRequired, kOptional };

std::string KindOf(const Json& json) {
  switch (json.type) {
    case Json::Type::kObject:
      return "an object";
    case Json::Type::kList:
      return "a list";
    case Json::Type::kString:
      return "a string";
    default:
      return Abbreviated(json.text, 24);
  }
}

std::string ServerName(const Field<std::string>& id) {
  return id.value ? "server " + Quoted(*id.value)
                  : absl::StrCat("the server on line ", id.position.line);
}

class Reader {
 public:
  Reader(RankTable& table, Problems& problems) : table_(table), problems_(problems) {}

  void ReadRoot(const Json& root) {
    if (root.type != Json::Type::kObject) {
      return problems_.Error(root.position, "a rank table is an object, not ", KindOf(root));
    }
    const Field<std::string> status = Text(root, "status");
    if (status.value && status.value != "completed") {
      problems_.Error(status.position, "status is ", Quoted(*status.value),
                      "; HCCL would wait 30 minutes for it to be 'completed'");
    }
    table_.form = FormOf(root);
    if (table_.form == Form::kGroup) return ReadGroups(root);
    if (table_.form == Form::kUnknown) return;
    for (const Json* server : Objects(root, "server_list")) ReadServer(*server);
    CheckCount(root, "server_count", Need::kOptional, table_.servers.size(), "server");
    if (table_.form != Form::kV12) return;
    for (const Json* pod : Objects(root, "super_pod_list")) ReadSuperPod(*pod);
  }

 private:
  static bool Has(const Json& object, absl::string_view key) {
    return std::ranges::count(object.children, key, &Json::key) > 0;
  }

  const Json* Member(const Json& object, absl::string_view key, Need need) {
    const Json* found = nullptr;
    const Json* lookalike = nullptr;
    for (const Json& member : object.children) {
      if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(member.key), key)) lookalike = &member;
      if (member.key != key) continue;
      if (found != nullptr)
        problems_.Warn(member.position, key, " is given twice; HCCL reads the last");
      found = &member;
    }
    if (found != nullptr) return found;
    if (lookalike == nullptr) {
      if (need == Need::kRequired) problems_.Error(object.position, key, " is missing");
      return nullptr;
    }
    const std::string message =
        absl::StrCat("HCCL does not read ", Quoted(lookalike->key), "; write ", key);
    if (need == Need::kOptional) {
      problems_.Warn(lookalike->position, message);
      return nullptr;
    }
    problems_.Error(lookalike->position, message);
    return lookalike;
  }

  Field<std::string> Text(const Json& object, absl::string_view key, Need need = Need::kRequired) {
    const Json* member = Member(object, key, need);
    if (member == nullptr) return {std::nullopt, object.position};
    if (member->type == Json::Type::kNumber) {
      problems_.Error(member->position, key, " must be a string: write \"", KindOf(*member), "\"");
    } else if (member->type != Json::Type::kString) {
      problems_.Error(member->position, key, " must be a string, not ", KindOf(*member));
      return {std::nullopt, member->position};
    }
    return {member->text, member->position};
  }

  Field<uint32_t> Number(const Json& object, absl::string_view key, Need need = Need::kRequired) {
    const Field<std::string> text = Text(object, key, need);
    uint32_t number = 0;
    if (text.value && absl::SimpleAtoi(*text.value, &number)) return {number, text.position};
    if (text.value) {
      problems_.Error(text.position, key, " is ", Quoted(*text.value),
                      ", not a whole number from 0 to ", UINT32_MAX);
    }
    return {std::nullopt, text.position};
  }

  // The items of a list that must not be empty.
  std::vector<const Json*> Objects(const Json& object, absl::string_view key) {
    std::vector<const Json*> objects;
    const Json* list = Member(object, key, Need::kRequired);
    if (list != nullptr && list->type != Json::Type::kList) {
      problems_.Error(list->position, key, " must be a list, not ", KindOf(*list));
    } else if (list != nullptr) {
      if (list->children.empty()) problems_.Error(list->position, key, " is empty");
      for (const Json& item : list->children) {
        if (item.type == Json::Type::kObject) {
          objects.push_back(&item);
        } else {
          problems_.Error(item.position, key, " must hold objects, not ", KindOf(item));
        }
      }
    }
    if (objects.empty() || objects.size() < list->children.size()) table_.whole = false;
    return objects;
  }

  void CheckCount(const Json& object, absl::string_view key, Need need, size_t actual,
                  absl::string_view noun) {
    const Field<uint32_t> stated = Number(object, key, need);
    if (stated.value && stated.value != actual && actual > 0) {
      problems_.Error(stated.position, key, " is ", *stated.value, ", but the list has ",
                      Count(actual, noun));
    }
  }

  Form FormOf(const Json& root) {
    const Field<std::string> version = Text(root, "version", Need::kOptional);
    if (version.value == "1.0") return Form::kV10;
    if (version.value == "1.2") return Form::kV12;
    if (version.value) {
      problems_.Error(version.position, "version ", Quoted(*version.value),
                      " is not supported; 1.0, 1.2 and the group form without a version are");
      return Form::kUnknown;
    }
    if (Has(root, "group_list")) return Form::kGroup;
    if (!Has(root, "server_list")) {
      problems_.Error(root.position, "there is neither a server_list nor a group_list");
      return Form::kUnknown;
    }
    if (!Has(root, "version"))
      problems_.Error(root.position, "version is missing, so HCCL would look for a group_list");
    return Has(root, "super_pod_list") ? Form::kV12 : Form::kV10;
  }

  Device ReadDevice(const Json& json) {
    Device device{.id = Number(json, "device_id"), .ip = Text(json, "device_ip", Need::kOptional)};
    if (!Has(json, "device_ip")) device.ip.value = "";
    return device;
  }

  // Nothing but HCCL uses these, so they are checked here and not kept.
  void CheckPortsAndBackup(const Json& json, const Device& device) {
    for (const char* key : {"device_port", "host_port", "backup_device_port"}) {
      const Field<uint32_t> port = Number(json, key, Need::kOptional);
      if (port.value == 0 || port.value > UINT16_MAX) {
        problems_.Error(port.position, key, " is ", *port.value, ", not a port from 1 to 65535");
      }
    }
    const Field<std::string> backup = Text(json, "backup_device_ip", Need::kOptional);
    if (!backup.value) return;
    for (const absl::string_view ip : absl::StrSplit(*backup.value, ',', absl::SkipEmpty())) {
      if (!IsIpAddress(std::string(ip))) {
        problems_.Error(backup.position, "backup_device_ip ", Quoted(ip), " is not an IP address");
      } else if (ip == device.ip.value) {
        problems_.Error(backup.position,
                        "backup_device_ip is the device's own; it must be the other chip's");
      }
    }
  }

  void ReadServer(const Json& json) {
    Server& server = table_.servers.emplace_back();
    server.id = Text(json, "server_id");
    server.name = ServerName(server.id);
    server.host_ip = Text(json, "host_ip", Need::kOptional);
    const std::vector<const Json*> items = Objects(json, "device");
    server.devices.reserve(items.size());
    for (const Json* item : items) {
      Device& device = server.devices.emplace_back(ReadDevice(*item));
      device.rank = Number(*item, "rank_id");
      if (table_.form == Form::kV12) device.super_device_id = Number(*item, "super_device_id");
      CheckPortsAndBackup(*item, device);
    }
  }

  void ReadSuperPod(const Json& json) {
    SuperPod& pod = table_.super_pods.emplace_back();
    pod.id = Text(json, "super_pod_id");
    for (const Json* server : Objects(json, "server_list")) {
      if (!pod.servers.emplace_back(Text(*server, "server_id")).value) table_.whole = false;
    }
  }

  // HCCL tells the two variants apart by this key alone, whatever its value.
  void ReadGroups(const Json& root) {
    const bool lab = Has(root, "deploy_mode");
    if (lab) {
      const Field<std::string> nics = Text(root, "para_plane_nic_location");
      if (nics.value && nics.value != "device")
        problems_.Error(nics.position, "para_plane_nic_location must be 'device'");
    }
    const std::vector<const Json*> groups = Objects(root, "group_list");
    CheckCount(root, "group_count", Need::kRequired, groups.size(), "group");
    for (const Json* group : groups) ReadGroup(*group, lab);

    // Where there are no ranks, HCCL counts through the servers by id, and their devices by id.
    uint32_t next_rank = 0;
    for (auto& [id, server] : group_servers_) {
      if (!lab) {
        std::ranges::stable_sort(server.devices, {}, [](const Device& d) { return d.id.value; });
        for (Device& device : server.devices) device.rank = {next_rank++, device.id.position};
      }
      table_.servers.push_back(std::move(server));
    }
  }

  void ReadGroup(const Json& group, bool lab) {
    const std::vector<const Json*> instances = Objects(group, "instance_list");
    absl::flat_hash_set<std::string> server_ids;
    size_t devices = 0;
    for (const Json* instance : instances) {
      const Field<std::string> id = Text(*instance, "server_id");
      if (!id.value) table_.whole = false;
      Server& server =
          group_servers_.try_emplace(id.value.value_or(ServerName(id)), Server{ServerName(id), id})
              .first->second;
      server_ids.insert(server.name);
      devices += ReadInstance(*instance, lab, server);
    }
    CheckCount(group, "instance_count", Need::kRequired, instances.size(), "instance");
    CheckCount(group, lab ? "device_num" : "device_count", Need::kRequired, devices, "device");
    if (lab) CheckCount(group, "server_num", Need::kRequired, server_ids.size(), "server");
  }

  // Returns how many devices it has added to `server`.
  size_t ReadInstance(const Json& instance, bool lab, Server& server) {
    const Field<uint32_t> rank = lab ? Number(instance, "rank_id") : Field<uint32_t>();
    const Field<std::string> pod = lab ? Field<std::string>() : Text(instance, "pod_name");
    if (pod.value && (pod.value->empty() || pod.value->size() > kLongestPodName ||
                      Printable(*pod.value) != *pod.value)) {
      problems_.Error(pod.position, "pod_name must be 1 to ", kLongestPodName,
                      " printable characters");
    } else if (pod.value && !pod_names_.insert(*pod.value).second) {
      problems_.Error(pod.position, "pod_name ", Quoted(*pod.value), " is used twice");
    }
    const std::vector<const Json*> items = Objects(instance, "devices");
    for (const Json* item : items) {
      Device& device = server.devices.emplace_back(ReadDevice(*item));
      device.rank = rank;
      if (pod.value) device.pod_name = pod.value->substr(0, kLongestPodName);
      if (!lab && device.id.value > 7) {
        problems_.Error(device.id.position, "this form takes device ids up to 7; use version 1.0");
      }
    }
    return items.size();
  }

  RankTable& table_;
  Problems& problems_;
  std::map<std::string, Server> group_servers_;
  absl::flat_hash_set<std::string> pod_names_;
};

}  // namespace

absl::string_view FormName(Form form) {
  constexpr absl::string_view kNames[] = {"", "1.0", "1.2", "group"};
  return kNames[static_cast<int>(form)];
}

size_t RankTable::device_count() const {
  size_t count = 0;
  for (const Server& server : servers) count += server.devices.size();
  return count;
}

std::string CardName(const Server& server, const Device& device) {
  return device.id.value ? absl::StrCat(server.name, " card ", *device.id.value) : server.name;
}

RankTable Read(absl::string_view text, Problems& problems) {
  RankTable table;
  if (text.size() > kMaxTableBytes) {
    problems.Error({1, 1}, "a rank table has at most ", FormatBytes(kMaxTableBytes));
  } else if (const std::optional<Json> root = ParseJson(text, problems)) {
    Reader(table, problems).ReadRoot(*root);
  }
  return table;
}

}  // namespace coord::ranktable
