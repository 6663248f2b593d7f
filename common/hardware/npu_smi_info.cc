#include "common/hardware/npu_smi_info.h"

#include <re2/re2.h>

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/hardware/identity.h"

namespace coord {
namespace {

constexpr LazyRE2 kVersion = {R"((?i)^\| ?npu-smi (\S+))"};
constexpr LazyRE2 kHeader = {R"((?i)^\| ?NPU(?: ID)? [| ]*Name [| ]*Health)"};
constexpr LazyRE2 kProcessHeader = {R"((?i)^\| ?NPU.*Process id)"};
// Card, name and health. The 950 gives the card a cell of its own.
constexpr LazyRE2 kFirstRow = {R"(\| ?(\d+) (?:\| )?([^|]*[^| ]) ?\| ?([A-Za-z/]+) ?\|.*\|)"};
// Chip, a second id, bus id and usage. The 950 leaves two cells blank instead of the ids.
constexpr LazyRE2 kSecondRow = {
    R"(\| ?(?:(\d+)(?: ([^| ]+))?|\|) ?\| ?(\w+:\S+\.\d|N/?A|-) ?\|([^|]*)\|)"};

// The first release that always prints the processes of training chips.
constexpr int kReleaseWithProcesses = 24;

bool IsBorder(const Line& line) {
  return absl::StartsWith(line.text, "+") &&
         line.text.find_first_not_of("+-= ") == std::string::npos;
}

class InfoReader {
 public:
  explicit InfoReader(Lines& lines) : lines_(lines) {}

  absl::StatusOr<v1::Topology> Read() {
    RETURN_IF_ERROR(ReadHeader());
    while (AtRow() && !Next(*kProcessHeader)) RETURN_IF_ERROR(ReadChip());
    if (topology_.cards().empty()) return LineError(*last_, "the table ends before its first chip");
    if (AtRow()) {
      ReadProcesses();
    } else if (!IsBorder(*last_)) {
      Doubt("the table has no closing border, so it is cut short and chips may be missing");
    } else if (!absl::StrContains(last_->text, '=') || !absl::EndsWith(last_->text, "+")) {
      return LineError(*last_, "the table is cut short: more chips should follow");
    } else if (ExpectsProcesses()) {
      Doubt("no process table follows; if the text is cut short here, chips may be missing");
    }
    return topology_;
  }

 private:
  const Line& Take() { return *(last_ = &TakeLine(lines_)); }
  bool Next(const RE2& pattern) const {
    return !lines_.empty() && RE2::PartialMatch(lines_[0].text, pattern);
  }

  // Skips borders, and says whether a row of this output is next.
  bool AtRow() {
    while (!lines_.empty() && IsBorder(lines_[0]) && !OpensNextTable()) Take();
    return !lines_.empty() && lines_[0].text[0] == '|' && !StartsNpuSmiInfo(lines_[0]);
  }

  bool OpensNextTable() const {
    return lines_.size() > 1 && RE2::PartialMatch(lines_[1].text, *kVersion);
  }

  void Doubt(absl::string_view why) {
    topology_.add_problems(absl::StrCat("line ", last_->number, ": ", why));
  }

  bool ExpectsProcesses() const {
    int release = 0;
    return has_hbm_ && absl::SimpleAtoi(version_.substr(0, 2), &release) &&
           release >= kReleaseWithProcesses;
  }

  absl::Status ReadHeader() {
    static constexpr LazyRE2 kDriver = {R"((?i)Version: ?([^ |]+))"};
    if (Next(*kVersion)) RE2::PartialMatch(Take().text, *kDriver, &version_);
    AtRow();
    if (!Next(*kHeader)) return LineError(*last_, "the header 'NPU Name Health' should follow");
    Take();
    static constexpr LazyRE2 kSecondHeader = {"(?i)Bus-Id"};
    if (!Next(*kSecondHeader)) return LineError(*last_, "the header 'Chip Bus-Id' should follow");
    const std::string& titles = Take().text;
    has_physical_id_ = absl::StrContains(titles, "Phy-ID");
    has_hbm_ = absl::StrContains(titles, "HBM");
    return absl::OkStatus();
  }

