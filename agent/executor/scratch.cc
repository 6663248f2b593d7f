#include "agent/executor/scratch.h"

#include <sys/stat.h>

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/job/conventions.h"
#include "common/os/file.h"
#include "common/ranktable/packing.h"

namespace coord::executor {
namespace {

absl::Status CreateFile(const std::string& path, const v1::Upload::File& file, std::time_t date,
                        int manifest_fd) {
  RETURN_IF_ERROR(WriteAll(manifest_fd, {path.c_str(), path.size() + 1}));
  const mode_t permissions = file.mode() & ACCESSPERMS;
  bool ok = true;
  if (S_ISDIR(file.mode())) {
    ok = mkdir(path.c_str(), permissions | S_IRWXU) == 0;
  } else if (S_ISLNK(file.mode())) {
    ok = symlink(file.content().c_str(), path.c_str()) == 0;
  } else {
    ASSIGN_OR_RETURN(const Fd output, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, permissions));
    RETURN_IF_ERROR(WithContext(WriteAll(output.get(), file.content()), path));
  }
  const timespec times[2] = {{date, 0}, {date, 0}};
  if (ok && utimensat(AT_FDCWD, path.c_str(), times, AT_SYMLINK_NOFOLLOW) == 0) {
    return absl::OkStatus();
  }
  return ErrnoError(absl::StrCat("cannot create ", path));
}

bool GiveDirectory(const std::string& path, const Account& owner) {
  if (owner.uid == geteuid()) return true;
  // By descriptor, so that no file that is swapped in meanwhile is given away.
  const Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return directory.valid() && fchown(directory.get(), owner.uid, owner.gid) == 0;
}

using Disposable = std::function<bool(const std::string& path, const struct stat& facts)>;

void RemoveWhere(const std::string& path, const Disposable& disposable) {
  struct stat facts {};
  if (lstat(path.c_str(), &facts) != 0) return;
  if (S_ISDIR(facts.st_mode)) {
    for (const std::string& name : ListDirectory(path).value_or(std::vector<std::string>())) {
      RemoveWhere(absl::StrCat(path, "/", name), disposable);
    }
    rmdir(path.c_str());
  } else if (disposable(path, facts)) {
    unlink(path.c_str());
  }
}

}  // namespace

absl::StatusOr<Scratch> Scratch::Create(std::string path, const JobUser& user) {
  if (mkdir(path.c_str(), 0700) != 0 || !GiveDirectory(path, user.account()))
    return ErrnoError(absl::StrCat("cannot create ", path, " in the agent's --work-dir"));
  return Scratch(std::move(path), user);
}

absl::Status Scratch::Fill(const std::function<absl::Status()>& create_files) {
  if (!manifest_.valid()) {
    ASSIGN_OR_RETURN(manifest_, MemoryFile(""));
  }
  return user_.Run(create_files);
}

absl::Status Scratch::WriteFiles(const v1::Task& task) {
  if (task.files().empty()) return absl::OkStatus();
  return Fill([&]() -> absl::Status {
    for (const v1::Task::File& file : task.files()) {
      v1::Upload::File plain;
      plain.set_mode(S_IFREG | S_IRUSR | S_IWUSR);
      ASSIGN_OR_RETURN(*plain.mutable_content(), ranktable::Unpack(file.packed_rank_table()));
      RETURN_IF_ERROR(
          CreateFile(absl::StrCat(path_, "/", file.name()), plain, unpacked_at_, manifest_.get()));
    }
    return absl::OkStatus();
  });
}

absl::Status Scratch::Unpack(int upload_fd) {
  const absl::Status status = Fill([&]() -> absl::Status {
    v1::Upload upload;
    if (lseek(upload_fd, 0, SEEK_SET) != 0 || !upload.ParseFromFileDescriptor(upload_fd)) {
      return absl::DataLossError("it is malformed");
    }
    umask(0);
    RETURN_IF_ERROR(MakePrivateDirectory(upload_directory()));
    for (const v1::Upload::File& file : upload.files()) {
      RETURN_IF_ERROR(CreateFile(absl::StrCat(upload_directory(), "/", file.path()), file,
                                 unpacked_at_, manifest_.get()));
    }
    return absl::OkStatus();
  });
  return WithContext(status, "cannot unpack the upload");
}

bool Scratch::Remove() const {
  if (rmdir(path_.c_str()) == 0) return true;
  lseek(manifest_.get(), 0, SEEK_SET);
  const std::set<std::string> ours =
      absl::StrSplit(ReadAll(manifest_.get(), SIZE_MAX).value_or(""), '\0');
  const auto disposable = [this, &ours](const std::string& path, const struct stat& facts) {
    return absl::StartsWith(path, absl::StrCat(path_, "/", kErrorFilePrefix)) ||
           absl::StrContains(path, "/__pycache__/") ||
           (ours.contains(path) && facts.st_mtim.tv_sec == unpacked_at_ &&
            facts.st_mtim.tv_nsec == 0);
  };
  user_
      .Run([&] {
        RemoveWhere(path_, disposable);
        return absl::OkStatus();
      })
      .IgnoreError();
  return rmdir(path_.c_str()) == 0 || errno == ENOENT;
}

}  // namespace coord::executor
