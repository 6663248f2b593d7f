#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "common/os/file.h"
#include "common/text/display.h"
#include "common/trace/readers.h"

namespace coord::trace {
namespace {

using Connection = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;

absl::StatusOr<Connection> Open(const std::string& path, const char* option) {
  const std::string escaped = absl::StrReplaceAll(path, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}});
  const std::string uri =
      absl::StrCat(absl::StartsWith(path, "/") ? "file://" : "file:./", escaped, "?", option);
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(
      uri.c_str(), &handle, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  Connection connection(handle, sqlite3_close);
  if (code != SQLITE_OK) return absl::UnavailableError(sqlite3_errstr(code));
  // A view could run for ever.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  // This is what makes SQLite read a file that is shorter than its header says.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, nullptr);
  sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, kMaxEventBytes);
  return connection;
}

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  bool Has(int column) const { return sqlite3_column_type(statement_, column) != SQLITE_NULL; }
  // Also of a number that is stored as text, as Ascend's times are.
  int64_t Integer(int column) const { return sqlite3_column_int64(statement_, column); }
  absl::string_view Text(int column) const {
    const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
    return {text, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* statement_;
};

// How a profiler packs a process and a thread into one number.
struct ThreadCode {
  int bits;
  uint64_t Part(uint64_t code, int index) const {
    return (code >> (index * bits)) & ((uint64_t{1} << bits) - 1);
  }
};

// PyTorch's NVTX ranges read "name[, seq = N][, op_id = N][, sizes = ...]".
absl::string_view StripNvtxDetails(absl::string_view name, absl::string_view& sequence) {
  constexpr absl::string_view kSequence = ", seq = ";
  if (const size_t at = name.find(kSequence); at != absl::string_view::npos) {
    sequence = name.substr(at + kSequence.size());
    sequence = sequence.substr(0, sequence.find(','));
    return name.substr(0, at);
  }
  return name.substr(0, name.find(", op_id = "));
}

class SqliteReader {
 public:
  SqliteReader(sqlite3* database, const Markers& markers, Recording& recording)
      : database_(database), markers_(markers), recording_(recording) {}

  absl::Status Read() {
    if (sqlite3_exec(database_, "SELECT 1 FROM sqlite_master", nullptr, nullptr, nullptr) != 0) {
      return absl::DataLossError(sqlite3_errmsg(database_));
    }
    if (Has("NVTX_EVENTS")) {
      ReadNsys();
    } else if (Has("PYTORCH_API") || Has("MSTX_EVENTS")) {
      ReadAscend();
    } else if (Has("TARGET_INFO_SESSION_START_TIME")) {
      return absl::FailedPreconditionError("it has no NVTX ranges; record with nsys --trace nvtx");
    } else {
      return absl::NotFoundError("it has no table NVTX_EVENTS, PYTORCH_API or MSTX_EVENTS");
    }
    return absl::OkStatus();
  }

 private:
  bool Has(const char* table, const char* column = nullptr) const {
    return sqlite3_table_column_metadata(database_, nullptr, table, column, nullptr, nullptr,
                                         nullptr, nullptr, nullptr) == SQLITE_OK;
  }

  std::string ColumnOrNull(const char* table, const char* column) const {
    return Has(table, column) ? absl::StrCat("t.", column) : "NULL";
  }

  // Runs "SELECT `columns` FROM `table` t `rest`", if there is such a table.
  void Select(absl::string_view columns, const char* table, absl::string_view rest,
              absl::FunctionRef<void(const Row&)> each_row) {
    if (!Has(table) || recording_.Full()) return;
    const std::string query = absl::StrCat("SELECT ", columns, " FROM ", table, " t ", rest);
    sqlite3_stmt* statement = nullptr;
    uint64_t rows = 0;
    int code = sqlite3_prepare_v2(database_, query.c_str(), -1, &statement, nullptr);
    if (code == SQLITE_OK) {
      for (; !recording_.Full() && (code = sqlite3_step(statement)) == SQLITE_ROW; ++rows) {
        each_row(Row(statement));
      }
    }
    const std::string place = absl::StrCat("table ", table, ", after ", Count(rows, "row"));
    if (recording_.Full()) {
      recording_.NoteFull(place);
    } else if (code != SQLITE_DONE) {
      recording_.NoteCutOff(place, absl::StrCat("skipped the rest: ", sqlite3_errmsg(database_)));
    }
    sqlite3_finalize(statement);
  }

  // `columns` are the start, the end, the thread, the name and the sequence number.
  void ReadSpans(absl::string_view columns, const char* table, absl::string_view rest,
                 ThreadCode code) {
    uint64_t unfinished = 0;
    uint64_t timeless = 0;
    Select(columns, table, rest, [&](const Row& row) {
      absl::string_view sequence = row.Text(4);
      Meaning meaning = markers_.Find(StripNvtxDetails(row.Text(3), sequence));
      if (meaning.role == Role::kAutograd && !absl::SimpleAtoi(sequence, &meaning.number)) {
        meaning.number = kNoNumber;
      }
      has_steps_ |= meaning.role == Role::kStep;
      const uint64_t thread = row.Integer(2);
      int64_t duration = 0;
      if (!row.Has(1)) {
        ++unfinished;
      } else if (!row.Has(0) || __builtin_sub_overflow(row.Integer(1), row.Integer(0), &duration) ||
                 !recording_.Add(meaning, absl::AlphaNum(code.Part(thread, 1)).Piece(),
                                 absl::AlphaNum(code.Part(thread, 0)).Piece(), row.Integer(0),
                                 duration)) {
        ++timeless;
      }
    });
    const std::string place = absl::StrCat("table ", table);
    recording_.NoteUnfinished(place, unfinished);
    if (timeless == 0) return;
    recording_.notes.push_back(
        {place, absl::StrCat("skipped ", Count(timeless, "row"), " without a sound time")});
  }

  void ReadHost(const char* column, const char* table, absl::string_view rest) {
    Select(column, table, rest, [this](const Row& row) {
      recording_.host = std::string(row.Text(0).substr(0, kMaxNameBytes));
    });
  }

  void ReadNsys() {
    Select("utcEpochNs", "TARGET_INFO_SESSION_START_TIME", "LIMIT 1",
           [this](const Row& row) { recording_.base_time = row.Integer(0); });
    ReadHost("value", "TARGET_INFO_SYSTEM_ENV", "WHERE name = 'Hostname' LIMIT 1");
    // The table holds the job's whole environment, secrets included.
    Select("trim(substr(value, 6), '\"')", "META_DATA_CAPTURE",
           "WHERE name GLOB 'PROCESS_0:ENVIRONMENT_VARIABLE*' AND value GLOB 'RANK=*' LIMIT 1",
           [this](const Row& row) {
             if (!absl::SimpleAtoi(row.Text(0), &recording_.rank)) recording_.rank = -1;
           });
    const bool registered = Has("StringIds") && Has("NVTX_EVENTS", "textId");
    // Push and pop, start and end, and the same from an NVTXT file.
    ReadSpans(
        absl::StrCat("t.start, t.end, t.globalTid, coalesce(", ColumnOrNull("NVTX_EVENTS", "text"),
                     ", ", registered ? "s.value" : "NULL", "), NULL"),
        "NVTX_EVENTS",
        absl::StrCat(registered ? "LEFT JOIN StringIds s ON s.id = t.textId " : "",
                     "WHERE t.eventType IN (59, 60, 70, 71)"),
        {.bits = 24});
  }

  void ReadAscend() {
    constexpr ThreadCode kCode = {.bits = 32};
    recording_.ascend = true;
    ReadHost("hostName", "HOST_INFO", "LIMIT 1");
    Select("rankId", "RANK_DEVICE_MAP", "WHERE rankId >= 0 LIMIT 1", [this](const Row& row) {
      if (!absl::SimpleAtoi(row.Text(0), &recording_.rank)) recording_.rank = -1;
    });
    ReadSpans("t.startNs, t.endNs, t.globalTid, s.value, NULL", "MSTX_EVENTS",
              "LEFT JOIN STRING_IDS s ON s.id = t.message "
              "WHERE t.eventType IN (1, 2) OR t.endNs > t.startNs",
              kCode);
    // Type 50004 is the call that makes a marker, which the table above has in full.
    const bool has_calls = Has("MSTX_EVENTS") && Has("PYTORCH_API", "type");
    ReadSpans(absl::StrCat("t.startNs, t.endNs, t.globalTid, s.value, ",
                           ColumnOrNull("PYTORCH_API", "sequenceNumber")),
              "PYTORCH_API",
              absl::StrCat("LEFT JOIN STRING_IDS s ON s.id = t.name",
                           has_calls ? " AND t.type IS NOT 50004" : ""),
              kCode);
    if (has_steps_) return;
    ReadSpans("startNs, endNs, 0, 'ProfilerStep#' || id, NULL", "STEP_TIME", "", kCode);
  }

  sqlite3* database_;
  const Markers& markers_;
  Recording& recording_;
  bool has_steps_ = false;
};

}  // namespace

