#include "agent/pmi/pmix_server.h"

#include <pmix.h>
#include <pmix_server.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <numeric>
#include <semaphore>
#include <span>

#include "absl/strings/str_join.h"

namespace coord::pmi {
namespace {

constexpr char kProtocol[] = "PMIx";

// libpmix passes its callbacks no context.
EventLoop* the_loop = nullptr;
Job* the_job = nullptr;

absl::Status Check(pmix_status_t status, absl::string_view what) {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("libpmix cannot ", what, ": ", PMIx_Error_string(status)));
}

// Attributes for one call. They are few and made once, so they are never freed.
class InfoList {
 public:
  InfoList& Add(const char* key, const void* value, pmix_data_type_t type) {
    PMIx_Info_load(&items_.emplace_back(), key, value, type);
    return *this;
  }
  InfoList& Text(const char* key, const std::string& text) {
    return Add(key, text.c_str(), PMIX_STRING);
  }
  InfoList& Number(const char* key, uint32_t number) { return Add(key, &number, PMIX_UINT32); }
  InfoList& Flag(const char* key) {
    const bool yes = true;
    return Add(key, &yes, PMIX_BOOL);
  }

  pmix_info_t* data() { return items_.data(); }
  size_t size() const { return items_.size(); }

 private:
  std::vector<pmix_info_t> items_;
};

// What libpmix says in its own name goes down to the first local rank.
uint32_t LocalRank(const pmix_proc_t* process) {
  const Node& here = the_job->here();
  const uint32_t local = process == nullptr ? 0 : process->rank - here.first_rank;
  return local < here.rank_count ? local : 0;
}

// From libpmix's thread. The rank hears nothing from the server until `work` has run.
pmix_status_t Report(const pmix_proc_t* process, const std::function<void(uint32_t)>& work,
                     pmix_op_cbfunc_t done, void* context) {
  std::binary_semaphore finished(0);
  the_loop->Post([&] {
    work(LocalRank(process));
    finished.release();
  });
  finished.acquire();
  if (done != nullptr) done(PMIX_SUCCESS, context);
  return PMIX_SUCCESS;
}

pmix_status_t OnConnected(const pmix_proc_t* process, void*, pmix_op_cbfunc_t done, void* context) {
  return Report(
      process, [](uint32_t local) { the_job->OnInit(local, kProtocol); }, done, context);
}

pmix_status_t OnFinalized(const pmix_proc_t* process, void*, pmix_op_cbfunc_t done, void* context) {
  return Report(
      process, [](uint32_t local) { the_job->OnFinalize(local); }, done, context);
}

pmix_status_t OnAbort(const pmix_proc_t* process, void*, int code, const char*, pmix_proc_t*,
                      size_t, pmix_op_cbfunc_t done, void* context) {
  the_loop->Post([local = LocalRank(process), code, done, context] {
    the_job->OnAbort(local, code, [done, context] { done(PMIX_SUCCESS, context); });
  });
  return PMIX_SUCCESS;
}

// Open MPI 5 leaves the printing of its error messages to the server.
void OnLog(const pmix_proc_t* process, const pmix_info_t* entries, size_t count, const pmix_info_t*,
           size_t, pmix_op_cbfunc_t done, void* context) {
  std::string words;
  for (const pmix_info_t& entry : std::span(entries, count)) {
    if (entry.value.type == PMIX_STRING && entry.value.data.string != nullptr) {
      words += entry.value.data.string;
    }
  }
  // libpmix holds a lock that `done` needs, so that must wait.
  the_loop->Post([local = LocalRank(process), words = std::move(words), done, context] {
    the_job->OnWords(local, words);
    if (done != nullptr) done(PMIX_SUCCESS, context);
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libpmix's.
pmix_status_t OnFence(const pmix_proc_t* members, size_t count, const pmix_info_t*, size_t,
                      char* data, size_t size, pmix_modex_cbfunc_t done, void* context) {
  const bool whole_job =
      count == the_job->world_size() || (count == 1 && members->rank == PMIX_RANK_WILDCARD);
  if (!whole_job) return PMIX_ERR_NOT_SUPPORTED;
  the_loop->Post([part = std::string(data, data + size), done, context]() mutable {
    the_job->Fence(kProtocol, std::move(part), [done, context](std::string all_parts) {
      auto* result = new std::string(std::move(all_parts));
      const auto release = [](void* used) { delete static_cast<std::string*>(used); };
      done(PMIX_SUCCESS, result->data(), result->size(), context, release, result);
    });
  });
  return PMIX_SUCCESS;
}

pmix_proc_t ProcessOf(uint32_t rank) {
  pmix_proc_t process{.rank = rank};
  the_job->name.copy(process.nspace, PMIX_MAX_NSLEN);
  return process;
}

absl::Status RegisterJob(const Job& job) {
  std::vector<absl::string_view> names;
  std::vector<std::string> rank_lists;
  for (const Node& node : job.nodes) {
    std::vector<uint32_t> ranks(node.rank_count);
    std::iota(ranks.begin(), ranks.end(), node.first_rank);
    names.push_back(node.name);
    rank_lists.push_back(absl::StrJoin(ranks, ","));
  }
  char* node_map = nullptr;
  char* rank_map = nullptr;
  RETURN_IF_ERROR(Check(PMIx_generate_regex(absl::StrJoin(names, ",").c_str(), &node_map),
                        "describe the nodes"));
  RETURN_IF_ERROR(Check(PMIx_generate_ppn(absl::StrJoin(rank_lists, ";").c_str(), &rank_map),
                        "describe the ranks"));
  InfoList facts;
  facts.Number(PMIX_JOB_SIZE, job.world_size())
      .Number(PMIX_UNIV_SIZE, job.world_size())
      .Number(PMIX_MAX_PROCS, job.world_size())
      .Number(PMIX_APPNUM, 0)
      .Add(PMIX_NODE_MAP, node_map, PMIX_REGEX)
      .Add(PMIX_PROC_MAP, rank_map, PMIX_REGEX)
      .Text(PMIX_TMPDIR, job.session_directory)
      .Text(PMIX_NSDIR, job.session_directory)
      .Flag(PMIX_TDIR_RMCLEAN);  // Or the first rank to finish would remove the others' files.
  std::free(node_map);
  std::free(rank_map);
  return Check(
      PMIx_server_register_nspace(ProcessOf(0).nspace, static_cast<int>(job.here().rank_count),
                                  facts.data(), facts.size(), nullptr, nullptr),
      "register the job");
}

// InfiniBand, RoCE, Omni-Path and EFA are in the first class, and Slingshot in the second.
bool HasFabric() {
  return access("/sys/class/infiniband", F_OK) == 0 || access("/sys/class/cxi", F_OK) == 0;
}

bool IsOversubscribed(uint32_t rank_count) {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 &&
         static_cast<uint32_t>(CPU_COUNT(&cpus)) < rank_count;
}

}  // namespace

absl::Status StartPmixServer(EventLoop& loop, Job& job) {
  the_loop = &loop;
  the_job = &job;
  // The shared-memory stores work only with some versions of the client.
  setenv("PMIX_MCA_gds", "hash", 1);
  // Merely looking for a munge daemon, or for hwloc's displays and OpenCL devices, takes time.
  setenv("PMIX_MCA_psec", "native", 1);
  setenv("HWLOC_PLUGINS_PATH", "", 1);
  // Reading the PCI tree is most of our start-up, and ranks need it only to choose a fabric's port.
  if (!HasFabric()) setenv("HWLOC_COMPONENTS", "-linux:pci,-linux:io", 1);
  setenv("PMIX_MCA_preg", "raw", 1);  // Takes any names in any order.

  static pmix_server_module_t callbacks{.client_connected = OnConnected,
                                        .client_finalized = OnFinalized,
                                        .abort = OnAbort,
                                        .fence_nb = OnFence,
                                        .log = OnLog};
  InfoList options;
  options.Text(PMIX_SERVER_TMPDIR, job.session_directory)
      .Text(PMIX_SYSTEM_TMPDIR, job.session_directory)
      .Text(PMIX_HOSTNAME, job.here().name)
      .Flag(PMIX_HOSTNAME_KEEP_FQDN)
      .Flag(PMIX_SERVER_SHARE_TOPOLOGY);  // Or each rank would discover the host again.
  RETURN_IF_ERROR(Check(PMIx_server_init(&callbacks, options.data(), options.size()), "start"));
  return RegisterJob(job);
}

absl::StatusOr<std::vector<std::string>> AddPmixClient(uint32_t local_rank) {
  const pmix_proc_t process = ProcessOf(the_job->here().first_rank + local_rank);
  RETURN_IF_ERROR(
      Check(PMIx_server_register_client(&process, geteuid(), getegid(), nullptr, nullptr, nullptr),
            "register a rank"));
  char** entries = nullptr;
  RETURN_IF_ERROR(Check(PMIx_server_setup_fork(&process, &entries), "prepare a rank"));
  std::vector<std::string> variables;
  for (char** entry = entries; *entry != nullptr; ++entry) {
    variables.emplace_back(*entry);
    std::free(*entry);
  }
  std::free(entries);

  // In /dev/shm itself, these files would collide with another agent's and outlast a killed rank.
  for (const char* component : {"btl_sm", "btl_vader", "osc_rdma", "osc_sm"}) {
    variables.push_back(
        absl::StrCat("OMPI_MCA_", component, "_backing_directory=", the_job->session_directory));
  }
  variables.push_back("UCX_POSIX_DIR=" + the_job->session_directory);
  // A rank that waits then gives up its CPU, as under mpirun.
  if (IsOversubscribed(the_job->here().rank_count)) {
    variables.emplace_back("OMPI_MCA_mpi_oversubscribe=1");
  }
  return variables;
}

}  // namespace coord::pmi
