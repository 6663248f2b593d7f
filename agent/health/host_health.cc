#include "agent/health/host_health.h"

#include <unistd.h>

#include <algorithm>

#include "common/hardware/merge.h"
#include "common/health/ascend.h"
#include "common/health/nvidia.h"
#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/text/display.h"

namespace coord::health {
namespace {

bool HasName(const v1::Card& card) { return !card.uuid().empty() || !card.serial().empty(); }

bool Answers(const v1::Card& card) { return card.unusable().empty(); }

void SetName(const v1::CardIdentity& name, v1::Card& card) {
  card.set_bus_id(name.bus_id());
  card.set_uuid(name.uuid());
  card.set_serial(name.serial());
}

v1::Card* CardAt(const std::string& bus_id, v1::Topology& host) {
  auto& cards = *host.mutable_cards();
  const auto card = std::ranges::find(cards, bus_id, &v1::Card::bus_id);
  return card == cards.end() ? nullptr : &*card;
}

void MarkLost(v1::Card& card, const std::string& evidence, v1::Topology& host) {
  card.set_withheld(false);
  card.set_unusable("the card is lost: " + evidence);
  v1::HealthProblem& problem = *host.add_health() = LostCard(evidence);
  problem.mutable_card()->set_index(card.index());
}

}  // namespace

bool HostHealth::PollXids(const HealthProblems& events, bool eagerly) {
  const absl::Status before = std::exchange(log_status_, log_.Read(ledger_));
  for (const v1::HealthProblem& event : events) {
    if (const std::optional<uint32_t> xid = XidOf(event))
      ledger_.AddEvent(event.card().bus_id(), *xid, WallNanos());
  }
  const bool repeats_due = eagerly || Clock::now() >= next_repeat_;
  if (ledger_.news() == reported_news_ && (ledger_.changes() == reported_changes_ || !repeats_due))
    return log_status_ != before;
  xids_ = ledger_.Problems();
  reported_news_ = ledger_.news();
  reported_changes_ = ledger_.changes();
  next_repeat_ = Clock::now() + options_.repeat_interval;
  return true;
}

void HostHealth::Annotate(v1::Topology& host) {
  RestoreNames(host);
  MarkDroppedCards(host);
  const HealthProblems problems = conditions_.Update(
      Sift(host), std::ranges::any_of(host.cards(), Answers), {Clock::now(), WallNanos()});
  host.mutable_health()->Assign(problems.begin(), problems.end());
  AddXids(host);
}

// A new worker cannot ask a lost card who it is, and may not even list it.
void HostHealth::RestoreNames(v1::Topology& host) {
  std::map<Slot, v1::CardIdentity> missing = known_;
  for (const v1::Card& card : host.cards()) {
    if (!HasName(card) || card.bus_id().empty()) continue;
    const Slot slot(card.bus_id(), card.ascend().chip_id());
    missing.erase(slot);
    if (!card.withheld()) known_[slot] = IdentityOf("", card);
  }
  const auto restore = [&](const auto& fits) {
    for (v1::Card& card : *host.mutable_cards()) {
      if (HasName(card) || Answers(card)) continue;
      const auto found = std::ranges::find_if(
          missing, [&](const auto& entry) { return fits(card, entry.first, entry.second); });
      if (found == missing.end()) continue;
      SetName(found->second, card);
      missing.erase(found);
    }
  };
  restore([](const v1::Card& card, const Slot& slot, const v1::CardIdentity&) {
    return slot == Slot(card.bus_id(), card.ascend().chip_id());
  });
  restore([](const v1::Card& card, const Slot&, const v1::CardIdentity& name) {
    return card.bus_id().empty() && card.index() == name.index();
  });
  // NVML closes the gap that a card leaves, so the index left over is not the one that it had.
  restore([&](const v1::Card& card, const Slot&, const v1::CardIdentity&) {
    return card.bus_id().empty() && missing.size() == 1;
  });
}

// What shows that a card on the bus is lost, and not just outside this container. Empty: nothing.
std::string HostHealth::WhyDropped(const v1::Card& card, const v1::Topology& host) const {
  for (const v1::HealthProblem& xid : xids_) {
    if (xid.card().bus_id() == card.bus_id() && (IsOffTheBus(xid) || xid.code() == kInitFailed)) {
      return "the kernel log says that the driver has dropped it";
    }
  }
  const auto file = [&](const v1::Card& of, const char* name) {
    return absl::StrCat(options_.pci_devices, "/", of.bus_id(), "/", name);
  };
  uint16_t vendor = 0;
  if (const absl::StatusOr<Fd> config = OpenFile(file(card, "config"), O_RDONLY);
      config.ok() && read(config->get(), &vendor, sizeof vendor) > 0 && vendor == UINT16_MAX) {
    return "it no longer answers on the PCI bus";
  }
  // Another model may be a display card that the driver does not support.
  const absl::StatusOr<std::string> model = ReadFile(file(card, "device"));
  const auto is_twin = [&](const v1::Card& other) {
    return Answers(other) && ReadFile(file(other, "device")) == model;
  };
  if (model.ok() && access(file(card, "driver").c_str(), F_OK) != 0 &&
      std::ranges::any_of(host.cards(), is_twin)) {
    return "the driver has taken the others of its model, but not this one";
  }
  return "";
}

void HostHealth::MarkDroppedCards(v1::Topology& host) const {
  std::map<v1::Card*, std::string> dropped;
  std::set<v1::Vendor> hidden;  // Where cards are hidden, a lost one may be someone else's.
  for (v1::Card& card : *host.mutable_cards()) {
    if (!card.withheld()) continue;
    const std::string why = card.unusable() == kOnlyOnTheBus ? WhyDropped(card, host) : "";
    if (why.empty()) hidden.insert(card.vendor());
    dropped[&card] = why;
  }
  for (const auto& [card, why] : dropped) {
    if (!hidden.contains(card->vendor())) MarkLost(*card, why, host);
  }
  if (hidden.contains(v1::VENDOR_NVIDIA)) return;
  const auto unplaced = [](const v1::Card& card) { return card.bus_id().empty(); };
  for (const v1::HealthProblem& xid : xids_) {
    if (!IsOffTheBus(xid)) continue;
    v1::Card* card = CardAt(xid.card().bus_id(), host);
    if (card == nullptr && std::ranges::none_of(host.cards(), unplaced)) {
      const uint32_t index = host.cards().empty() ? 0 : host.cards().rbegin()->index() + 1;
      card = host.add_cards();
      card->set_index(index);
      card->set_vendor(v1::VENDOR_NVIDIA);
      MarkLost(*card, "it has left the PCI bus", host);
    }
    if (card != nullptr && !HasName(*card)) SetName(xid.card(), *card);
  }
}

// The conditions that concern this agent, each with its card's whole identity.
HealthProblems HostHealth::Sift(const v1::Topology& host) {
  HealthProblems seen;
  std::map<uint32_t, HealthProblems> by_card;
  for (const v1::HealthProblem& problem : host.health())
    (problem.has_card() ? by_card[problem.card().index()] : seen).push_back(problem);
  for (const v1::Card& card : host.cards()) {
    if (!Answers(card) || card.ascend().device_ip().empty()) continue;
    const HealthProblems& own = by_card[card.index()];
    if (std::ranges::count(own, kLinkDown, &v1::HealthProblem::code) > 0) continue;
    seen_working_.insert(kLinkDown);
    if (std::ranges::count(own, kUnreachable, &v1::HealthProblem::code) == 0)
      seen_working_.insert(kUnreachable);
  }
  for (const v1::Card& card : host.cards()) {
    if (card.withheld() && !known_.contains({card.bus_id(), card.ascend().chip_id()})) continue;
    for (v1::HealthProblem& problem : by_card[card.index()]) {
      if (problem.code() == kLinkDown || problem.code() == kUnreachable) {
        if (card.ascend().device_ip().empty()) continue;
        // A host that stands alone has no cables in these ports, and runs its jobs all the same.
        if (!seen_working_.contains(problem.code())) problem.set_severity(v1::SEVERITY_WARNING);
      }
      *problem.mutable_card() = IdentityOf("", card);
      seen.push_back(std::move(problem));
    }
  }
  if (!log_status_.ok()) {
    seen.push_back(MakeProblem(
        "kernel-log", v1::SEVERITY_NOTICE,
        "the kernel log cannot be read, so Xids from before the agent started are unknown",
        "give the agent CAP_SYSLOG and /dev/kmsg, or a syslog file with --kernel-log",
        Printable(log_status_.message())));
  }
  return seen;
}

void HostHealth::AddXids(v1::Topology& host) const {
  for (v1::HealthProblem xid : xids_) {
    const v1::Card* card = xid.has_card() ? CardAt(xid.card().bus_id(), host) : nullptr;
    if (card != nullptr) {
      const bool replaced =
          !xid.card().uuid().empty() && !card->uuid().empty() && xid.card().uuid() != card->uuid();
      if (card->withheld() || replaced) continue;
      *xid.mutable_card() = IdentityOf("", *card);
    } else if (xid.has_card()) {
      if (!IsFault(xid)) continue;
      xid.set_severity(v1::SEVERITY_WARNING);
      absl::StrAppend(xid.mutable_summary(), " (at ", xid.card().bus_id(),
                      ", where no card shows now)");
      xid.clear_card();
    }
    *host.add_health() = std::move(xid);
  }
}

}  // namespace coord::health
