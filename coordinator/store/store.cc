#include "coordinator/store/store.h"

#include <algorithm>

#include "common/os/file.h"
#include "common/os/host.h"
#include "coordinator/job/job_machine.h"

namespace coord {
namespace {

constexpr int64_t kFormatVersion = 1;
constexpr int64_t kJobsKept = 10'000;

constexpr const char* kSchema[] = {
    "CREATE TABLE IF NOT EXISTS nodes (name BLOB PRIMARY KEY, key_fingerprint BLOB NOT NULL,"
    " cards INTEGER NOT NULL DEFAULT 0)",
    // Both blobs are coord.v1.Job messages. AUTOINCREMENT, so that no id is used twice.
    "CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, active INTEGER NOT "
    "NULL,"
    " summary BLOB, job BLOB)",
    "CREATE INDEX IF NOT EXISTS active_jobs ON jobs (id) WHERE active",
    "PRAGMA user_version = 1",
};

}  // namespace

absl::StatusOr<Store> Store::Open(const std::string& directory, Kind kind) {
  ASSIGN_OR_RETURN(Database database, Database::Open(directory + "/coord.db"));
  Store store(std::move(database), kind == Kind::kCluster ? directory + "/payloads" : "");
  RETURN_IF_ERROR(store.Prepare(kind));
  if (kind == Kind::kCluster) RETURN_IF_ERROR(store.EraseStrayPayloads());
  return store;
}

absl::Status Store::Prepare(Kind kind) {
  int64_t version = 0;
  RETURN_IF_ERROR(database_.Run("PRAGMA user_version", {},
                                [&](const Database::Row& row) { version = row.Integer(0); }));
  if (version > kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrCat("the store has format ", version,
                                                      ", and this version of coord reads up to ",
                                                      kFormatVersion, "; upgrade coord"));
  }
  // A write-ahead log needs one sync per commit. A shared store may be on NFS, where it is unsafe.
  if (kind == Kind::kCluster) RETURN_IF_ERROR(database_.Run("PRAGMA journal_mode = WAL"));
  RETURN_IF_ERROR(database_.Run(kind == Kind::kCluster ? "PRAGMA synchronous = FULL"
                                                       : "PRAGMA synchronous = NORMAL"));
  if (version == kFormatVersion) return absl::OkStatus();
  return database_.Transaction([this] {
    for (const char* statement : kSchema) RETURN_IF_ERROR(database_.Run(statement));
    return absl::OkStatus();
  });
}

// A crash can come between a payload and its job's row.
absl::Status Store::EraseStrayPayloads() {
  RETURN_IF_ERROR(MakePrivateDirectory(payloads_));
  ASSIGN_OR_RETURN(const std::vector<v1::Job> active, ListJobs(/*finished=*/0));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(payloads_));
  for (const std::string& name : names) {
    if (std::ranges::count(active, name, &v1::Job::run_id) == 0) {
      unlink(absl::StrCat(payloads_, "/", name).c_str());
    }
  }
  return absl::OkStatus();
}

absl::Status Store::AddJob(v1::Job& job, const google::protobuf::Message& payload) {
  RETURN_IF_ERROR(database_.Run("INSERT INTO jobs (active) VALUES (1) RETURNING id", {},
                                [&](const Database::Row& row) { job.set_id(row.Integer(0)); }));
  job.set_run_id(absl::StrCat(job.id(), "-", RandomHex(8)));
  RETURN_IF_ERROR(UpdateJob(job));
  RETURN_IF_ERROR(database_.Run("DELETE FROM jobs WHERE id <= ? AND NOT active",
                                {static_cast<int64_t>(job.id()) - kJobsKept}));
  if (payloads_.empty()) return absl::OkStatus();
  return WriteFileDurably(PayloadPath(job), payload.SerializeAsString());
}

absl::Status Store::UpdateJob(const v1::Job& job) {
  const bool active = !IsFinal(job.state());
  if (!active && !payloads_.empty()) unlink(PayloadPath(job).c_str());
  return database_.Run("UPDATE jobs SET active = ?, summary = ?, job = ? WHERE id = ? AND active",
                       {int64_t{active}, Summary(job).SerializeAsString(), job.SerializeAsString(),
                        static_cast<int64_t>(job.id())});
}

absl::StatusOr<std::vector<v1::Job>> Store::QueryJobs(
    const char* query, std::initializer_list<Database::Parameter> parameters) {
  std::vector<v1::Job> jobs;
  bool intact = true;
  RETURN_IF_ERROR(database_.Run(query, parameters, [&](const Database::Row& row) {
    intact = jobs.emplace_back().ParseFromString(row.Bytes(0)) && intact;
  }));
  if (!intact) return absl::DataLossError("the store holds a damaged job");
  return jobs;
}

absl::StatusOr<v1::Job> Store::FindJob(uint64_t id) {
  ASSIGN_OR_RETURN(std::vector<v1::Job> jobs,
                   QueryJobs("SELECT job FROM jobs WHERE id = ?", {static_cast<int64_t>(id)}));
  if (jobs.empty()) {
    return absl::NotFoundError(absl::StrCat("there is no job ", id, "; see coordctl jobs"));
  }
  return std::move(jobs[0]);
}

absl::StatusOr<std::vector<v1::Job>> Store::ActiveJobs() {
  return QueryJobs("SELECT job FROM jobs WHERE active", {});
}

absl::StatusOr<std::vector<v1::Job>> Store::ListJobs(uint32_t finished) {
  return QueryJobs(
      "SELECT summary FROM jobs WHERE id IN (SELECT id FROM jobs WHERE active UNION ALL"
      " SELECT id FROM (SELECT id FROM jobs WHERE NOT active ORDER BY id DESC LIMIT ?)) ORDER BY "
      "id",
      {int64_t{finished}});
}

absl::Status Store::ReadPayload(const v1::Job& job, google::protobuf::Message& payload) const {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(PayloadPath(job), SIZE_MAX));
  if (payload.ParseFromString(bytes)) return absl::OkStatus();
  return absl::DataLossError(PayloadPath(job) + " is damaged");
}

absl::StatusOr<std::vector<Store::Node>> Store::Nodes() {
  std::vector<Node> nodes;
  RETURN_IF_ERROR(database_.Run(
      "SELECT name, key_fingerprint, cards FROM nodes", {}, [&](const Database::Row& row) {
        nodes.push_back({row.Bytes(0), row.Bytes(1), static_cast<uint32_t>(row.Integer(2))});
      }));
  return nodes;
}

absl::Status Store::AddNode(const std::string& name, const std::string& key_fingerprint) {
  return database_.Run("INSERT INTO nodes (name, key_fingerprint) VALUES (?, ?)",
                       {name, key_fingerprint});
}

absl::Status Store::SetCardCount(const std::string& name, uint32_t cards) {
  return database_.Run("UPDATE nodes SET cards = ? WHERE name = ?", {int64_t{cards}, name});
}

absl::Status Store::RemoveNode(const std::string& name) {
  return database_.Run("DELETE FROM nodes WHERE name = ?", {name});
}

}  // namespace coord
