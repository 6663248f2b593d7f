#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coord/v1/job.pb.h"
#include "coordinator/store/database.h"

namespace coord {

// The actor of an event that no one asked for. No Unix user has such a name.
inline constexpr char kSystem[] = "(coord)";

std::string NewRunId(uint64_t job);

// What the coordinator must not forget: jobs and nodes in SQLite, and beside it each active job's
// payload. That holds secrets, so it is a plain file, which leaves no copy in a journal.
class Store {
 public:
  // A shared store is the history of a host without a cluster. Several processes use it at once,
  // and it keeps no payloads, since none of its jobs outlives a restart.
  enum class Kind { kCluster, kShared };

  static constexpr char kFile[] = "coord.db";
  // As many as each node keeps the output of.
  static constexpr uint32_t kJobsKept = 1000;

  static absl::StatusOr<Store> Open(const std::string& directory, Kind kind);

  const std::string& directory() const { return directory_; }
  // How many finished jobs are remembered, with their events.
  void set_jobs_kept(uint32_t count) { jobs_kept_ = count; }

  absl::Status Transaction(const std::function<absl::Status()>& work) {
    return database_.Transaction(work);
  }

  // Gives `job` its id and run id. Call it in a transaction.
  absl::Status AddJob(v1::Job& job, const google::protobuf::Message& payload);
  absl::Status UpdateJob(const v1::Job& job);
  // Once the job's end is stored, or the transaction that added it has failed.
  void ErasePayload(const v1::Job& job) const;

  absl::StatusOr<v1::Job> FindJob(uint64_t id);
  // The summary of a stored job with the same user and request id.
  absl::StatusOr<std::optional<v1::Job>> FindSameRequest(const v1::Job& job);
  absl::StatusOr<std::vector<v1::Job>> ActiveJobs();
  // Summaries of the active jobs and of the latest `finished` others, ascending.
  absl::StatusOr<std::vector<v1::Job>> ListJobs(uint32_t finished);
  absl::Status ReadPayload(const v1::Job& job, google::protobuf::Message& payload) const;

  // Adds to the event log: ("ann", "drain", "gpu07 card 3", "fan swap"). Call it in the transaction
  // of the change that it tells of.
  absl::Status Record(absl::string_view actor, absl::string_view action, absl::string_view subject,
                      absl::string_view detail);

  // For the classes that keep tables of their own; see schema.cc.
  Database& database() { return database_; }

  struct Node {
    std::string name;
    std::string key_fingerprint;
    // So that after a restart, a job for cards is not taken for a CPU job until the node is back.
    uint32_t cards;
  };
  absl::StatusOr<std::vector<Node>> Nodes();
  absl::Status SetCardCount(const std::string& name, uint32_t cards);
  absl::Status AddNode(const std::string& name, const std::string& key_fingerprint);
  absl::Status RemoveNode(const std::string& name);

 private:
  Store(Database database, std::string directory, std::string payloads)
      : database_(std::move(database)),
        directory_(std::move(directory)),
        payloads_(std::move(payloads)) {}

  absl::Status Prepare(Kind kind);
  absl::Status EraseStrayPayloads();
  absl::Status AddToHistory(const v1::Job& job);
  absl::StatusOr<std::vector<v1::Job>> QueryJobs(
      const char* query, std::initializer_list<Database::Parameter> parameters);
  std::string PayloadPath(const v1::Job& job) const;

  Database database_;
  std::string directory_;
  std::string payloads_;  // Empty in a shared store.
  uint32_t jobs_kept_ = kJobsKept;
};

}  // namespace coord
