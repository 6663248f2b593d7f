// A stand-in for npu-smi and, under that name, for hccn_tool.
#include <cstdio>
#include <string>

#include "tests/fakes/fake_host.h"

namespace coord::fake {
namespace {

constexpr char kBorder[] = "+=================+===============+==========================+\n";
constexpr const char* kLevels[] = {"OK", "Warning", "Alarm", "Critical"};

int Refuse() {
  std::puts("Invalid card id.\nError parameter of -i");
  return 215;
}

void PrintInfo(const Host& host) {
  const bool a3 = host.family() == "A3";
  const bool inference = host.family() == "310P";
  std::vector<Chip> chips;
  for (const Chip& chip : host.chips()) {
    if (TouchChip(chip.id)) chips.push_back(chip);
  }
  std::printf("| npu-smi 24.1.0     Version: 24.1.0 |\n");
  std::printf("| NPU   Name      | Health        | Power(W)    Temp(C) |\n");
  std::printf("| Chip  %-9s | Bus-Id        | AICore(%%)   %s-Usage(MB) |\n%s",
              a3          ? "Phy-ID"
              : inference ? "Device"
                          : "",
              inference ? "Memory" : "HBM", kBorder);
  for (const Chip& chip : chips) {
    const std::string second_id =
        a3 || inference ? std::to_string(a3 ? chip.id : chip.logical) : "";
    std::printf("| %-5d %-9s | %-13s | 90.0        40 |\n", chip.board, host.AscendName().c_str(),
                kLevels[host.HealthLevel(chip)]);
    std::printf("| %-5d %-9s | %s  | 0           3000 / %d |\n%s", chip.on_board, second_id.c_str(),
                host.BusId(chip).c_str(), inference ? 44280 : 65536, kBorder);
  }
  std::printf("| NPU   Chip      | Process id    | Process name | Process memory(MB) |\n%s",
              kBorder);
  for (const Chip& chip : chips) {
    for (const int pid : host.Processes(chip)) {
      std::printf("| %-5d %-9d | %-13d | python | 1000 |\n", chip.board, chip.on_board, pid);
    }
    if (host.Processes(chip).empty()) {
      std::printf("| No running processes found in NPU %d |\n", chip.board);
    }
    std::fputs(kBorder, stdout);
  }
}

void PrintMap(const Host& host) {
  const bool a3 = host.family() == "A3";
  std::printf("\tNPU ID    Chip ID    Chip Logic ID    %sChip Name\n", a3 ? "Chip Phy-ID    " : "");
  for (const Chip& chip : host.chips()) {
    std::printf("\t%d    %d    %d    %s    %s\n", chip.board, chip.on_board, chip.logical,
                a3 ? std::to_string(chip.id).c_str() : "", host.AscendName().c_str());
  }
}

void PrintTopo(const Host& host) {
  const bool a3 = host.family() == "A3";
  const auto label = [&](const Chip& chip) {
    return a3 ? "Phy-ID" + std::to_string(chip.id) : "NPU" + std::to_string(chip.board);
  };
  std::vector<Chip> rows;
  for (const Chip& chip : host.chips()) {
    if (a3 || chip.on_board == 0) rows.push_back(chip);
  }
  for (const Chip& chip : rows) std::printf("\t%s", label(chip).c_str());
  std::puts(host.Text("cpus").empty() ? "" : "\tCPU Affinity");
  for (const Chip& a : rows) {
    TouchChip(a.id);
    std::printf("%s", label(a).c_str());
    for (const Chip& b : rows) std::printf("\t%s", host.AscendLink(a, b).c_str());
    std::printf("\t%s\n", host.Cpus(a).c_str());
  }
}

int PrintChip(const Host& host, const std::string& type, const Chip& chip) {
  if (type == "board") {
    std::printf("\tNPU ID : %d\n\tChip ID : %d\n\tChip Type : Ascend\n\tChip Name : %s\n",
                chip.board, chip.on_board, host.AscendName().c_str());
    std::printf("\tVDie ID : 00000001 00000000 00000000 %08X %08X\n\tPCIe Bus Info : %s\n",
                host.Number("host", 0), chip.id, host.BusId(chip).c_str());
  } else if (type == "spod-info") {
    std::printf("\tSDID : %u\n\tSuper Pod Size : 384\n\tSuper Pod ID : %d\n\tServer Index : %d\n",
                host.SuperDeviceId(chip), host.Number("super_pod", 0), host.Number("host", 0));
  } else if (type == "health") {
    std::string codes;
    std::string messages;
    for (const std::string& code : host.FaultCodes(chip)) {
      codes += " " + code;
      messages += ": made-up fault " + code + "\n\n\t";
    }
    std::printf("\tHealth Status : %s\n\tError Code :%s\n\tError Information %s\n",
                kLevels[host.HealthLevel(chip)], codes.empty() ? " NA" : codes.c_str(),
                codes.empty() ? ": NA" : messages.c_str());
  } else if (type == "proc-mem") {
    for (const int pid : host.Processes(chip))
      std::printf("\tProcess id:%d Process name:python\n", pid);
    if (host.Processes(chip).empty()) std::puts("\tNo process in device.");
  } else {
    return Refuse();
  }
  return 0;
}

int HccnTool(const Host& host, int id, const std::string& topic) {
  for (const Chip& chip : host.chips()) {
    if (chip.id != id || !TouchChip(id) || host.Address(chip).empty()) continue;
    if (topic == "-link") {
      std::printf("link status: %s\n", host.Lists("link_down", id) ? "DOWN" : "UP");
    } else if (topic == "-net_health") {
      std::printf("net health status: %s\n",
                  host.Lists("unreachable", id) ? "Receive timeout" : "Success");
    } else {
      std::printf("ipaddr:%s\nnetmask:255.255.255.0\n", host.Address(chip).c_str());
    }
    return 0;
  }
  std::puts("Get ipconf failed, because no ip was preset there!");
  return 13;
}

int Run(const std::vector<std::string>& words) {
  std::map<std::string, std::string> flags;
  for (size_t i = 1; i < words.size(); ++i)
    flags[words[i]] = i + 1 < words.size() ? words[i + 1] : "";
  if (!TouchDriver()) {
    std::puts("dcmi module initialize failed. ret is -8005");
    return 187;
  }
  const Host host;
  if (words[0].ends_with("hccn_tool")) return HccnTool(host, std::stoi(flags["-i"]), words.at(3));
  if (flags.contains("-i")) {
    const Chip* chip = host.Find(std::stoi(flags["-i"]), std::stoi(flags["-c"]));
    return chip != nullptr && TouchChip(chip->id) ? PrintChip(host, flags["-t"], *chip) : Refuse();
  }
  if (flags.contains("-m")) {
    PrintMap(host);
  } else if (flags["-t"] == "topo") {
    PrintTopo(host);
  } else {
    PrintInfo(host);
  }
  return 0;
}

}  // namespace
}  // namespace coord::fake

int main(int argc, char** argv) { return coord::fake::Run({argv, argv + argc}); }
