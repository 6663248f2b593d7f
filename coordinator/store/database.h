#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <variant>

#include "common/status/status.h"

struct sqlite3;
struct sqlite3_backup;
struct sqlite3_stmt;

namespace coord {

// An SQLite file. Strings are stored as blobs.
class Database {
 public:
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Integer(int column) const;
    std::string Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };
  class Copy;
  using Parameter = std::variant<int64_t, absl::string_view>;

  // Creates a private file if there is none.
  static absl::StatusOr<Database> Open(const std::string& path);

  absl::Status Run(const char* statement, std::initializer_list<Parameter> parameters = {},
                   const std::function<void(const Row&)>& each_row = nullptr);

  absl::Status RunScript(const char* statements);

  // Keeps other writers out while `work` runs, and undoes it if it fails.
  absl::Status Transaction(const std::function<absl::Status()>& work);

 private:
  explicit Database(std::string path);
  absl::Status Error() const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

// Makes a consistent copy of a database, in steps between which that can be used.
class Database::Copy {
 public:
  static absl::StatusOr<std::unique_ptr<Copy>> Begin(Database& source, const std::string& path);

  // Returns whether the copy is complete.
  absl::StatusOr<bool> Step();

 private:
  explicit Copy(Database target);

  Database target_;
  std::unique_ptr<sqlite3_backup, int (*)(sqlite3_backup*)> backup_;
};

}  // namespace coord