  absl::Status ReadChip() {
    static constexpr LazyRE2 kLastPair = {R"((\d{1,9}) ?/ ?(\d{1,9}) ?$)"};
    uint32_t card_id = 0;
    std::string name;
    std::string health;
    if (!RE2::FullMatch(Take().text, *kFirstRow, &card_id, &name, &health)) {
      return ForeignText({last_, 1}, "a whole row with a card's id, name and health");
    }
    if (lines_.empty()) return LineError(*last_, "the table is cut short in the middle of a chip");
    std::string chip_id;
    std::string second_id;
    std::string bus_id;
    std::string usage;
    if (!RE2::FullMatch(Take().text, *kSecondRow, &chip_id, &second_id, &bus_id, &usage)) {
      return ForeignText({last_, 1}, "a whole row with a chip's id, bus id and memory");
    }
    if (topology_.cards_size() == kMaxCards) {
      return LineError(*last_, absl::StrCat("more than ", kMaxCards, " chips"));
    }

    v1::Card& card = *topology_.add_cards();
    v1::AscendChip& chip = *card.mutable_ascend();
    SetAscendModel(name, card);
    card.set_health(health);
    card.set_bus_id(ParseBusId(bus_id));
    card.set_driver_version(version_);
    uint32_t id = 0;
    chip.set_card_id(card_id);
    chip.set_chip_id(absl::SimpleAtoi(chip_id, &id) ? id : 0);
    if (absl::SimpleAtoi(second_id, &id)) {
      has_physical_id_ ? chip.set_physical_id(id) : chip.set_logical_id(id);
    }
    if (has_physical_id_ && absl::StrContains(name, "910")) chip.set_family(v1::ASCEND_FAMILY_A3);
    uint64_t used_mib = 0;
    uint64_t total_mib = 0;
    if (RE2::PartialMatch(usage, *kLastPair, &used_mib, &total_mib) && total_mib > 0) {
      card.set_memory_used_bytes(used_mib << 20);
      card.set_memory_bytes(total_mib << 20);
    }
    return absl::OkStatus();
  }

  void ReadProcesses() {
    static constexpr LazyRE2 kIdle = {R"((?i)No running processes found in NPU (\d+))"};
    static constexpr LazyRE2 kProcess = {
        R"(^\| ?(\d+)(?: (?:\| )?(\d+))? ?\| ?(\d+) ?\| ?([^|]*?) ?\|.*\|$)"};
    std::set<uint32_t> unmentioned;
    for (const v1::Card& card : topology_.cards()) unmentioned.insert(card.ascend().card_id());
    Take();
    while (AtRow()) {
      const std::string& row = Take().text;
      uint32_t card_id = 0;
      std::string chip_id;
      uint32_t pid = 0;
      std::string command;
      if (RE2::PartialMatch(row, *kProcess, &card_id, &chip_id, &pid, &command)) {
        for (v1::Card& card : *topology_.mutable_cards()) {
          if (card.ascend().card_id() != card_id) continue;
          if (!chip_id.empty() && chip_id != absl::StrCat(card.ascend().chip_id())) continue;
          v1::CardProcess& process = *card.add_processes();
          process.set_pid(pid);
          process.set_command(command);
        }
      } else if (!RE2::PartialMatch(row, *kIdle, &card_id)) {
        continue;
      }
      unmentioned.erase(card_id);
    }
    if (!unmentioned.empty() || !IsBorder(*last_)) {
      Doubt("the process table is cut short, so processes may be missing");
    }
  }

  Lines& lines_;
  const Line* last_ = nullptr;
  std::string version_;
  bool has_physical_id_ = false;
  bool has_hbm_ = false;
  v1::Topology topology_;
};

}  // namespace

bool StartsNpuSmiInfo(const Line& line) {
  return RE2::PartialMatch(line.text, *kVersion) || RE2::PartialMatch(line.text, *kHeader);
}

absl::Status RefuseStrayChipRow(const Line& line) {
  if (!RE2::FullMatch(line.text, *kSecondRow)) return absl::OkStatus();
  return LineError(line, "this chip is cut off from the header of `npu-smi info`");
}

absl::StatusOr<v1::Topology> TakeNpuSmiInfo(Lines& lines) { return InfoReader(lines).Read(); }

}  // namespace coord
