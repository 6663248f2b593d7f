#include "coordinator/store/schema.h"

#include <span>

#include "absl/strings/str_cat.h"

namespace coord {
namespace {

// Each script takes a store from the format before to the one in its name. Once released, it is
// never changed.

constexpr char kFormat1[] = R"(
CREATE TABLE nodes (
  name BLOB PRIMARY KEY, key_fingerprint BLOB NOT NULL, cards INTEGER NOT NULL DEFAULT 0);
-- Both blobs are coord.v1.Job messages. AUTOINCREMENT, so that no id is used twice.
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT, active INTEGER NOT NULL, summary BLOB, job BLOB);
CREATE INDEX active_jobs ON jobs (id) WHERE active;
)";

constexpr char kFormat2[] = R"(
ALTER TABLE jobs ADD COLUMN request BLOB;  -- USER/REQUEST-ID
CREATE INDEX job_requests ON jobs (request);
ALTER TABLE jobs ADD COLUMN ended INTEGER;  -- Counts up as jobs end.
UPDATE jobs SET ended = id WHERE NOT active;
CREATE INDEX ended_jobs ON jobs (ended);

CREATE TABLE events (
  id INTEGER PRIMARY KEY AUTOINCREMENT, time_ns INTEGER NOT NULL,
  actor BLOB NOT NULL, action BLOB NOT NULL, subject BLOB NOT NULL, detail BLOB NOT NULL);

-- Users' keys and join tokens, by their SHA-256. The other blob is a coord.v1.Credential.
CREATE TABLE credentials (fingerprint BLOB PRIMARY KEY, credential BLOB NOT NULL);
CREATE INDEX event_subjects ON events (subject);

-- The blob is a coord.v1.Exclusion.
CREATE TABLE exclusions (
  subject BLOB, kind INTEGER, exclusion BLOB NOT NULL, PRIMARY KEY (subject, kind)) WITHOUT ROWID;
)";

constexpr const char* kMigrations[] = {kFormat1, kFormat2};
constexpr int64_t kFormat = std::size(kMigrations);

absl::StatusOr<int64_t> FormatOf(Database& database) {
  int64_t format = 0;
  RETURN_IF_ERROR(database.Run("PRAGMA user_version", {},
                               [&](const Database::Row& row) { format = row.Integer(0); }));
  if (format >= 0 && format <= kFormat) return format;
  return absl::FailedPreconditionError(absl::StrCat("the store has format ", format,
                                                    ", and this version of coord reads up to ",
                                                    kFormat, "; upgrade coord"));
}

}  // namespace

absl::Status Migrate(Database& database) {
  ASSIGN_OR_RETURN(const int64_t found, FormatOf(database));
  if (found == kFormat) return absl::OkStatus();
  return database.Transaction([&]() -> absl::Status {
    // Another process may have been quicker.
    ASSIGN_OR_RETURN(const int64_t from, FormatOf(database));
    for (const char* script : std::span(kMigrations).subspan(from))
      RETURN_IF_ERROR(database.RunScript(script));
    return database.Run(absl::StrCat("PRAGMA user_version = ", kFormat).c_str());
  });
}

}  // namespace coord