absl::Status ReadSqliteTrace(const std::string& path, const Markers& markers,
                             Recording& recording) {
  // As immutable, it needs no lock and no journal, so the trace's folder may be read-only.
  ASSIGN_OR_RETURN(const Connection connection, Open(path, "immutable=1"));
  struct stat journal;
  if (stat((path + "-wal").c_str(), &journal) == 0 && journal.st_size > 0) {
    recording.notes.push_back({"", "skipped what is still in its -wal file"});
  }
  return SqliteReader(connection.get(), markers, recording).Read();
}

absl::Status ReadSqliteTrace(ReadBytes read, const Markers& markers, Recording& recording) {
  const char* directory = std::getenv("TMPDIR");
  if (directory == nullptr || *directory == '\0') directory = "/tmp";
  const std::string doing = absl::StrCat("unpacking into ", directory, " (TMPDIR)");
  std::string path = absl::StrCat(directory, "/coord-trace-XXXXXX");
  const Fd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file.valid()) return ErrnoError(doing);
  // It loses its name while it is empty, so that an interruption leaves nothing behind.
  const absl::StatusOr<Connection> connection = Open(path, "nolock=1");
  unlink(path.c_str());
  RETURN_IF_ERROR(connection.status());
  std::vector<char> buffer(kMiB);
  while (const size_t size = read(buffer.data(), buffer.size())) {
    RETURN_IF_ERROR(WithContext(WriteAll(file.get(), {buffer.data(), size}), doing));
  }
  // These two bytes of the header would otherwise make SQLite look for a write-ahead log.
  if (pwrite(file.get(), "\1\1", 2, 18) != 2) return ErrnoError(doing);
  return SqliteReader(connection->get(), markers, recording).Read();
}

}  // namespace coord::trace
