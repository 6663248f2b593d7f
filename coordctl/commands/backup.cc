#include <cstdio>
#include <cstdlib>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "common/os/file.h"
#include "common/rpc/records_methods.h"
#include "common/text/display.h"
#include "coordctl/commands/command.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

class Backup : public Command {
 public:
  void Declare(Flags& flags, Context&) override {
    flags.Text("DIR", "DIR", "A new directory for the copy", directory_).required = true;
    flags.SetFooter(
        "The copy is a state directory: to restore it, start coordd on it with --state-dir.\n"
        "It holds the cluster's keys, so keep it as private as the original.");
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(context.session.Configure(context.connection));
    if (context.session.local())
      return absl::FailedPreconditionError("there is no cluster to back up");
    while (directory_.size() > 1 && directory_.back() == '/') directory_.pop_back();
    if (access(directory_.c_str(), F_OK) == 0)
      return absl::AlreadyExistsError(Quoted(directory_) + " exists; name a new directory");
    RETURN_IF_ERROR(context.session.Connect({}));

    // Under another name until it is whole.
    draft_ = directory_ + ".partial-XXXXXX";
    if (mkdtemp(draft_.data()) == nullptr) return ErrnoError("cannot create " + Quoted(directory_));
    const absl::Cleanup remove_draft = [this] {
      for (const auto& [name, file] : files_) unlink(absl::StrCat(draft_, "/", name).c_str());
      rmdir(draft_.c_str());
    };
    RETURN_IF_ERROR(Download(context.session));
    ASSIGN_OR_RETURN(const Fd directory, OpenFile(draft_, O_RDONLY | O_DIRECTORY));
    bool saved = fsync(directory.get()) == 0;
    for (const auto& [name, file] : files_) saved = saved && fsync(file.get()) == 0;
    if (!saved || rename(draft_.c_str(), directory_.c_str()) != 0)
      return ErrnoError("cannot save " + Quoted(directory_));
    Say("saved ", FormatBytes(bytes_), " to ", Printable(directory_));
    return 0;
  }

 private:
  absl::Status Download(Session& session) {
    std::optional<absl::Status> result;
    auto stream = rpc::Open(session.channel(), rpc::kBackup);
    stream.Listen(
        {.message =
             [&](const v1::BackupPiece& piece) {
               if (const absl::Status kept = Keep(piece); !kept.ok()) result = kept;
             },
         .closed = [&](const absl::Status& status) { result = result.value_or(status); }});
    stream.Send({});
    session.loop().RunUntilTerminated([&] { return result.has_value(); });
    return result.value_or(absl::CancelledError("interrupted"));
  }

  absl::Status Keep(const v1::BackupPiece& piece) {
    if (absl::StrContains(piece.file(), '/'))
      return absl::DataLossError("the coordinator sent a file named " + Quoted(piece.file()));
    const std::string path = absl::StrCat(draft_, "/", piece.file());
    Fd& file = files_[piece.file()];
    if (!file.valid()) {
      ASSIGN_OR_RETURN(file, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL));
    }
    bytes_ += piece.data().size();
    return WithContext(WriteAll(file.get(), piece.data()), path);
  }

  std::string directory_;
  std::string draft_;
  std::map<std::string, Fd> files_;
  uint64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeBackup() { return std::make_unique<Backup>(); }

}  // namespace coord::cli
