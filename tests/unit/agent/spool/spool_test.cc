#include "agent/spool/layout.h"
#include "agent/spool/output_log.h"
#include "agent/spool/retention.h"
#include "agent/spool/status_journal.h"
#include "common/os/file.h"
#include "tests/unit/support/support.h"

namespace coord::spool {
namespace {

using test::Must;
using test::Proto;
using testing::ElementsAre;

constexpr size_t kRecord = sizeof(RecordHeader) + 1;

class Spool : public testing::Test {
 protected:
  // One record for each letter, two to a segment.
  std::string Write(const std::string& run_id, absl::string_view letters) {
    std::string task = root_.path() + "/" + run_id;
    EXPECT_TRUE(MakePrivateDirectory(task).ok());
    OutputWriter writer(task, /*rank=*/3, 2 * kRecord);
    for (const char letter : letters)
      EXPECT_TRUE(writer.Append(v1::CHANNEL_STDOUT, 1, {&letter, 1}).ok());
    return task;
  }

  // With a dot for each record that was pruned.
  static std::string Read(const std::string& task, const std::string& query = "") {
    OutputReader reader(task, Proto<v1::OutputQuery>(query));
    std::string text;
    for (OutputReader::Result read; !(read = Must(reader.Read())).caught_up;) {
      for (const v1::OutputChunk& chunk : read.batch.chunks()) {
        text += chunk.data() + std::string(chunk.pruned_bytes() / kRecord, '.');
      }
    }
    return text;
  }

  static void Append(const std::string& path, absl::string_view bytes) {
    ASSERT_TRUE(WriteAll(Must(OpenFile(path, O_WRONLY | O_APPEND)).get(), bytes).ok());
  }

  std::set<std::string> Enforce(size_t records, uint64_t needed_from = UINT64_MAX,
                                size_t tasks = 10) {
    return EnforceRetention(root_.path(), {records * kRecord, tasks},
                            {{"active"}, {"assigned"}, [=](const std::string& run, uint32_t) {
                               return run == "active" ? needed_from : UINT64_MAX;
                             }});
  }

  test::TempDir root_;
};

TEST_F(Spool, AFloodAfterQuietBeginsWithASmallBatch) {
  const std::string task = Write("run", "a");
  OutputReader reader(task, {});
  EXPECT_EQ(Must(reader.Read()).batch.chunks_size(), 1);
  for (const uint32_t rank : {0, 1}) {
    OutputWriter writer(task, rank, /*segment_bytes=*/kMiB);
    for (int record = 0; record < 4; ++record)
      ASSERT_TRUE(writer.Append(v1::CHANNEL_STDOUT, 1, std::string(kMaxRecordData, 'x')).ok());
  }
  EXPECT_EQ(Must(reader.Read()).batch.chunks_size(), 1);
  EXPECT_EQ(Must(reader.Read()).batch.chunks_size(), 4);
}

TEST_F(Spool, ResumesFromACursorAcrossSegments) {
  const std::string task = Write("run", "abcde");
  Append(SegmentPath(task, 3, 4 * kRecord), "half a head");
  EXPECT_EQ(Read(task), "abcde");
  EXPECT_EQ(Read(task, absl::StrCat("cursors {key: 3 value: ", 3 * kRecord, "}")), "de");
  EXPECT_EQ(Read(task, "ranks: 4"), "");
}

TEST_F(Spool, PrunesFinishedJobsFirstAndMarksEveryGap) {
  const std::string active = Write("active", "abcde");
  const std::string finished = Write("finished", "xyz");
  Enforce(5);
  EXPECT_EQ(Read(active) + Read(finished), "abcde...");
  Enforce(0);
  EXPECT_EQ(Read(active) + Read(finished), "....e...");
}

TEST_F(Spool, SparesWhatALosslessReaderNeeds) {
  const std::string active = Write("active", "abcdefg");
  EXPECT_THAT(Enforce(1, /*needed_from=*/3 * kRecord), ElementsAre("active"));
  EXPECT_EQ(Read(active), "..cdefg");
  EXPECT_THAT(Enforce(0, /*needed_from=*/7 * kRecord), ElementsAre());
}

TEST_F(Spool, TheNoisiestRunningJobPays) {
  const std::string quiet = Write("quiet", "xyz");
  const std::string noisy = Write("noisy", "abcdefg");
  EnforceRetention(root_.path(), {6 * kRecord},
                   {{"quiet", "noisy"}, {}, [](const auto&...) { return UINT64_MAX; }});
  EXPECT_EQ(Read(quiet) + Read(noisy), "xyz....efg");
}

TEST_F(Spool, ForgetsOnlyFinishedTasks) {
  Write("active", "a");
  Write("assigned", "a");
  Write("finished", "x");
  Enforce(100, UINT64_MAX, /*tasks=*/0);
  EXPECT_THAT(Must(ListDirectory(root_.path())),
              testing::UnorderedElementsAre("active", "assigned"));
}

TEST_F(Spool, TheLastWholeStatusCounts) {
  const std::string task = Write("run", "");
  StatusWriter writer(task, /*ranks=*/0);
  ASSERT_TRUE(writer.Append(Proto<v1::TaskStatus>("error: 'first' quiet: true")).ok());
  ASSERT_TRUE(writer.Append(Proto<v1::TaskStatus>("error: 'second'")).ok());
  Append(task + kStatusFile, "torn by a crash");
  size_t offset = 0;
  v1::TaskStatus read;
  EXPECT_TRUE(ReadNewStatus(task, offset, read));
  EXPECT_EQ(read.ShortDebugString(), "error: \"second\"");
  EXPECT_FALSE(ReadNewStatus(task, offset, read));
}

TEST_F(Spool, EachRanksLastWordsAreWrittenOnce) {
  constexpr int kRanks = 20;
  const std::string task = Write("run", "");
  const std::string words(4 * kKiB, 'x');
  StatusWriter writer(task, kRanks);
  v1::TaskStatus status;
  for (int rank = 0; rank < kRanks; ++rank) status.add_ranks()->set_rank(rank);
  size_t offset = 0;
  v1::TaskStatus read;
  for (int turn = 0; turn < kRanks; ++turn) {
    status.mutable_ranks(turn * 7 % kRanks)->mutable_last_words()->set_text(words);
    ASSERT_TRUE(writer.Append(status).ok());
    ASSERT_TRUE(ReadNewStatus(task, offset, read));
    ASSERT_EQ(read.SerializeAsString(), status.SerializeAsString());
  }
  EXPECT_LT(offset, (kRanks + 1) * words.size());
}

}  // namespace
}  // namespace coord::spool
