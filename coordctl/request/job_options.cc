#include "coordctl/request/job_options.h"

#include <sys/stat.h>

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/flags/values.h"
#include "common/job/environment.h"
#include "common/job/inherit.h"
#include "common/os/host.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/index_list.h"
#include "common/time/time.h"
#include "coordctl/request/hosts.h"
#include "coordctl/request/upload.h"

namespace coord::cli {
namespace {

constexpr char kFrameworks[] = "torch, mpi, horovod, horovod-gloo, jax, tensorflow, mindspore, ray";

using Strings = google::protobuf::RepeatedPtrField<std::string>;

Flags::Setter CountInto(v1::JobSpec& spec, void (v1::JobSpec::*set)(uint32_t)) {
  return [&spec, set](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const uint32_t count, ParseCount(text));
    (spec.*set)(count);
    return absl::OkStatus();
  };
}

Flags::Setter DurationInto(v1::JobSpec& spec, google::protobuf::Duration* (v1::JobSpec::*field)()) {
  return [&spec, field](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const absl::Duration duration, ParseDuration(text));
    *(spec.*field)() = ToProto(duration);
    return absl::OkStatus();
  };
}

absl::StatusOr<Strings> ParseHosts(const std::string& text) {
  ASSIGN_OR_RETURN(const std::vector<std::string> hosts, ParseHostList(text));
  return Strings(hosts.begin(), hosts.end());
}

absl::StatusOr<std::string> ParsePrintable(const std::string& text) { return Printable(text); }

absl::Status SetCards(const std::string& text, v1::JobSpec& spec) {
  spec.clear_cards();
  spec.set_no_cards(absl::EqualsIgnoreCase(text, "none"));
  if (spec.no_cards() || absl::EqualsIgnoreCase(text, "all")) return absl::OkStatus();
  ASSIGN_OR_RETURN(const IndexList cards, ParseIndexList(text));
  if (cards.empty()) return absl::InvalidArgumentError("name some cards, or say none");
  spec.mutable_cards()->Add(cards.begin(), cards.end());
  return absl::OkStatus();
}

// "0-11,48-59", or "12:48" for the 48 CPUs from number 12.
absl::StatusOr<std::string> ParseCpuList(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits(':', 1));
  uint32_t first = 0;
  const absl::StatusOr<uint32_t> count = ParseCount(parts.second);
  const bool counted = absl::SimpleAtoi(parts.first, &first) && count.ok();
  const absl::StatusOr<IndexList> cpus = ParseIndexList(
      counted ? absl::StrCat(first, "-", uint64_t{first} + *count - 1) : std::string(text));
  if (cpus.ok() && !cpus->empty() && !absl::EndsWith(text, ",")) return FormatIndexList(*cpus);
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(text),
                   " is not auto, numa, none, a CPU list such as 0-11,48-59, or FIRST:COUNT; "
                   "spaces separate the ranks' lists"));
}

absl::Status SetBinding(const std::string& text, v1::JobSpec& spec) {
  spec.clear_bind_lists();
  v1::BindMode mode = v1::BIND_MODE_LISTS;
  (void)v1::BindMode_Parse("BIND_MODE_" + absl::AsciiStrToUpper(text), &mode);
  spec.set_bind(mode);
  if (mode != v1::BIND_MODE_LISTS) return absl::OkStatus();
  for (const absl::string_view list :
       absl::StrSplit(text, absl::ByAnyChar(" \t\r\n;"), absl::SkipEmpty())) {
    ASSIGN_OR_RETURN(*spec.add_bind_lists(), ParseCpuList(list));
  }
  return spec.bind_lists().empty() ? ParseCpuList(text).status() : absl::OkStatus();
}

absl::Status SetFrameworks(const std::string& text, v1::JobSpec& spec) {
  spec.clear_frameworks();
  for (const absl::string_view name : absl::StrSplit(text, ',')) {
    const std::string value =
        absl::StrReplaceAll(absl::AsciiStrToUpper(absl::StripAsciiWhitespace(name)),
                            {{"-", "_"}, {"PYTORCH", "TORCH"}});
    v1::Framework framework = v1::FRAMEWORK_UNSPECIFIED;
    (void)v1::Framework_Parse("FRAMEWORK_" + value, &framework);
    if (framework == v1::FRAMEWORK_UNSPECIFIED) {
      return absl::InvalidArgumentError(absl::StrCat(Quoted(name), " is not one of ", kFrameworks));
    }
    spec.add_frameworks(framework);
  }
  return absl::OkStatus();
}

