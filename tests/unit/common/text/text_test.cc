#include <algorithm>

#include "common/text/display.h"
#include "common/text/host_list.h"
#include "common/text/index_list.h"
#include "common/text/table.h"
#include "tests/unit/support/support.h"

namespace coord {
namespace {

using test::Failure;
using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(NaturalOrder, CountsAsPeopleDo) {
  const std::vector<std::string> ordered = {"m99", "n",   "n02",    "n2",    "n7",
                                            "n10", "n66", "r1-n10", "r2-n1", "r10-n1"};
  for (size_t i = 0; i < ordered.size(); ++i) {
    for (size_t j = 0; j < ordered.size(); ++j) {
      EXPECT_EQ(NaturalOrder()(ordered[i], ordered[j]), i < j) << ordered[i] << " " << ordered[j];
    }
  }
}

TEST(HostList, KeepsOrderAndPadding) {
  EXPECT_THAT(Must(ParseHostList("z, n[08-10,7]\r\nr[1-2]c[1-2]")),
              ElementsAre("z", "n08", "n09", "n10", "n7", "r1c1", "r1c2", "r2c1", "r2c2"));
}

TEST(HostList, NamesWhatIsWrong) {
  EXPECT_THAT(Failure(ParseHostList("n[1-3")), HasSubstr("not closed"));
  EXPECT_THAT(Failure(ParseHostList("n[3-1]")), HasSubstr("'3-1'"));
  EXPECT_THAT(Failure(ParseHostList("n1,n[1-2]")), HasSubstr("n1 is listed twice"));
  EXPECT_THAT(Failure(ParseHostList("a;b")), HasSubstr("'a;b' is not a node name"));
  EXPECT_THAT(Failure(ParseHostList(" , ")), HasSubstr("empty"));
  EXPECT_THAT(Failure(ParseHostList("n[0-4294967295][0-9]")), HasSubstr("more than 100000"));
}

TEST(IndexList, IsSortedAndMerged) {
  EXPECT_EQ(FormatIndexList(Must(ParseIndexList("8, 2-5,0-3 ,10,11"))), "0-5,8,10-11");
  EXPECT_THAT(Must(ParseIndexList("")), ElementsAre());
  for (const char* bad : {"-1", "1-", "3-2", "a", "1-2-3", "0-99999999"}) {
    EXPECT_THAT(Failure(ParseIndexList(bad)), HasSubstr("write a list such as")) << bad;
  }
}

TEST(Display, UsersTextStaysText) {
  EXPECT_EQ(Printable("é\x1b[2J\n\xff\xc2\x9b"), "é\\x1b[2J\\n\\xff\\xc2\\x9b");
  EXPECT_EQ(ShellWord("--lr=0.1"), "--lr=0.1");
  EXPECT_EQ(ShellWord("it's"), "'it'\\''s'");
  EXPECT_EQ(ShellWord("a\n'b"), "$'a\\n\\'b'");
  EXPECT_EQ(FormatTable({{"A", "B"}, {"é\n", "x"}}), "A    B\né\\n  x\n");
}

TEST(Display, RoundsQuantities) {
  EXPECT_EQ(FormatBytes(1536), "1.5 KiB");
  EXPECT_EQ(FormatBytes(uint64_t{64} << 20), "64 MiB");
  EXPECT_EQ(FormatElapsed(absl::Milliseconds(1567)), "1.5s");
  EXPECT_EQ(JoinSome({"a", "b", "c"}, ", ", 2), "a, b and 1 more");
}

}  // namespace
}  // namespace coord
