#include "coordinator/store/store.h"

#include <algorithm>

#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/os/host.h"
#include "common/text/display.h"
#include "coordinator/job/job_machine.h"
#include "coordinator/store/schema.h"

namespace coord {
namespace {

constexpr size_t kLongestDetail = 500;
constexpr int64_t kEventsKept = 100'000;
constexpr int64_t kEventsBetweenTrims = 1024;

std::string RequestKey(const v1::Job& job) {
  return job.request_id().empty() ? "" : absl::StrCat(job.user(), "/", job.request_id());
}

// The payload is named after the first attempt.
const std::string& PayloadName(const v1::Job& job) {
  return job.failed_attempts().empty() ? job.run_id() : job.failed_attempts(0).run_id();
}

}  // namespace

std::string NewRunId(uint64_t job) { return absl::StrCat(job, "-", RandomHex(8)); }

absl::StatusOr<Store> Store::Open(const std::string& directory, Kind kind) {
  ASSIGN_OR_RETURN(Database database, Database::Open(absl::StrCat(directory, "/", kFile)));
  Store store(std::move(database), directory,
              kind == Kind::kCluster ? directory + "/payloads" : "");
  RETURN_IF_ERROR(store.Prepare(kind));
  if (kind == Kind::kCluster) RETURN_IF_ERROR(store.EraseStrayPayloads());
  return store;
}

absl::Status Store::Prepare(Kind kind) {
  RETURN_IF_ERROR(database_.Run(kind == Kind::kCluster ? "PRAGMA synchronous = FULL"
                                                       : "PRAGMA synchronous = NORMAL"));
  RETURN_IF_ERROR(Migrate(database_));
  // A write-ahead log needs one sync per commit. A shared store may be on NFS, where it is unsafe.
  // There, keeping the journal's file between commits at least saves making and removing it.
  return database_.RunScript(
      kind == Kind::kCluster
          ? "PRAGMA journal_mode = WAL"
          : "PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 1048576");
}

// A crash can come between a payload and its job's row.
absl::Status Store::EraseStrayPayloads() {
  RETURN_IF_ERROR(MakePrivateDirectory(payloads_));
  ASSIGN_OR_RETURN(const std::vector<v1::Job> active, ListJobs(/*finished=*/0));
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListDirectory(payloads_));
  for (const std::string& name : names) {
    if (std::ranges::count(active, name, PayloadName) == 0) {
      unlink(absl::StrCat(payloads_, "/", name).c_str());
    }
  }
  return absl::OkStatus();
}

absl::Status Store::AddJob(v1::Job& job, const google::protobuf::Message& payload) {
  RETURN_IF_ERROR(database_.Run("INSERT INTO jobs (active, request) VALUES (1, ?) RETURNING id",
                                {RequestKey(job)},
                                [&](const Database::Row& row) { job.set_id(row.Integer(0)); }));
  job.set_run_id(NewRunId(job.id()));
  RETURN_IF_ERROR(UpdateJob(job));
  if (payloads_.empty()) return absl::OkStatus();
  return WriteFileDurably(PayloadPath(job), payload.SerializeAsString());
}

absl::Status Store::UpdateJob(const v1::Job& job) {
  const bool active = !IsFinal(job.state());
  RETURN_IF_ERROR(
      database_.Run("UPDATE jobs SET active = ?, summary = ?, job = ? WHERE id = ? AND active",
                    {int64_t{active}, Summary(job).SerializeAsString(), job.SerializeAsString(),
                     static_cast<int64_t>(job.id())}));
  return active ? absl::OkStatus() : AddToHistory(job);
}

// By when they ended, or a job of a month would be forgotten as soon as it had.
absl::Status Store::AddToHistory(const v1::Job& job) {
  int64_t forget_up_to = 0;
  RETURN_IF_ERROR(
      database_.Run("UPDATE jobs SET ended = (SELECT coalesce(max(ended), 0) + 1 FROM jobs)"
                    " WHERE id = ? AND ended IS NULL RETURNING ended",
                    {static_cast<int64_t>(job.id())},
                    [&](const Database::Row& row) { forget_up_to = row.Integer(0) - jobs_kept_; }));
  if (forget_up_to <= 0) return absl::OkStatus();
  RETURN_IF_ERROR(database_.Run(
      "DELETE FROM events WHERE subject IN (SELECT CAST('job ' || id AS BLOB) FROM jobs"
      " WHERE ended <= ?)",
      {forget_up_to}));
  return database_.Run("DELETE FROM jobs WHERE ended <= ?", {forget_up_to});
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

absl::StatusOr<std::optional<v1::Job>> Store::FindSameRequest(const v1::Job& job) {
  if (job.request_id().empty()) return std::nullopt;
  ASSIGN_OR_RETURN(std::vector<v1::Job> jobs,
                   QueryJobs("SELECT summary FROM jobs WHERE request = ?", {RequestKey(job)}));
  return jobs.empty() ? std::nullopt : std::optional(std::move(jobs[0]));
}

absl::StatusOr<std::vector<v1::Job>> Store::ActiveJobs() {
  return QueryJobs("SELECT job FROM jobs WHERE active", {});
}

absl::StatusOr<std::vector<v1::Job>> Store::ListJobs(uint32_t finished) {
  return QueryJobs(
      "SELECT summary FROM jobs WHERE id IN (SELECT id FROM jobs WHERE active UNION ALL"
      " SELECT id FROM (SELECT id FROM jobs WHERE ended > 0 ORDER BY ended DESC LIMIT ?))"
      " ORDER BY id",
      {int64_t{finished}});
}

std::string Store::PayloadPath(const v1::Job& job) const {
  return absl::StrCat(payloads_, "/", PayloadName(job));
}

void Store::ErasePayload(const v1::Job& job) const {
  if (!payloads_.empty()) unlink(PayloadPath(job).c_str());
}

absl::Status Store::ReadPayload(const v1::Job& job, google::protobuf::Message& payload) const {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(PayloadPath(job), SIZE_MAX));
  if (payload.ParseFromString(bytes)) return absl::OkStatus();
  return absl::DataLossError(PayloadPath(job) + " is damaged");
}

absl::Status Store::Record(absl::string_view actor, absl::string_view action,
                           absl::string_view subject, absl::string_view detail) {
  int64_t id = 0;
  RETURN_IF_ERROR(database_.Run(
      "INSERT INTO events (time_ns, actor, action, subject, detail) VALUES (?, ?, ?, ?, ?)"
      " RETURNING id",
      {WallNanos(), actor, action, subject, Abbreviated(detail, kLongestDetail)},
      [&](const Database::Row& row) { id = row.Integer(0); }));
  if (id % kEventsBetweenTrims != 0) return absl::OkStatus();
  return database_.Run(
      "DELETE FROM events WHERE id <= (SELECT id FROM events ORDER BY id DESC LIMIT 1 OFFSET ?)",
      {kEventsKept});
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
