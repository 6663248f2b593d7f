// The made-up host that all stand-ins present. README.md lists its settings.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace coord::fake {

struct Chip {
  int id;  // NVML's index, or Ascend's physical id.
  int logical;
  int board;
  int on_board;
};

class Host {
 public:
  // Reads the file that COORD_FAKE_CARDS names.
  Host();

  std::string Text(const std::string& key, const std::string& otherwise = "") const;
  int Number(const std::string& key, int otherwise) const;
  bool Lists(const std::string& key, int id) const;

  // The values that a list of `id:value` pairs has for `id`, and the first of them as a number.
  std::vector<std::string> Values(const std::string& key, int id) const;
  unsigned Value(const std::string& key, int id, unsigned otherwise = 0) const;

  const std::vector<Chip>& chips() const { return parsed_->chips; }
  const Chip* Find(int board, int on_board) const;
  std::vector<int> Boards() const;

  std::string family() const { return Text("family", "910B"); }
  std::string AscendName() const;
  std::string AscendLink(const Chip& a, const Chip& b) const;
  std::string BusId(const Chip& chip) const;  // In upper case, as vendors print it.
  std::string Cpus(const Chip& chip) const;
  std::string Address(const Chip& chip) const;
  unsigned SuperDeviceId(const Chip& chip) const;
  std::vector<int> Processes(const Chip& chip) const;
  unsigned HealthLevel(const Chip& chip) const;
  std::vector<std::string> FaultCodes(const Chip& chip) const;

 private:
  struct Parsed {
    std::string text;
    std::map<std::string, std::string> settings;
    std::vector<Chip> chips;
  };

  void Parse(const std::string& text);
  std::vector<std::string> Items(const std::string& key) const;
  std::vector<int> Ids(const std::string& key) const;

  std::shared_ptr<const Parsed> parsed_;
};

// Hang or crash if the settings say so; a hang lasts for as long as they do. False: the driver is
// not loaded, or the chip is lost.
bool TouchDriver();
bool TouchChip(int id);

}  // namespace coord::fake
