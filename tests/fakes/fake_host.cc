#include "tests/fakes/fake_host.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <sstream>

namespace coord::fake {
namespace {

void Pause() { usleep(50'000); }

void Crash() {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  signal(SIGSEGV, SIG_DFL);
  raise(SIGSEGV);
}

std::string ReadSettings() {
  const char* path = std::getenv("COORD_FAKE_CARDS");
  const int file = path == nullptr ? -1 : open(path, O_RDONLY | O_CLOEXEC);
  std::string text;
  if (file < 0) return text;
  char block[4096];
  for (ssize_t count = 0; (count = read(file, block, sizeof block)) > 0;) text.append(block, count);
  close(file);
  return text;
}

}  // namespace

// Parsing on every call would drown the agent's own cost in the benchmarks.
Host::Host() {
  thread_local std::shared_ptr<const Parsed> latest;
  const std::string text = ReadSettings();
  parsed_ = latest;
  if (parsed_ == nullptr || parsed_->text != text) Parse(text);
  latest = parsed_;
}

void Host::Parse(const std::string& text) {
  const auto parsed = std::make_shared<Parsed>(Parsed{text});
  parsed_ = parsed;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    parsed->settings[word.substr(0, equals)] = word.substr(equals + 1);
  }
  std::vector<int> ids = Ids("ids");
  for (int id = 0; !parsed_->settings.contains("ids") && id < Number("cards", 8); ++id)
    ids.push_back(id);
  const int per_board = family() == "A3" || family() == "310P" ? 2 : 1;
  for (const int id : ids) {
    const int board = family() == "310P" ? 1536 + 256 * (id / 2) : id / per_board;
    parsed->chips.push_back({id, static_cast<int>(chips().size()), board, id % per_board});
  }
}

std::string Host::Text(const std::string& key, const std::string& otherwise) const {
  return parsed_->settings.contains(key) ? parsed_->settings.at(key) : otherwise;
}

int Host::Number(const std::string& key, int otherwise) const {
  return parsed_->settings.contains(key) ? std::stoi(parsed_->settings.at(key)) : otherwise;
}

std::vector<std::string> Host::Items(const std::string& key) const {
  std::vector<std::string> items;
  if (!parsed_->settings.contains(key)) return items;
  std::istringstream list(Text(key));
  for (std::string item; std::getline(list, item, key == "cpus" ? '/' : ',');)
    items.push_back(item);
  return items;
}

std::vector<int> Host::Ids(const std::string& key) const {
  std::vector<int> ids;
  for (const std::string& item : Items(key)) {
    const int last = std::stoi(item.substr(item.find('-') + 1));
    for (int id = std::stoi(item); id <= last; ++id) ids.push_back(id);
  }
  return ids;
}

bool Host::Lists(const std::string& key, int id) const {
  return parsed_->settings.contains(key) && std::ranges::count(Ids(key), id) > 0;
}

std::vector<std::string> Host::Values(const std::string& key, int id) const {
  std::vector<std::string> values;
  for (const std::string& item : Items(key)) {
    if (std::stoi(item) == id) values.push_back(item.substr(item.find(':') + 1));
  }
  return values;
}

unsigned Host::Value(const std::string& key, int id, unsigned otherwise) const {
  const std::vector<std::string> values = Values(key, id);
  return values.empty() ? otherwise : std::stoul(values[0], nullptr, 0);
}

const Chip* Host::Find(int board, int on_board) const {
  for (const Chip& chip : chips()) {
    if (chip.board == board && chip.on_board == on_board) return &chip;
  }
  return nullptr;
}

std::vector<int> Host::Boards() const {
  std::vector<int> boards;
  for (const Chip& chip : chips()) {
    if (chip.on_board == 0) boards.push_back(chip.board);
  }
  return boards;
}

std::string Host::AscendName() const {
  return family() == "A3" ? "Ascend910" : family() == "910A" ? "910A" : family() + "3";
}

std::string Host::AscendLink(const Chip& a, const Chip& b) const {
  if (a.id == b.id) return "X";
  if (family() == "A3") return a.board == b.board ? "SIO" : "HCCS_SW";
  if (family() == "310P") return "PHB";
  const int group = family() == "910A" ? 4 : 8;
  return a.id / group == b.id / group ? "HCCS" : "SYS";
}

std::string Host::BusId(const Chip& chip) const {
  const std::vector<std::string> buses = Items("buses");
  const int slot = family() == "310P" ? chip.id / 2 : chip.id;
  char text[32];
  std::snprintf(text, sizeof text, "0000:%02X:00.0",
                buses.empty() ? 0xa0 + slot : std::stoi(buses.at(slot), nullptr, 16));
  return text;
}

std::string Host::Cpus(const Chip& chip) const {
  const std::vector<std::string> sets = Items("cpus");
  return sets.empty() ? "" : sets[chip.logical * sets.size() / chips().size()];
}

std::string Host::Address(const Chip& chip) const {
  const std::string prefix = Text("ip_prefix", "192.168." + Text("host", "0") + ".");
  return prefix == "none" || family() == "310P" ? "" : prefix + std::to_string(100 + chip.id);
}

unsigned Host::SuperDeviceId(const Chip& chip) const {
  return Number("host", 0) << 22 | chip.board << 18 | chip.on_board << 16 | chip.id;
}

std::vector<int> Host::Processes(const Chip& chip) const {
  std::vector<int> pids;
  for (const std::string& pid : Values("processes", chip.id)) pids.push_back(std::stoi(pid));
  return pids;
}

unsigned Host::HealthLevel(const Chip& chip) const {
  if (Lists("critical", chip.id)) return 3;
  return Lists("alarm", chip.id) ? 2 : Lists("warning", chip.id);
}

std::vector<std::string> Host::FaultCodes(const Chip& chip) const {
  std::vector<std::string> codes = Values("codes", chip.id);
  if (Lists("link_down", chip.id)) codes.emplace_back("81078603");
  return codes;
}

bool TouchDriver() {
  while (Host().Text("driver") == "hang") Pause();
  const std::string state = Host().Text("driver");
  if (state == "crash") Crash();
  return state != "unloaded";
}

bool TouchChip(int id) {
  Host host;
  for (; host.Lists("hang", id); host = Host()) Pause();
  if (host.Lists("crash", id)) Crash();
  return !host.Lists("lost", id);
}

}  // namespace coord::fake