absl::Status AddExplicit(const std::string& text, Variables& variables) {
  const size_t equals = text.find('=');
  if (equals != std::string::npos) {
    AddVariable(variables, v1::ORIGIN_EXPLICIT, text.substr(0, equals), text.substr(equals + 1));
  } else if (const char* value = std::getenv(text.c_str())) {
    AddVariable(variables, v1::ORIGIN_EXPLICIT, text, value).set_secret(true);
  } else {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is not set here; write NAME=VALUE"));
  }
  return absl::OkStatus();
}

}  // namespace

void JobOptions::Declare(Flags& flags) {
  job_file_.Declare(flags);
  DeclareSize(flags);
  DeclareHosts(flags, spec_);
  DeclareNodeFilters(flags);
  DeclareCards(flags);
  hccl_.Declare(flags);
  DeclareRecovery(flags);
  DeclareProgram(flags);
}

void JobOptions::DeclareForTest(Flags& flags, const std::set<std::string>& keys,
                                std::vector<std::string> job_keys) {
  job_file_.DeclareForEnvironment(flags, std::move(job_keys));
  DeclareHosts(flags, spec_);
  // This ends before anything is parsed, so no setter that is declared on it may refer to it.
  Flags all("", "");
  DeclareSize(all);
  DeclareNodeFilters(all);
  DeclareCards(all);
  DeclareProgram(all);
  for (const Flags::Option& option : all.options()) {
    if (keys.contains(option.Key())) flags.Add("", "", "", nullptr) = option;
  }
  command_ = {"coord-probe"};
}

void JobOptions::DeclareSize(Flags& flags) {
  flags.Add("-N,--nodes", "N", "How many nodes (default: 1, or all of --hosts)",
            CountInto(spec_, &v1::JobSpec::set_nodes));
  flags.Add("--ranks-per-node", "R", "Ranks on each node (default: one per card, else 1)",
            CountInto(spec_, &v1::JobSpec::set_ranks_per_node));
  flags.Add("-n,--ranks", "N", "Ranks in all, spread evenly over as few nodes as will do",
            [this](const std::string& text) {
              absl::Status status = CountInto(spec_, &v1::JobSpec::set_ranks)(text);
              if (status.ok()) return status;
              return absl::InvalidArgumentError(absl::StrCat(
                  status.message(), "; to see the output of some ranks only, use --show-ranks"));
            });
}

void JobOptions::DeclareNodeFilters(Flags& flags) {
  flags.Parsed("--exclude", "LIST", "Not these nodes", *spec_.mutable_exclude(), ParseHosts);
  flags
      .Add("--label", "KEY=VALUE,...", "Only nodes with these labels",
           [this](const std::string& text) { return ParseLabels(text, labels_); })
      .repeatable = true;
  flags.Parsed("--interface", "NAME|CIDR", "The network on which ranks reach each other",
               *spec_.mutable_interface(), ParsePrintable);
}

void JobOptions::DeclareCards(Flags& flags) {
  flags.Add("--cards", "LIST|none", "Only these cards on each node; none for CPU ranks",
            [this](const std::string& text) { return SetCards(text, spec_); });
  flags.Add("--cards-per-rank", "N|all", "Cards for each rank (default: 1)",
            [this](const std::string& text) {
              spec_.set_all_cards_per_rank(absl::EqualsIgnoreCase(text, "all"));
              return spec_.all_cards_per_rank()
                         ? absl::OkStatus()
                         : CountInto(spec_, &v1::JobSpec::set_cards_per_rank)(text);
            });
  flags.Add("--bind", "HOW", "auto, numa, none, or CPU lists: '0-11,48-59' or '0:12 12:12'",
            [this](const std::string& text) { return SetBinding(text, spec_); });
}

