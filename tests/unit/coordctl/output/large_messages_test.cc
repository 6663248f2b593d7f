#include "coordctl/output/large_messages.h"

#include <algorithm>

#include "coord/v1/check.pb.h"
#include "coordctl/output/console.h"
#include "tests/unit/support/support.h"

namespace coord::cli {
namespace {

TEST(WriteJson, GivesProtobufsOwnTextInParts) {
  for (const int count : {1, 3000}) {
    auto report = test::Proto<v1::CheckReport>(
        R"(rounds: 3 notes: "\n ] \n \"good\": [" libraries { nodes: "a" } seconds: 0.1)");
    for (int i = 0; i < count; ++i) {
      report.add_good()->set_node(absl::StrCat("host", i));
      report.add_bandwidths()->add_members()->add_cards(i);
    }
    std::string whole;
    size_t longest = 0;
    const auto keep = [&](absl::string_view part) {
      absl::StrAppend(&whole, part);
      longest = std::max(longest, part.size());
      return absl::OkStatus();
    };
    ASSERT_TRUE(WriteJson(report, keep).ok());
    EXPECT_TRUE(whole == test::Must(ToJson(report))) << count;
    EXPECT_EQ(longest == whole.size(), count == 1);
  }
}

}  // namespace
}  // namespace coord::cli
