#include "coordinator/store/database.h"

#include <sqlite3.h>

#include "common/os/file.h"

namespace coord {

int64_t Database::Row::Integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string Database::Row::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return data == nullptr ? "" : std::string(data, sqlite3_column_bytes(statement_, column));
}

Database::Database(std::string path) : path_(std::move(path)), handle_(nullptr, sqlite3_close) {}

absl::StatusOr<Database> Database::Open(const std::string& path) {
  // SQLite would create it for all to read. Its journals take this file's permissions.
  RETURN_IF_ERROR(OpenFile(path, O_RDWR | O_CREAT).status());
  Database database(path);
  sqlite3* handle = nullptr;
  const int result = sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
  database.handle_.reset(handle);
  if (result != SQLITE_OK) return database.Error();
  sqlite3_busy_timeout(handle, /*ms=*/30'000);
  return database;
}

absl::Status Database::Run(const char* statement, std::initializer_list<Parameter> parameters,
                           const std::function<void(const Row&)>& each_row) {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), statement, -1, &prepared, nullptr) != SQLITE_OK)
    return Error();
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(prepared, sqlite3_finalize);
  int position = 0;
  for (const Parameter& parameter : parameters) {
    const auto* bytes = std::get_if<absl::string_view>(&parameter);
    const int bound =
        bytes != nullptr
            ? sqlite3_bind_blob64(prepared, ++position, bytes->empty() ? "" : bytes->data(),
                                  bytes->size(), SQLITE_STATIC)
            : sqlite3_bind_int64(prepared, ++position, std::get<int64_t>(parameter));
    if (bound != SQLITE_OK) return Error();
  }
  int result = 0;
  while ((result = sqlite3_step(prepared)) == SQLITE_ROW) {
    if (each_row) each_row(Row(prepared));
  }
  return result == SQLITE_DONE ? absl::OkStatus() : Error();
}

absl::Status Database::RunScript(const char* statements) {
  return sqlite3_exec(handle_.get(), statements, nullptr, nullptr, nullptr) == SQLITE_OK
             ? absl::OkStatus()
             : Error();
}

absl::Status Database::Transaction(const std::function<absl::Status()>& work) {
  RETURN_IF_ERROR(Run("BEGIN IMMEDIATE"));
  absl::Status status = work();
  if (status.ok()) status = Run("COMMIT");
  if (!status.ok()) Run("ROLLBACK").IgnoreError();
  return status;
}

Database::Copy::Copy(Database target)
    : target_(std::move(target)), backup_(nullptr, sqlite3_backup_finish) {}

absl::StatusOr<std::unique_ptr<Database::Copy>> Database::Copy::Begin(Database& source,
                                                                      const std::string& path) {
  ASSIGN_OR_RETURN(Database target, Open(path));
  // The copy is worth nothing after a crash, and syncing it would hold up the loop.
  RETURN_IF_ERROR(target.RunScript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"));
  std::unique_ptr<Copy> copy(new Copy(std::move(target)));
  copy->backup_.reset(
      sqlite3_backup_init(copy->target_.handle_.get(), "main", source.handle_.get(), "main"));
  if (!copy->backup_) return copy->target_.Error();
  return copy;
}

absl::StatusOr<bool> Database::Copy::Step() {
  constexpr int kPages = 256;
  const int result = sqlite3_backup_step(backup_.get(), kPages);
  if (result == SQLITE_OK || result == SQLITE_DONE) return result == SQLITE_DONE;
  return absl::InternalError(
      absl::StrCat("cannot write ", target_.path_, ": ", sqlite3_errstr(result)));
}

absl::Status Database::Error() const {
  return absl::InternalError(
      absl::StrCat("cannot use ", path_, ": ", sqlite3_errmsg(handle_.get())));
}

}  // namespace coord