void JobOptions::DeclareRecovery(Flags& flags) {
  flags.Add("--preflight", "", "Test the chosen cards first, and swap those that fail",
            [this](const std::string&) {
              spec_.set_preflight(true);
              return absl::OkStatus();
            });
  flags.Add("--max-restarts", "K", "After a failure, find its cause and start again (default: 0)",
            [this](const std::string& text) {
              spec_.clear_max_restarts();
              return text == "0" ? absl::OkStatus()
                                 : CountInto(spec_, &v1::JobSpec::set_max_restarts)(text);
            });
  flags.Add("--stall-timeout", "DURATION", "Fail when no rank has printed for this long",
            DurationInto(spec_, &v1::JobSpec::mutable_stall_timeout));
  flags.Text("--on-failure", "COMMAND", "For sh to run after each attempt that fails", on_failure_);
}

void JobOptions::DeclareProgram(Flags& flags) {
  flags.Add("--framework", "LIST", kFrameworks,
            [this](const std::string& text) { return SetFrameworks(text, spec_); });
  flags.Add("--mpi-optional", "", "As under mpirun, the command need not be an MPI program",
            [this](const std::string&) {
              spec_.set_mpi_optional(true);
              return absl::OkStatus();
            });
  flags
      .Add("-e,--env", "NAME[=VALUE]", "Set a variable, or pass on yours without showing it",
           [this](const std::string& text) { return AddExplicit(text, explicit_); })
      .repeatable = true;
  flags
      .Add("--unset", "NAME", "Keep a variable from the ranks",
           [this](const std::string& name) {
             AddVariable(explicit_, v1::ORIGIN_EXPLICIT, name, "").set_unset(true);
             return absl::OkStatus();
           })
      .repeatable = true;
  flags.Switch("--no-inherit-env", "Leave your own variables behind", no_inherit_);
  flags.Text("--chdir", "DIR", "Where ranks start (default: here, or in the upload)", directory_);
  flags.Text("--upload", "DIR", "Ship this directory to each node (up to 64 MiB)", upload_);
  flags.Parsed("--name", "NAME", "A name to show in lists", *spec_.mutable_name(), ParsePrintable);
  flags.Add("--grace", "DURATION", "Time from TERM to KILL when stopping (default: 30s)",
            DurationInto(spec_, &v1::JobSpec::mutable_grace));
  flags.Add("--timeout", "DURATION", "Stop the job after this long, with status 124",
            DurationInto(spec_, &v1::JobSpec::mutable_timeout));
  flags.Rest("[--] COMMAND [ARGUMENT...]", command_);
}

absl::StatusOr<v1::LaunchRequest> JobOptions::MakeRequest(
    const std::vector<std::string>& environment, bool stays_on_this_host) const {
  if (command_.empty()) {
    return absl::InvalidArgumentError(
        "there is no command to run; try: coordctl launch -- python3 train.py");
  }
  v1::LaunchRequest request;
  *request.mutable_spec() = spec_;
  RETURN_IF_ERROR(FitToSlots(*request.mutable_spec()));
  request.mutable_spec()->mutable_labels()->insert(labels_.begin(), labels_.end());
  RETURN_IF_ERROR(hccl_.Complete(request));

  v1::Program& program = *request.mutable_program();
  program.mutable_arguments()->Add(command_.begin(), command_.end());
  program.set_on_failure(on_failure_);
  program.set_umask(umask(0077));
  umask(program.umask());
  if (upload_.empty()) {
    ASSIGN_OR_RETURN(*program.mutable_directory(), AbsolutePath(directory_));
  } else {
    program.set_directory(directory_);
    absl::StatusOr<std::string> upload = PackUpload(upload_);
    RETURN_IF_ERROR(WithContext(upload.status(), "--upload"));
    request.set_upload(*std::move(upload));
  }

  for (const std::string& entry : environment) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    if (no_inherit_ || !Travels(parts.first, stays_on_this_host)) continue;
    AddVariable(*program.mutable_variables(), v1::ORIGIN_INHERITED, parts.first, parts.second);
  }
  program.mutable_variables()->MergeFrom(explicit_);
  RETURN_IF_ERROR(job_file_.Complete(upload_, program));
  return request;
}

}  // namespace coord::cli
