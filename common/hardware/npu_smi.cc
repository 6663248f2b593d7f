#include "common/hardware/npu_smi.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/hardware/identity.h"
#include "common/hardware/lines.h"
#include "common/hardware/link_matrix.h"
#include "common/hardware/npu_smi_info.h"
#include "common/text/display.h"

namespace coord {
namespace {

constexpr LazyRE2 kCommand = {"npu-smi +info"};

std::string KeyOf(const Line& line) { return SplitField(line).value_or(Field()).key; }
bool StartsList(absl::string_view key) { return key == "total count" || key == "card count"; }

// A run of "Key : value" lines.
class Record {
 public:
  // Ends where a key repeats, or another output begins.
  explicit Record(Lines& lines) {
    do {
      last_ = &TakeLine(lines);
      const Field field = SplitField(*last_).value_or(Field());
      values_.emplace(field.key, field.value == "NA" ? "" : field.value);
    } while (!lines.empty() && Continues(lines[0]));
  }

  bool Has(const std::string& key) const { return values_.contains(key); }
  std::string Text(const std::string& key) const { return Has(key) ? values_.at(key) : ""; }

  absl::StatusOr<uint32_t> Number(const std::string& key) const {
    uint32_t number = 0;
    if (absl::SimpleAtoi(Text(key), &number)) return number;
    return CutShort(key);
  }

  absl::Status CutShort(absl::string_view key) const {
    return LineError(*last_, absl::StrCat("the output ends here without a valid '", key, "'"));
  }

 private:
  bool Continues(const Line& line) const {
    const std::string key = KeyOf(line);
    return !key.empty() && !Has(key) && key != "npu id" && key != "sdid" && !StartsList(key) &&
           !RE2::PartialMatch(line.text, *kCommand);
  }

