#include "common/flags/flags.h"

#include "common/flags/values.h"
#include "common/os/file.h"
#include "tests/unit/support/support.h"

namespace coord {
namespace {

using test::Must;
using testing::ElementsAre;

TEST(Flags, LeavesTheCommandUntouched) {
  std::string name;
  bool quiet = false;
  std::vector<std::string> rest;
  Flags flags("test", "");
  flags.Text("-n,--name", "NAME", "", name);
  flags.Switch("--quiet", "", quiet);
  flags.Rest("COMMAND", rest);
  EXPECT_EQ(flags.Parse({"-n", "[a,b]", "--quiet", "run", "--name", "--", "++"}), std::nullopt);
  EXPECT_EQ(name, "[a,b]");
  EXPECT_TRUE(quiet);
  EXPECT_THAT(rest, ElementsAre("run", "--name", "--", "++"));
}

TEST(Flags, TheCommandLineBeatsTheFileWhichBeatsTheEnvironment) {
  const test::TempDir directory;
  const std::string file = directory.path() + "/options";
  ASSERT_TRUE(WriteFileDurably(file, "a = file\nb = file\nallow_root = false\n").ok());
  for (const char* name : {"FLAGS_TEST_A", "FLAGS_TEST_B", "FLAGS_TEST_C"})
    setenv(name, "variable", 1);
  std::vector<std::string> values(3);
  bool allow_root = false;
  Flags flags("test", "");
  flags.Text("--a", "X", "", values[0]);
  flags.Text("--b", "X", "", values[1]);
  flags.Text("--c", "X", "", values[2]);
  flags.Switch("--allow-root", "", allow_root);
  flags.AllowFileAndEnvironment("FLAGS_TEST_");
  EXPECT_EQ(flags.Parse({"--config", file, "--a", "flag"}), std::nullopt);
  EXPECT_THAT(values, ElementsAre("flag", "file", "variable"));
  EXPECT_FALSE(allow_root);

  for (const auto& [value, expected] : {std::pair("0", false), {"no", false}, {"true", true}}) {
    setenv("FLAGS_TEST_ALLOW_ROOT", value, 1);
    EXPECT_EQ(flags.Parse({}), std::nullopt);
    EXPECT_EQ(allow_root, expected) << value;
  }
}

TEST(Values, ReadDurationsAndSizes) {
  EXPECT_EQ(Must(ParseDuration("1h30m")), absl::Minutes(90));
  EXPECT_EQ(Must(ParseDuration("1.5")), absl::Milliseconds(1500));
  EXPECT_EQ(Must(ParseDuration("2d")), absl::Hours(48));
  for (const char* bad : {"", "-1s", "inf", "nan", "5 minutes"})
    EXPECT_FALSE(ParseDuration(bad).ok()) << bad;
  EXPECT_EQ(Must(ParseBytes("10GiB")), uint64_t{10} << 30);
  EXPECT_EQ(Must(ParseBytes("512")), 512);
  for (const char* bad : {"", "G", "-1", "99999999999T"}) EXPECT_FALSE(ParseBytes(bad).ok()) << bad;
}

}  // namespace
}  // namespace coord
