#include "coordinator/service/records.h"

#include <algorithm>

#include "common/os/file.h"
#include "common/rpc/records_methods.h"
#include "common/time/time.h"
#include "coordinator/store/store.h"

namespace coord {
namespace {

constexpr char kDraft[] = "backup.new";

using BackupStream = rpc::Stream<v1::BackupRequest, v1::BackupPiece>;

absl::StatusOr<v1::EventList> ListEvents(Store& store, const v1::ListEventsRequest& request) {
  v1::EventList list;
  RETURN_IF_ERROR(store.database().Run(
      "SELECT id, time_ns, actor, action, subject, detail FROM events WHERE time_ns >= ?1"
      " AND (length(?2) = 0 OR subject = ?2 OR substr(subject, 1, length(?3)) = ?3)"
      " ORDER BY id DESC LIMIT ?4",
      {absl::ToUnixNanos(FromProto(request.since())), request.subject(), request.subject() + " ",
       int64_t{request.most()}},
      [&](const Database::Row& row) {
        v1::Event& event = *list.add_events();
        event.set_id(row.Integer(0));
        *event.mutable_time() = ToProto(absl::FromUnixNanos(row.Integer(1)));
        event.set_actor(row.Bytes(2));
        event.set_action(row.Bytes(3));
        event.set_subject(row.Bytes(4));
        event.set_detail(row.Bytes(5));
      }));
  std::reverse(list.mutable_events()->pointer_begin(), list.mutable_events()->pointer_end());
  return list;
}

// The credentials. Payloads stay behind, since they hold users' secrets.
bool IsBackedUp(const std::string& name) {
  return name == "ca.key" || name == "ca.crt" || name == "join-token" || name == "admin.yaml";
}

}  // namespace

// Copies the database a little on each turn of the loop, and then sends at the caller's pace.
class Records::Backup {
 public:
  Backup(const Services& services, BackupStream stream, Callback done)
      : directory_(services.store.directory()),
        store_(services.store),
        stream_(std::move(stream)),
        next_step_(services.loop,
                   [this] {
                     if (const absl::Status status = Step(); !status.ok()) End(status);
                   }),
        done_(services.loop, std::move(done)) {
    stream_.Listen({.closed = [this](const absl::Status&) { done_.Start(absl::ZeroDuration()); },
                    .drained =
                        [this] {
                          if (!done_.pending()) next_step_.Start(absl::ZeroDuration());
                        }});
    next_step_.Start(absl::ZeroDuration());
  }

  ~Backup() {
    copy_.reset();
    unlink(PathOf(kDraft).c_str());
  }

 private:
  std::string PathOf(absl::string_view name) const { return absl::StrCat(directory_, "/", name); }

  absl::Status Step() {
    if (file_.valid()) return SendPiece();
    if (!copy_) {
      unlink(PathOf(kDraft).c_str());
      ASSIGN_OR_RETURN(copy_, Database::Copy::Begin(store_.database(), PathOf(kDraft)));
    }
    ASSIGN_OR_RETURN(const bool complete, copy_->Step());
    if (!complete) {
      next_step_.Start(absl::ZeroDuration());
      return absl::OkStatus();
    }
    copy_.reset();
    ASSIGN_OR_RETURN(file_, OpenFile(PathOf(kDraft), O_RDONLY));
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(directory_));
    for (const std::string& name : names) {
      if (!IsBackedUp(name)) continue;
      v1::BackupPiece piece;
      piece.set_file(name);
      ASSIGN_OR_RETURN(*piece.mutable_data(), ReadFile(PathOf(name)));
      stream_.Send(piece);
    }
    return SendPiece();
  }

  absl::Status SendPiece() {
    v1::BackupPiece piece;
    piece.set_file(Store::kFile);
    std::string& data = *piece.mutable_data();
    data.resize(rpc::kBacklogLimit);
    const ssize_t count = read(file_.get(), data.data(), data.size());
    if (count < 0) return ErrnoError("cannot read " + PathOf(kDraft));
    data.resize(count);
    stream_.Send(piece);
    if (data.size() < rpc::kBacklogLimit) End(absl::OkStatus());
    return absl::OkStatus();
  }

  void End(const absl::Status& status) {
    stream_.Finish(status);
    next_step_.Cancel();
    done_.Start(absl::ZeroDuration());
  }

  const std::string directory_;
  Store& store_;
  BackupStream stream_;
  std::unique_ptr<Database::Copy> copy_;
  Fd file_;
  Timer next_step_;
  Timer done_;
};

Records::Records(const Services& services, rpc::Router& router) {
  router.HandleUnary(rpc::kListEvents, Role::kAdmin,
                     [&services](const Identity&, const v1::ListEventsRequest& request) {
                       return ListEvents(services.store, request);
                     });
  if (!services.tether.empty()) return;
  router.Handle(rpc::kBackup, Role::kAdmin,
                [this, &services](const Identity& caller, const auto&, BackupStream stream) {
                  const absl::Status allowed =
                      backup_ ? absl::FailedPreconditionError("another backup is under way")
                              : services.store.Record(caller.name, "backup", "cluster", "");
                  if (!allowed.ok()) return stream.Finish(allowed);
                  backup_ = std::make_unique<Backup>(services, std::move(stream),
                                                     [this] { backup_.reset(); });
                });
}

Records::~Records() = default;

}  // namespace coord
