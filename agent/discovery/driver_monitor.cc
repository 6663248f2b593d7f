#include "agent/discovery/driver_monitor.h"

#include <algorithm>
#include <set>

#include "agent/discovery/visible_devices.h"
#include "common/hardware/identity.h"
#include "common/health/nvidia.h"
#include "common/text/display.h"

namespace coord::discovery {
namespace {

constexpr std::chrono::milliseconds kLongestPause = std::chrono::minutes(5);

// Addresses and links seldom change, but they do.
constexpr uint64_t kRoundsPerDescription = 100;

// A tool starts the driver anew on each run, and a request may take several runs.
constexpr int kToolSlowness = 3;

// The subjects of faults, besides cards' indexes.
constexpr char kListing[] = "listing";
constexpr char kSurvey[] = "survey";
constexpr char kLinks[] = "links";

}  // namespace

DriverMonitor::DriverMonitor(v1::Vendor vendor, const DiscoveryOptions& options, int stop)
    : vendor_(vendor),
      options_(options),
      stop_(stop),
      source_(absl::StrCat("the ", VendorName(vendor), " driver")) {}

std::chrono::milliseconds DriverMonitor::interval() const {
  return source_ == kNpuSmi ? options_.tool_interval
                            : std::min(options_.library_interval, options_.health_interval);
}

Picture DriverMonitor::Sample(bool thorough) {
  if (++rounds_ % kRoundsPerDescription == 0) ForgetDescriptions();
  // An idle worker has nothing to say, unless something has killed it. No card is to blame.
  if (worker_ && worker_->Gone()) worker_.reset();
  const absl::Status started = EnsureWorker();
  AdoptListing();

  std::set<std::string> problems;
  if (!started.ok()) problems.insert(absl::StrCat(source_, ": ", started.message()));
  if (started.ok() && source_ == kNpuSmi) Ask(kSurvey, Request::kSurvey, {}).IgnoreError();

  // If every card hangs, their deadlines must not add up without end.
  Clock::duration waited{};
  v1::Topology picture;
  for (auto& [index, slot] : slots_) {
    const Clock::time_point asked = Clock::now();
    const absl::Status sampled = waited < options_.start_deadline
                                     ? SampleCard(slot, thorough)
                                     : absl::UnavailableError("not asked, as other cards hang");
    slot.described = sampled.ok();
    slot.failing = !sampled.ok() && !absl::IsPermissionDenied(sampled);
    problems.insert(slot.known.problems().begin(), slot.known.problems().end());
    v1::Card& card = *picture.add_cards() = slot.known.cards(0);
    if (card.mig_enabled())
      card.set_unusable("MIG is enabled, and coord gives out whole cards only");
    const auto add_health = [&picture, &card](const v1::HealthProblem& problem) {
      (*picture.add_health() = problem).mutable_card()->set_index(card.index());
    };
    std::ranges::for_each(slot.known.health(), add_health);
    std::ranges::for_each(slot.conditions, add_health);
    if (sampled.ok()) continue;
    waited += Clock::now() - asked;
    card.clear_processes();
    card.clear_health();
    card.set_unusable(Printable(absl::StrCat(source_, ": ", sampled.message())));
    card.set_withheld(absl::IsPermissionDenied(sampled));
    add_health(absl::IsDataLoss(sampled) ? LostCard(card.unusable()) : SilentCard(card.unusable()));
  }
  for (const std::string& problem : problems) picture.add_problems(Printable(problem));
  AddLinks(picture);
  WithholdHiddenCards(options_.environment, picture);
  return {source_, std::move(picture)};
}

std::unique_ptr<WorkerProcess> DriverMonitor::StartProcess() const {
  return std::make_unique<WorkerProcess>(
      std::vector{options_.worker, std::string(VendorName(vendor_)), options_.hccn_conf,
                  options_.fault_codes},
      options_.environment, stop_);
}

absl::Status DriverMonitor::EnsureWorker() {
  if (worker_) return absl::OkStatus();
  if (AwaitEither(stop_, -1, {}) >= 0) return absl::CancelledError("discovery was stopped");
  RETURN_IF_ERROR(CheckRecovery(kListing, Request::kList, {}));
  worker_ = StartProcess();
  absl::StatusOr<v1::Topology> listing = AskWorker(kListing, Request::kList, {});
  listing_status_ = listing.status();
  RETURN_IF_ERROR(listing_status_);
  listing_ = *std::move(listing);
  // A worker hears a card's Xids only once it has examined the card.
  for (auto& [index, slot] : slots_) slot.examine_at = {};
  source_ = (*listing_.mutable_labels())[kSourceLabel];
  return absl::OkStatus();
}

absl::StatusOr<v1::Topology> DriverMonitor::Ask(const std::string& subject, Request request,
                                                const v1::Topology& about) {
  RETURN_IF_ERROR(CheckRecovery(subject, request, about));
  RETURN_IF_ERROR(EnsureWorker());
  return AskWorker(subject, request, about);
}

absl::StatusOr<v1::Topology> DriverMonitor::AskWorker(const std::string& subject, Request request,
                                                      const v1::Topology& about) {
  const int slowness = source_ == kNpuSmi ? kToolSlowness : 1;
  worker_->Send(
      request, about.SerializeAsString(),
      request == Request::kList ? options_.start_deadline : slowness * options_.card_deadline);
  absl::StatusOr<v1::Topology> reply = worker_->Receive();
  if (!reply.ok() && request == Request::kList) worker_->Kill();
  if (!worker_->running()) {
    faults_[subject] = {reply.status(), std::move(worker_), options_.retry_pause,
                        Clock::now() + options_.retry_pause};
  }
  return reply;
}

// OK if the subject has no fault, or its retry has been answered. Never waits.
absl::Status DriverMonitor::CheckRecovery(const std::string& subject, Request request,
                                          const v1::Topology& about) {
  const auto found = faults_.find(subject);
  if (found == faults_.end()) return absl::OkStatus();
  Fault& fault = found->second;
  if (fault.process->running() && fault.process->Settled()) {
    const bool succeeded = fault.process->Receive().ok();
    if (succeeded || (fault.process->running() && request != Request::kList)) {
      faults_.erase(found);
      return absl::OkStatus();
    }
    fault.process->Kill();
    fault.pause = std::min(fault.pause * 2, kLongestPause);
    fault.retry_at = Clock::now() + fault.pause;
  } else if (!fault.process->running() && Clock::now() >= fault.retry_at && fault.process->Gone()) {
    fault.process = StartProcess();
    fault.process->Send(request, about.SerializeAsString(), options_.start_deadline);
    fault.retry_at = Clock::now() + fault.pause;
  }
  return fault.reason;
}

void DriverMonitor::AdoptListing() {
  std::string listing = listing_.SerializeAsString();
  if (listing == adopted_listing_) return;
  adopted_listing_ = std::move(listing);
  // When a card vanishes, the others may be renumbered: nothing known by index still holds.
  for (auto& [index, slot] : slots_) {
    slot = {.listed = false};
    v1::Card& card = *slot.known.add_cards();
    card.set_index(index);
    card.set_vendor(vendor_);
  }
  for (const v1::Card& card : listing_.cards()) {
    Slot& slot = slots_[card.index()] = {.ids = card};
    *slot.known.add_cards() = card;
  }
  links_.Clear();
  linked_cards_.clear();
}

void DriverMonitor::ForgetDescriptions() {
  // A library may remember a card as lost for as long as it stays loaded.
  if (std::ranges::any_of(slots_, [](const auto& item) { return item.second.failing; })) {
    for (auto& [index, slot] : slots_) {
      if (worker_ && slot.described) Examine(slot);  // For the Xids that the worker holds.
    }
    worker_.reset();
  }
  for (auto& [index, slot] : slots_) slot.described = false;
  linked_cards_.clear();
}

absl::Status DriverMonitor::SampleCard(Slot& slot, bool thorough) {
  if (!slot.listed) return absl::UnavailableError("the card is no longer listed");
  const std::string level = slot.known.cards(0).health();
  v1::Topology ids;
  if (!slot.described) *ids.add_cards() = slot.ids;
  ASSIGN_OR_RETURN(slot.known, Ask(absl::StrCat(slot.ids.index()),
                                   slot.described ? Request::kSample : Request::kDescribe,
                                   slot.described ? slot.known : ids));
  if (thorough || Clock::now() >= slot.examine_at || level != slot.known.cards(0).health())
    Examine(slot);
  return absl::OkStatus();
}

// A failure here leaves the card usable: if the card is at fault, the next sample shows it.
void DriverMonitor::Examine(Slot& slot) {
  constexpr char kUnread[] = "health-unread";
  v1::Topology one;
  *one.add_cards() = slot.known.cards(0);
  const absl::StatusOr<v1::Topology> examined =
      Ask(absl::StrCat("health ", slot.ids.index()), Request::kExamine, one);
  slot.examine_at = Clock::now() + options_.health_interval;
  if (!examined.ok()) {
    if (std::ranges::count(slot.conditions, kUnread, &v1::HealthProblem::code) > 0) return;
    slot.conditions.push_back(
        MakeProblem(kUnread, v1::SEVERITY_WARNING, "the card's health cannot be read",
                    "run coordctl check on the card", Printable(examined.status().message())));
    return;
  }
  slot.conditions.clear();
  for (v1::HealthProblem problem : examined->health()) {
    problem.mutable_card()->set_bus_id(one.cards(0).bus_id());
    (XidOf(problem) ? events_ : slot.conditions).push_back(std::move(problem));
  }
}

void DriverMonitor::AddLinks(v1::Topology& picture) {
  std::vector<uint32_t> sound;
  for (const auto& [index, slot] : slots_) {
    if (slot.described) sound.push_back(index);
  }
  if (sound.size() < 2) return;
  if (sound != linked_cards_) {
    v1::Topology cards;
    for (const uint32_t index : sound) *cards.add_cards() = slots_[index].known.cards(0);
    // Like the survey, the tool's matrix touches every card, so it would hang too.
    const absl::StatusOr<v1::Topology> linked =
        faults_.contains(kSurvey) ? faults_[kSurvey].reason : Ask(kLinks, Request::kLink, cards);
    if (linked.ok()) {
      links_ = *linked;
    } else if (links_.links().empty()) {
      links_.clear_problems();
      links_.add_problems(
          Printable(absl::StrCat(source_, ": cannot read the links: ", linked.status().message())));
    }
    if (!faults_.contains(kLinks) && !faults_.contains(kSurvey)) linked_cards_ = sound;
  }
  *picture.mutable_links() = links_.links();
  picture.mutable_problems()->MergeFrom(links_.problems());
  // npu-smi prints each card's CPUs beside its links.
  for (const v1::Card& linked : links_.cards()) {
    for (v1::Card& card : *picture.mutable_cards()) {
      if (card.index() == linked.index()) card.set_cpus(linked.cpus());
    }
  }
}

}  // namespace coord::discovery
