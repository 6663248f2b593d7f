#include "coordctl/commands/command.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

class Version : public Command {
 public:
  void Declare(Flags&, Context&) override {}

  absl::StatusOr<int> Run(Context&) override {
    RETURN_IF_ERROR(Print(absl::StrCat("coordctl ", kVersion, "\n")));
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> MakeVersion() { return std::make_unique<Version>(); }

}  // namespace coord::cli