  std::map<std::string, std::string> values_;
  const Line* last_ = nullptr;
};

// Adds each chip of the board that `record` describes.
absl::Status AddBoard(const Record& record, v1::Topology& topology) {
  ASSIGN_OR_RETURN(const uint32_t card_id, record.Number("npu id"));
  ASSIGN_OR_RETURN(const uint32_t chips, record.Number("chip count"));
  if (uint64_t{chips} + topology.cards_size() > kMaxCards) return record.CutShort("chip count");
  for (uint32_t chip = 0; chip < chips; ++chip) {
    v1::Card& card = *topology.add_cards();
    card.mutable_ascend()->set_card_id(card_id);
    card.mutable_ascend()->set_chip_id(chip);
    card.set_serial(record.Text("serial number"));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Topology> TakeList(Lines& lines) {
  const Line& header = lines[0];
  ASSIGN_OR_RETURN(const uint32_t total, Record(lines).Number(KeyOf(header)));
  v1::Topology topology;
  for (uint32_t listed = 0; listed < total; ++listed) {
    if (lines.empty() || KeyOf(lines[0]) != "npu id") {
      return LineError(header, absl::StrCat("the list is cut short: it counts ",
                                            Count(total, "card"), " but lists ", listed));
    }
    RETURN_IF_ERROR(AddBoard(Record(lines), topology));
  }
  return topology;
}

absl::StatusOr<v1::Topology> ReadBoard(const Record& record) {
  v1::Topology topology;
  if (record.Has("chip id")) {
    ASSIGN_OR_RETURN(const uint32_t card_id, record.Number("npu id"));
    ASSIGN_OR_RETURN(const uint32_t chip_id, record.Number("chip id"));
    if (!record.Has("pcie bus info")) return record.CutShort("pcie bus info");
    v1::Card& card = *topology.add_cards();
    card.mutable_ascend()->set_card_id(card_id);
    card.mutable_ascend()->set_chip_id(chip_id);
    SetAscendModel(record.Text("chip name"), card);
    const std::string die = absl::StrReplaceAll(record.Text("vdie id"), {{" ", "-"}});
    if (die.find_first_not_of("0-") != std::string::npos) card.set_uuid(die);
  } else {
    RETURN_IF_ERROR(AddBoard(record, topology));
  }
  for (v1::Card& card : *topology.mutable_cards()) {
    card.set_driver_version(record.Text("software version"));
    uint32_t device = 0;
    if (absl::SimpleHexAtoi(record.Text("pci device id"), &device)) {
      card.mutable_ascend()->set_family(AscendFamilyOfPciDevice(device));
    }
  }
  // A board has the address of its first chip.
  const std::string address = record.Text("pcie bus info");
  if (!address.empty() && ParseBusId(address).empty()) return record.CutShort("pcie bus info");
  if (!topology.cards().empty()) topology.mutable_cards(0)->set_bus_id(ParseBusId(address));
  return topology;
}

// The output does not name its chip. The command line does, and so do the bits of the SDID.
absl::StatusOr<v1::Topology> TakeSuperPod(Lines& lines, const std::string& command) {
  static constexpr LazyRE2 kCardFlag = {R"(spod-info.* -i ?(\d+))"};
  static constexpr LazyRE2 kChipFlag = {R"( -c ?(\d+))"};
  const Record record(lines);
  ASSIGN_OR_RETURN(const uint32_t sdid, record.Number("sdid"));
  ASSIGN_OR_RETURN(const uint32_t pod, record.Number("super pod id"));
  RETURN_IF_ERROR(record.Number("server index").status());
  v1::Topology topology;
  if (sdid == UINT32_MAX || pod == UINT32_MAX) return topology;
  uint32_t card_id = (sdid >> 18) & 0xf;
  uint32_t chip_id = (sdid >> 16) & 0x3;
  if (RE2::PartialMatch(command, *kCardFlag, &card_id)) {
    RE2::PartialMatch(command, *kChipFlag, &chip_id);
  }
  v1::AscendChip& chip = *topology.add_cards()->mutable_ascend();
  chip.set_card_id(card_id);
  chip.set_chip_id(chip_id);
  chip.set_super_device_id(sdid);
  chip.set_super_pod_id(pod);
  return topology;
}

absl::StatusOr<v1::Topology> TakeMap(Lines& lines) {
  static constexpr LazyRE2 kRow = {R"(-?\d+( .*)?)"};
  const Line& header = TakeLine(lines);
  // Releases differ in their columns. Every title ends in "ID", but for the last: the name.
  std::vector<std::string> titles(1);
  for (const std::string& word : Words(absl::AsciiStrToLower(header.text))) {
    titles.back() += word;
    if (absl::EndsWith(word, "id")) titles.emplace_back();
  }
  v1::Topology topology;
  while (!lines.empty() && RE2::FullMatch(lines[0].text, *kRow)) {
    const Line& line = TakeLine(lines);
    const std::vector<std::string> cells = Words(line.text);
    if (cells.size() < titles.size()) return LineError(line, "the row is cut short");
    const std::string name = absl::StrJoin(cells.begin() + titles.size() - 1, cells.end(), " ");
    if (absl::StartsWithIgnoreCase("Mcu", name)) continue;
    if (topology.cards_size() == kMaxCards) {
      return LineError(line, absl::StrCat("more than ", kMaxCards, " chips"));
    }
    v1::Card& card = *topology.add_cards();
    v1::AscendChip& chip = *card.mutable_ascend();
    SetAscendModel(name, card);
    for (size_t i = 0; i + 1 < titles.size(); ++i) {
      uint32_t id = 0;
      if (!absl::SimpleAtoi(cells[i], &id)) continue;
      if (titles[i] == "npuid") chip.set_card_id(id);
      if (titles[i] == "chipid") chip.set_chip_id(id);
      if (titles[i] == "chiplogicid") chip.set_logical_id(id);
      if (titles[i] == "chipphy-id") chip.set_physical_id(id);
    }
    if (!chip.has_card_id()) return ForeignText({&line, 1}, "a chip with a card id");
    if (chip.has_physical_id() && absl::EndsWith(name, "910")) {
      chip.set_family(v1::ASCEND_FAMILY_A3);
    }
  }
  if (topology.cards().empty()) return LineError(header, "the table ends before its first chip");
  return topology;
}

absl::StatusOr<v1::Topology> TakeTopo(Lines& lines) {
  const bool physical = absl::StartsWithIgnoreCase(lines[0].text, "Phy-ID");
  ASSIGN_OR_RETURN(v1::Topology topology, TakeLinkMatrix(lines, v1::VENDOR_ASCEND));
  for (v1::Card& card : *topology.mutable_cards()) {
    v1::AscendChip& chip = *card.mutable_ascend();
    physical ? chip.set_physical_id(card.index()) : chip.set_card_id(card.index());
  }
  return topology;
}

// The N of each davinciN in a line of `ls /dev` or `ls -l /dev`.
std::vector<uint32_t> DeviceFiles(const Line& line) {
  static constexpr LazyRE2 kListing = {R"(c[-rwx]{9}.*|[\w/][\w/.:-]*( [\w/][\w/.:-]*)*)"};
  static constexpr LazyRE2 kDevice = {R"((?:/dev/)?davinci(\d{1,3}))"};
  std::vector<uint32_t> ids;
  if (!absl::StrContains(line.text, "davinci") || !RE2::FullMatch(line.text, *kListing)) return ids;
  for (const std::string& word : Words(line.text)) {
    uint32_t id = 0;
    if (RE2::FullMatch(word, *kDevice, &id)) ids.push_back(id);
  }
  return ids;
}

class Scanner {
 public:
  explicit Scanner(absl::string_view file) : file_(file) {}

  absl::StatusOr<std::vector<NpuSmiOutput>> Scan(Lines all) {
    for (Lines lines = all; !lines.empty();) RETURN_IF_ERROR(TakeNext(lines));
    if (!devices_.empty()) {
      v1::Topology topology;
      for (const uint32_t id : devices_)
        topology.add_cards()->mutable_ascend()->set_physical_id(id);
      RETURN_IF_ERROR(Add(NpuSmiOutput::kDevices, *first_device_, topology));
    }
    const auto unused = [](const NpuSmiOutput& o) { return o.kind == NpuSmiOutput::kUnused; };
    if (!std::ranges::all_of(outputs_, unused)) return std::move(outputs_);
    if (!refusal_.ok()) return refusal_;
    return ForeignText(all,
                       "the output of `npu-smi info`, alone or with -l, -m, -t topo, -t board or "
                       "-t spod-info");
  }

 private:
  absl::Status TakeNext(Lines& lines) {
    static constexpr LazyRE2 kMapHeader = {"(?i)NPU ID .*Chip Name"};
    static constexpr LazyRE2 kFailure = {
        R"((?i)^(Invalid (card|chip) id|dcmi mod\w+ initialize failed|This device does not support))"
        "|npu-smi: .*not found"};
    const Line& line = lines[0];
    const std::string key = KeyOf(line);
    if (StartsNpuSmiInfo(line)) return Add(NpuSmiOutput::kInfo, line, TakeNpuSmiInfo(lines));
    if (RE2::FullMatch(line.text, *kMapHeader))
      return Add(NpuSmiOutput::kMap, line, TakeMap(lines));
    if (IsLinkMatrixHeader(line, v1::VENDOR_ASCEND)) {
      return Add(NpuSmiOutput::kTopo, line, TakeTopo(lines));
    }
    if (StartsList(key)) return Add(NpuSmiOutput::kList, line, TakeList(lines));
    if (key == "sdid") {
      return Add(NpuSmiOutput::kSuperPod, line, TakeSuperPod(lines, std::exchange(command_, "")));
    }
    if (key == "npu id" || key == "health status") return TakeRecord(lines);

    TakeLine(lines);
    if (RE2::PartialMatch(line.text, *kFailure)) {
      return Skip(line, absl::StrCat("npu-smi failed: ", Quoted(line.text)));
    }
    if (RE2::PartialMatch(line.text, *kCommand)) command_ = line.text;
    for (const uint32_t id : DeviceFiles(line)) {
      if (devices_.empty()) first_device_ = &line;
      devices_.insert(id);
    }
    RETURN_IF_ERROR(RefuseStrayChipRow(line));
    return RefuseStrayMatrixRow(line, v1::VENDOR_ASCEND);
  }

  absl::Status TakeRecord(Lines& lines) {
    const Line& first = lines[0];
    const Record record(lines);
    if (record.Has("health status") || record.Has("health")) {
      return Skip(first,
                  "`npu-smi info -t health` says nothing about topology; give `npu-smi info` or "
                  "`npu-smi info -t topo`");
    }
    for (const char* key : {"software version", "chip type", "board id", "pcie bus info"}) {
      if (record.Has(key)) return Add(NpuSmiOutput::kBoard, first, ReadBoard(record));
    }
    return Skip(first,
                "this is part of an npu-smi output, or one that says nothing about topology");
  }

  absl::Status Skip(const Line& line, absl::string_view why) {
    const absl::Status reason = LineError(line, why);
    refusal_.Update(reason);
    v1::Topology topology;
    topology.add_problems(std::string(reason.message()));
    return Add(NpuSmiOutput::kUnused, line, topology);
  }

  absl::Status Add(NpuSmiOutput::Kind kind, const Line& line, absl::StatusOr<v1::Topology> read) {
    RETURN_IF_ERROR(read.status());
    for (v1::Card& card : *read->mutable_cards()) card.set_vendor(v1::VENDOR_ASCEND);
    for (std::string& problem : *read->mutable_problems()) {
      problem = absl::StrCat(file_, ": ", problem);
    }
    outputs_.push_back({kind, absl::StrCat(file_, ": line ", line.number), *std::move(read)});
    return absl::OkStatus();
  }

  absl::string_view file_;
  std::vector<NpuSmiOutput> outputs_;
  std::string command_;  // The latest npu-smi command line.
  std::set<uint32_t> devices_;
  const Line* first_device_ = nullptr;
  absl::Status refusal_;  // Why the first unused output was left out.
};

}  // namespace

absl::StatusOr<std::vector<NpuSmiOutput>> ParseNpuSmi(absl::string_view file,
                                                      absl::string_view text) {
  const absl::StatusOr<std::vector<Line>> lines = CleanLines(text);
  RETURN_IF_ERROR(WithContext(lines.status(), file));
  absl::StatusOr<std::vector<NpuSmiOutput>> outputs = Scanner(file).Scan(*lines);
  RETURN_IF_ERROR(WithContext(outputs.status(), file));
  return outputs;
}

absl::StatusOr<std::vector<uint32_t>> ParseNpuSmiProcesses(absl::string_view text) {
  static constexpr LazyRE2 kProcess = {R"((?i)Process id ?: ?(\d+))"};
  ASSIGN_OR_RETURN(const std::vector<Line> lines, CleanLines(text));
  std::vector<uint32_t> pids;
  for (const Line& line : lines) {
    uint32_t pid = 0;
    if (RE2::PartialMatch(line.text, *kProcess, &pid)) pids.push_back(pid);
  }
  if (pids.empty() && !absl::StrContains(text, "No process")) {
    return ForeignText(lines, "a list of processes");
  }
  return pids;
}

}  // namespace coord
