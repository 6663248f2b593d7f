#include "coordctl/completion/completion.h"

#include "coordctl/commands/command.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

class Completion : public Command {
 public:
  void Declare(Flags& flags, Context&) override {
    flags.Parsed("SHELL", "bash|zsh|fish", "bash, zsh or fish", script_, CompletionScript)
        .required = true;
    flags.SetFooter(
        "The packages install these scripts. Without them, add one of these lines:\n"
        "  source <(coordctl completion bash)    to ~/.bashrc\n"
        "  source <(coordctl completion zsh)     to ~/.zshrc, after compinit\n"
        "  coordctl completion fish | source     to ~/.config/fish/config.fish");
  }

  absl::StatusOr<int> Run(Context&) override {
    RETURN_IF_ERROR(Print(script_));
    return 0;
  }

 private:
  std::string script_;
};

}  // namespace

std::unique_ptr<Command> MakeCompletion() { return std::make_unique<Completion>(); }

}  // namespace coord::cli
