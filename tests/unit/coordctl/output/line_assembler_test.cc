#include "coordctl/output/line_assembler.h"

#include "tests/unit/support/support.h"

namespace coord::cli {
namespace {

std::string Weave(const std::vector<std::pair<uint32_t, std::string>>& writes,
                  LineAssembler::Options options = {}) {
  options.prefix = [](const v1::OutputChunk& chunk) { return absl::StrCat(chunk.rank(), ">"); };
  LineAssembler lines(std::move(options));
  std::string text;
  for (const auto& [rank, data] : writes) {
    v1::OutputChunk chunk;
    chunk.set_rank(rank);
    chunk.set_channel(v1::CHANNEL_STDOUT);
    if (data == "GAP") {
      chunk.set_pruned_bytes(1);
    } else {
      chunk.set_data(data);
    }
    lines.Add(chunk, text);
  }
  lines.Flush(text);
  return text;
}

TEST(LineAssembler, HoldsALineUntilItEnds) {
  EXPECT_EQ(Weave({{0, "a"}, {1, "x\n\ny"}, {0, "\rb\nc"}}), "1>x\n1>\n0>a\rb\n0>c\n1>y\n");
}

TEST(LineAssembler, AClosedChannelOrAGapEndsTheLine) {
  EXPECT_EQ(Weave({{0, "a"}, {0, ""}, {1, "x"}, {1, "GAP"}, {1, "z\n"}}), "0>a\n1>x\n1>z\n");
}

TEST(LineAssembler, PastItsMemoryLimitBreaksALineOnlyIfAnotherRankCutsIn) {
  EXPECT_EQ(Weave({{0, "abcd"}, {0, "e"}, {0, "f\n"}}, {.max_held_bytes = 3}), "0>abcdef\n");
  EXPECT_EQ(Weave({{0, "abcd"}, {1, "x\n"}, {0, "e\n"}}, {.max_held_bytes = 3}),
            "0>abcd\n1>x\n0>e\n");
}

TEST(LineAssembler, RedrawsProgressBarsOnATerminal) {
  EXPECT_EQ(Weave({{0, "\r1%"}, {1, "x\n"}, {0, "\r2%"}, {0, "\n"}}, {.terminal = true}),
            "0>\r0>1%\r\x1b[K1>x\n0>\r0>2%\n");
}

}  // namespace
}  // namespace coord::cli
