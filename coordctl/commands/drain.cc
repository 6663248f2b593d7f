#include "common/health/exclusion.h"
#include "common/rpc/health_methods.h"
#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/index_list.h"
#include "coordctl/commands/command.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

using Method = rpc::Method<v1::DrainRequest, v1::DrainResponse>;

// Both drain and undrain.
class Drain : public Command {
 public:
  Drain(Method method, const char* done) : method_(method), done_(done) {}

  void Declare(Flags& flags, Context& context) override {
    Flags::Option& hosts =
        flags.Add("NODES", "LIST", "Names or host lists, such as gpu[08-10]",
                  [this](const std::string& text) -> absl::Status {
                    ASSIGN_OR_RETURN(const std::vector<std::string> names, ParseHostList(text));
                    request_.mutable_hosts()->Add(names.begin(), names.end());
                    return absl::OkStatus();
                  });
    hosts.required = hosts.repeatable = hosts.takes_several = true;
    flags.Add("--cards", "LIST", "These cards of each node, such as 0-3, and not the node itself",
              [this](const std::string& text) -> absl::Status {
                ASSIGN_OR_RETURN(const IndexList cards, ParseIndexList(text));
                // An unset shell variable must not turn a card into its whole node.
                if (cards.empty()) return absl::InvalidArgumentError("name at least one card");
                request_.mutable_cards()->Assign(cards.begin(), cards.end());
                return absl::OkStatus();
              });
    flags.Text("--reason", "TEXT", "Why, for whoever looks next", reason_);
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    request_.set_reason(Printable(reason_));
    RETURN_IF_ERROR(context.Connect({.hardware = Purpose::Hardware::kIfCards}));
    ASSIGN_OR_RETURN(const v1::DrainResponse response, context.session.Call(method_, request_));
    if (response.changed().empty()) Say("nothing of that was drained or quarantined");
    for (const std::string& warning : response.warnings()) Say(warning);
    return context.Report(response, [&] {
      std::string text;
      for (const v1::Exclusion& one : response.changed())
        absl::StrAppend(&text, Printable(PlaceOf(one)), " ", done_, "\n");
      return text;
    });
  }

 private:
  const Method method_;
  const char* const done_;
  v1::DrainRequest request_;
  std::string reason_;
};

}  // namespace

std::unique_ptr<Command> MakeDrain() { return std::make_unique<Drain>(rpc::kDrain, "drained"); }

std::unique_ptr<Command> MakeUndrain() {
  return std::make_unique<Drain>(rpc::kUndrain, "undrained");
}

}  // namespace coord::cli
