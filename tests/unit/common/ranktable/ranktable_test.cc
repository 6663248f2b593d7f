#include <rapidcheck.h>

#include <deque>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/os/file.h"
#include "common/ranktable/build.h"
#include "common/ranktable/gzip.h"
#include "common/ranktable/packing.h"
#include "tests/unit/support/support.h"

namespace coord::ranktable {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using Lines = std::vector<std::string>;

Lines Describe(const std::vector<Problem>& problems) {
  Lines lines;
  for (const Problem& problem : problems) lines.push_back(problem.Describe("t"));
  return lines;
}

struct Verdict {
  RankTable table;
  Problems problems;
  Lines errors;
  Lines warnings;
};

Verdict Validate(const std::string& text, const Setting& setting = {}) {
  Verdict verdict;
  verdict.table = Read(text, verdict.problems);
  CheckRules(verdict.table, setting, verdict.problems);
  verdict.errors = Describe(verdict.problems.errors);
  verdict.warnings = Describe(verdict.problems.warnings);
  return verdict;
}

Verdict Sample(const std::string& name) {
  return Validate(test::Must(ReadFile(test::SamplePath("ascend/ranktable/" + name + ".json"))));
}

// Made-up hosts n1, n2, and so on.
class Hosts {
 public:
  void Add(const std::vector<uint32_t>& ids, std::optional<uint32_t> super_pod = {}) {
    const size_t number = list.size() + 1;
    Host& host =
        list.emplace_back(Host{absl::StrCat("n", number), absl::StrCat("10.0.0.", number)});
    for (const uint32_t id : ids) {
      v1::Card& card = cards.emplace_back();
      card.set_index(id);
      card.mutable_ascend()->set_device_ip(
          absl::StrCat(ipv6 ? "fd00::" : "192.168.", number, ipv6 ? ":" : ".", id + 1));
      if (super_pod) card.mutable_ascend()->set_super_pod_id(*super_pod);
      if (super_pod) card.mutable_ascend()->set_super_device_id(number << 22 | id);
      host.cards.push_back(&card);
    }
  }

  std::string Json() const {
    Problems problems;
    const RankTable table = Build(list, {}, problems);
    if (!problems.errors.empty()) throw std::runtime_error(problems.errors[0].message);
    return Format(table);
  }

  Lines Errors(const Setting& setting = {}) const {
    Problems problems;
    Build(list, setting, problems);
    return Describe(problems.errors);
  }

  bool ipv6 = false;
  std::vector<Host> list;
  std::deque<v1::Card> cards;
};

TEST(Samples, TheValidOnesReadAsTheirSourcesSay) {
  SKIP_WITHOUT_SAMPLES();
  const auto summary = [](const std::string& name) {
    const Verdict verdict = Sample(name);
    EXPECT_THAT(verdict.errors, IsEmpty()) << name;
    EXPECT_THAT(verdict.warnings, IsEmpty()) << name;
    const RankTable& table = verdict.table;
    return absl::StrCat(FormName(table.form), " ", table.servers.size(), " ", table.device_count(),
                        " ", table.super_pods.size());
  };
  EXPECT_EQ(summary("v1_0_1x8"), "1.0 1 8 0");
  EXPECT_EQ(summary("v1_0_2x8"), "1.0 2 16 0");
  EXPECT_EQ(summary("v1_2_2pods_4x4"), "1.2 4 16 2");
  EXPECT_EQ(summary("group_cloud_8x8"), "group 8 64 0");
  EXPECT_EQ(summary("group_lab_1x4"), "group 1 4 0");
  const Device ninth = Sample("v1_0_2x8").table.servers[1].devices[0];
  EXPECT_EQ(ninth.rank.value, 8);
  EXPECT_EQ(ninth.id.value, 0);
  EXPECT_EQ(ninth.ip.value, "192.168.10.172");
}

TEST(Samples, TheBadOnesGetEveryProblemAndNoOther) {
  SKIP_WITHOUT_SAMPLES();
  EXPECT_THAT(Sample("bad_json_missing_bracket").errors,
              ElementsAre(AllOf(HasSubstr("t:17:19: not JSON"),
                                HasSubstr("in the list that opens on line 9"))));
  Lines errors = Sample("bad_masked_ips_2x8").errors;
  ASSERT_THAT(errors, SizeIs(17));
  EXPECT_EQ(errors[8], "t:19:20: server_id '10.*.*.*' is also on line 6");
  errors.erase(errors.begin() + 8);
  EXPECT_THAT(errors, Each(HasSubstr("is not an IP address")));
}

constexpr char kTwoServers[] = R"({"status": "completed", "version": "1.0", "server_list": [
{"server_id": "a", "device": [
  {"device_id": "0", "device_ip": "10.1.0.1", "rank_id": "0"},
  {"device_id": "1", "device_ip": "10.1.0.2", "rank_id": "1"}]},
{"server_id": "b", "device": [
  {"device_id": "0", "device_ip": "10.1.0.3", "rank_id": "2"},
  {"device_id": "1", "device_ip": "10.1.0.4", "rank_id": "3"}]}]})";

using Edits = std::initializer_list<std::pair<absl::string_view, absl::string_view>>;

Lines ErrorsAfter(Edits edits, const char* text = kTwoServers) {
  return Validate(absl::StrReplaceAll(text, edits)).errors;
}

TEST(Reading, EveryProblemIsReportedOnceAtItsPlace) {
  EXPECT_THAT(
      ErrorsAfter({{"completed", "initializing"},
                   {R"("rank_id": "0")", R"("rank_id": 0)"},
                   {"10.1.0.3", "10.1.0.2"},
                   {R"("rank_id": "3")", R"("rank_id": "1")"}}),
      ElementsAre(
          "t:1:12: status is 'initializing'; HCCL would wait 30 minutes for it to be 'completed'",
          "t:3:58: rank_id must be a string: write \"0\"",
          "t:6:35: server 'b' card 0: device_ip 10.1.0.2 is also that of server 'a' card 1 on line "
          "4",
          "t:7:58: server 'b' card 1: rank_id 1 is also that of server 'a' card 1 on line 4; no "
          "card has rank 3"));
  EXPECT_THAT(ErrorsAfter({{R"("version": "1.0",)", ""}}), ElementsAre(HasSubstr("version is")));
  EXPECT_THAT(ErrorsAfter({{"\"1.0", "\"2.0"}}), ElementsAre(HasSubstr("'2.0' is not supported")));
  EXPECT_THAT(ErrorsAfter({{"status", "Status"}}), ElementsAre(HasSubstr("write status")));
  EXPECT_THAT(ErrorsAfter({{R"("b", "device")", R"("b", "devices")"}}),
              ElementsAre("t:5:1: device is missing"));
  EXPECT_THAT(ErrorsAfter({{"10.1.0.4", "\\u001b[2J"}}), ElementsAre(HasSubstr("'\\x1b[2J'")));
  EXPECT_THAT(ErrorsAfter({{R"("3"})", R"("3", "device_port": "65536"})"}}),
              ElementsAre(HasSubstr("not a port")));
}

TEST(Reading, TakesWhatHcclTakes) {
  EXPECT_THAT(ErrorsAfter({{"{\"status", "\xEF\xBB\xBF{\"status"}, {"\n", "\r\n\r\n"}}), IsEmpty());
  EXPECT_THAT(ErrorsAfter({{"\"version", "\"extra\": [{\"a\": null}], \"version"}}), IsEmpty());
  EXPECT_THAT(ErrorsAfter({{"\"version", "\"Server_Count\": \"9\", \"version"}}), IsEmpty());
  EXPECT_THAT(ErrorsAfter({{"10.1.0.4", "10.1.0.4,10.2.0.4"}}), IsEmpty());
  EXPECT_THAT(ErrorsAfter({{"k_id\": \"0", "k_id\": \"3"},
                           {"k_id\": \"1", "k_id\": \"2"},
                           {"k_id\": \"2", "k_id\": \"0"},
                           {"k_id\": \"3", "k_id\": \"1"}}),
              IsEmpty());
}

TEST(Reading, NamesWhatIsNotJson) {
  const auto error = [](const std::string& text) {
    return absl::StrJoin(Validate(text).errors, "|");
  };
  EXPECT_EQ(error("{\n // servers\n}"),
            "t:2:2: not JSON: HCCL takes no comments, in the object that opens on line 1");
  EXPECT_THAT(error(R"({"a": [1, 2, ]})"), HasSubstr("t:1:14: not JSON: remove the comma"));
  EXPECT_THAT(error("{'a': 1}"), HasSubstr("double quotes"));
  EXPECT_THAT(error(std::string("\xFF\xFE{\0}\0", 6)), HasSubstr("UTF-16"));
  EXPECT_THAT(error(""), HasSubstr("empty"));
  EXPECT_THAT(error("[]"), HasSubstr("an object, not a list"));
  EXPECT_THAT(error(std::string(1'000'000, '[')), HasSubstr("nested at most 32 deep"));
  EXPECT_THAT(error(std::string(kMaxTableBytes + 1, ' ')), HasSubstr("at most 32 MiB"));
}

constexpr char kGroups[] = R"({"status": "completed", "group_count": "1", "group_list": [
{"device_count": "4", "instance_count": "2", "instance_list": [
  {"pod_name": "p9", "server_id": "10.0.0.9", "devices": [
    {"device_id": "1", "device_ip": "10.1.0.1"}, {"device_id": "0", "device_ip": "10.1.0.2"}]},
  {"pod_name": "p10", "server_id": "10.0.0.10", "devices": [
    {"device_id": "0", "device_ip": "10.1.0.3"}, {"device_id": "1", "device_ip": "10.1.0.4"}]}]}]})";

TEST(Reading, TheGroupFormsRanksFollowTheTextOfServerIdsAndThenDeviceIds) {
  const Verdict verdict = Validate(kGroups);
  ASSERT_THAT(verdict.errors, IsEmpty());
  Lines ranks;
  for (const Server* server : InRankOrder(verdict.table)) {
    for (const Device& device : server->devices)
      ranks.push_back(
          absl::StrCat(*device.rank.value, " ", device.pod_name, " ", *device.id.value));
  }
  EXPECT_THAT(ranks, ElementsAre("0 p10 0", "1 p10 1", "2 p9 0", "3 p9 1"));
  EXPECT_THAT(ErrorsAfter({{"p10", "p9"}}, kGroups), ElementsAre(HasSubstr("used twice")));
  EXPECT_THAT(ErrorsAfter({{"\"4\"", "\"8\""}}, kGroups),
              ElementsAre("t:2:18: device_count is 8, but the list has 4 devices"));
  EXPECT_THAT(ErrorsAfter({{"10.0.0.10", "10.0.0.9"}}, kGroups), SizeIs(2));
}

TEST(Rules, SomeDependOnTheFamily) {
  Hosts uneven;
  uneven.Add({0, 1, 2, 3});
  uneven.Add({3, 4});
  EXPECT_THAT(Validate(uneven.Json()).warnings, ElementsAre(HasSubstr("equally many")));
  EXPECT_THAT(uneven.Errors({v1::ASCEND_FAMILY_910B}), IsEmpty());
  EXPECT_THAT(uneven.Errors({v1::ASCEND_FAMILY_910A}),
              ElementsAre(HasSubstr("n2 has cards 3-4; a 910A"), HasSubstr("equally many")));
  EXPECT_THAT(uneven.Errors({v1::ASCEND_FAMILY_310P}), ElementsAre(HasSubstr("one server only")));

  Hosts unlike;
  unlike.Add({0, 1});
  unlike.Add({8, 9});
  EXPECT_THAT(Validate(unlike.Json()).warnings, ElementsAre(HasSubstr("unlike ids")));
  EXPECT_THAT(unlike.Errors({v1::ASCEND_FAMILY_910A}), Each(HasSubstr("at most 7")));
  EXPECT_THAT(unlike.Errors({v1::ASCEND_FAMILY_910A}), SizeIs(2));
}

TEST(Rules, RanksKeepServersAndSuperPodsWhole) {
  EXPECT_THAT(ErrorsAfter({{"k_id\": \"1", "k_id\": \"2"}, {"k_id\": \"2", "k_id\": \"1"}}),
              ElementsAre(HasSubstr("'a' has ranks 0,2"), HasSubstr("'b' has ranks 1,3")));
  Hosts hosts;
  for (const uint32_t pod : {7, 8, 7}) hosts.Add({0}, pod);
  EXPECT_THAT(hosts.Errors(),
              ElementsAre("n3 and n1 are in super pod '7', but n2 has ranks between theirs"));
}

TEST(Rules, AnAddressIsTheSameHoweverItIsSpelled) {
  EXPECT_THAT(ErrorsAfter({{"10.1.0.4", "FD00:0::1"}, {"10.1.0.", "fd00::"}}),
              ElementsAre(HasSubstr("is also that of server 'a' card 0")));
}

TEST(Building, NeedsDeviceIpsOnlyWhereHcclUsesThem) {
  Hosts one;
  one.Add({0, 1}, 5);
  one.cards[1].mutable_ascend()->clear_device_ip();
  EXPECT_THAT(one.Json(), Not(HasSubstr("_ip")));
  EXPECT_THAT(one.Errors({.roce_within_server = true}),
              ElementsAre(HasSubstr("n1 card 1 has no device IP")));
  one.Add({0, 1}, 5);
  EXPECT_THAT(one.Json(), Not(HasSubstr("_ip")));
  one.Add({0, 1}, 6);
  EXPECT_THAT(one.Errors(), ElementsAre(HasSubstr("n1 card 1 has no device IP")));
}

TEST(Building, RefusesCardsThatCannotWorkTogether) {
  Hosts hosts;
  hosts.Add({0}, 5);
  hosts.Add({0});
  hosts.cards[0].mutable_ascend()->set_tls_enabled(false);
  hosts.cards[1].mutable_ascend()->set_tls_enabled(true);
  EXPECT_THAT(hosts.Errors(), ElementsAre("n2 card 0 reports no super device id",
                                          "n2 card 0 has TLS on, but n1 card 0 has it off",
                                          "n2 is in no super pod"));
}

TEST(Building, ServerIdsAreUniqueWhateverTheHostsAreCalled) {
  Hosts hosts;
  hosts.Add({0});
  hosts.Add({0});
  EXPECT_THAT(hosts.Json(), HasSubstr(R"("server_id": "10.0.0.2")"));
  hosts.list[1].address = hosts.list[0].address;
  EXPECT_THAT(hosts.Json(), HasSubstr(R"("server_id": "n2")"));
  hosts.list[1].name = std::string(kLongestServerId + 1, 'n');
  EXPECT_THAT(hosts.Json(), HasSubstr(R"("server_id": "server-1")"));
}

// Up to three hosts, each with some of 16 cards; half of the time they are in super pods.
void AddAnyHosts(Hosts& hosts) {
  hosts.ipv6 = *rc::gen::arbitrary<bool>();
  std::optional<uint32_t> pod;
  if (*rc::gen::arbitrary<bool>()) pod = 0;
  for (int left = *rc::gen::inRange(1, 4); left > 0; --left) {
    std::vector<uint32_t> ids;
    const int mask = *rc::gen::resize(100, rc::gen::inRange(1, 1 << 16));
    for (uint32_t id = 0; id < 16; ++id) {
      if ((mask >> id & 1) != 0) ids.push_back(id);
    }
    if (pod) *pod += *rc::gen::inRange(0, 2);
    hosts.Add(ids, pod);
  }
}

TEST(Property, EveryBuiltTableIsValidAndSaysWhatItWasBuiltFrom) {
  EXPECT_TRUE(rc::check([] {
    Hosts hosts;
    AddAnyHosts(hosts);
    const Verdict verdict = Validate(hosts.Json());
    RC_ASSERT(verdict.errors == Lines());
    RC_ASSERT(verdict.table.device_count() == hosts.cards.size());
    RC_ASSERT(Format(verdict.table) == hosts.Json());
    uint32_t rank = 0;
    for (const Server& server : verdict.table.servers) {
      for (const Device& device : server.devices) {
        RC_ASSERT(*device.id.value == hosts.cards[rank].index());
        RC_ASSERT(*device.ip.value == hosts.cards[rank].ascend().device_ip());
        RC_ASSERT(*device.rank.value == rank++);
      }
    }
  }));
}

// One `"key": "value"` of a table's text.
struct Member {
  std::string key;
  std::string value;
  size_t start;  // Of the key's opening quote.
  size_t end;
  size_t scope;  // Members with the same key and scope must differ.
};

std::vector<Member> MembersOf(const std::string& json, const Hosts& hosts) {
  std::vector<Member> members;
  size_t server = 0;
  const size_t pod_list = json.find("super_pod_list");
  for (size_t colon = json.find("\": \""); colon != json.npos;
       colon = json.find("\": \"", colon + 1)) {
    const size_t start = json.rfind('"', colon - 1);
    const size_t end = json.find('"', colon + 4) + 1;
    Member member{json.substr(start + 1, colon - start - 1),
                  json.substr(colon + 4, end - colon - 5), start, end, start > pod_list};
    if (member.key == "server_id") ++server;
    if (member.key == "device_id") member.scope = server;
    if (member.key == "super_device_id")
      member.scope = hosts.list[server - 1].cards[0]->ascend().super_pod_id();
    members.push_back(member);
  }
  return members;
}

// What can be put in place of `member`, from its key to the end of its value.
Lines CorruptionsOf(const Member& member, const std::vector<Member>& all, bool needs_ips) {
  const std::string& key = member.key;
  const auto with = [&](absl::string_view value) { return absl::StrCat("\"", key, "\": ", value); };
  Lines corrupt = {with("7"), with("null"), with("[]"), with("\"" + member.value),
                   "\"" + key + "\""};
  const bool is_label = key == "server_id" || key == "super_pod_id";
  const bool is_optional = key == "server_count" || key == "host_ip" || key == "device_ip";
  if (!is_label) corrupt.push_back(with("\"" + member.value + "x\""));
  if (key != "device_ip" || needs_ips) corrupt.push_back(with("\"\""));
  if (!is_optional || (key == "device_ip" && needs_ips)) corrupt.emplace_back(R"("gone": "")");
  if (key == "rank_id" || key == "device_id" || key == "server_count")
    corrupt.insert(corrupt.end(), {with("\"999\""), with("\"-1\"")});
  const auto twin = std::ranges::find_if(all, [&](const Member& other) {
    return &other != &member && other.key == key && other.scope == member.scope;
  });
  if (twin != all.end() && key != "host_ip") corrupt.push_back(with("\"" + twin->value + "\""));
  if (twin != all.end() && key == "device_ip")
    corrupt.push_back(with(member.value.starts_with("fd") ? "\"10.9.9.9\"" : "\"fd09::9\""));
  return corrupt;
}

TEST(Property, EverySingleCorruptionOfABuiltTableIsCaught) {
  EXPECT_TRUE(rc::check([] {
    Hosts hosts;
    AddAnyHosts(hosts);
    const std::string json = hosts.Json();
    const std::vector<Member> members = MembersOf(json, hosts);
    const auto pods = std::ranges::count(members, "super_pod_id", &Member::key);
    const bool needs_ips = hosts.list.size() > 1 && pods != 1;
    std::string missed;
    for (const Member& member : members) {
      for (const std::string& corrupt : CorruptionsOf(member, members, needs_ips)) {
        const std::string text = json.substr(0, member.start) + corrupt + json.substr(member.end);
        if (Validate(text).errors.empty()) missed = member.key + " as " + corrupt;
      }
    }
    RC_ASSERT(missed == "");
  }));
}

TEST(Property, ALostLineOrARepeatedDeviceIsCaught) {
  EXPECT_TRUE(rc::check([] {
    Hosts hosts;
    AddAnyHosts(hosts);
    const Lines lines = absl::StrSplit(hosts.Json(), '\n', absl::SkipEmpty());
    for (size_t i = 0; i < lines.size(); ++i) {
      const bool is_device = lines[i].find("rank_id") != std::string::npos;
      Lines fewer = lines;
      fewer.erase(fewer.begin() + i);
      Lines more = lines;
      more.insert(more.begin() + i, lines[i]);
      const bool harmless = lines[i].find("host_ip") != std::string::npos ||
                            lines[i].find("server_count") != std::string::npos;
      RC_ASSERT(Validate(absl::StrJoin(fewer, "\n")).errors.empty() == harmless);
      RC_ASSERT(!is_device || !Validate(absl::StrJoin(more, "\n")).errors.empty());
    }
  }));
}

std::string Repacked(const std::string& text) { return test::Must(Unpack(Pack(text))); }

TEST(Property, APackedTableComesBackByteForByte) {
  EXPECT_TRUE(rc::check([] {
    Hosts hosts;
    AddAnyHosts(hosts);
    RC_ASSERT(Repacked(hosts.Json()) == hosts.Json());
  }));
}

TEST(Property, SoDoesAnyText) {
  EXPECT_TRUE(rc::check([] {
    const auto piece = rc::gen::oneOf(
        rc::gen::arbitrary<std::string>(),
        rc::gen::element<std::string>("0", "00", "7", "-", "\r\n", "18446744073709551615"));
    const std::string text = absl::StrJoin(*rc::gen::container<Lines>(piece), "");
    RC_ASSERT(Repacked(text) == text);
  }));
}

TEST(Packing, ARegularTableTakesAlmostNothing) {
  const auto table = [](int servers, int gap_every) {
    std::string text;
    for (int i = 0; i < servers; ++i) {
      const int host = i + i / gap_every;
      absl::StrAppend(&text, R"({"server_id": "n)", absl::Dec(host, absl::kZeroPad5), "\",\n");
      for (int id = 0; id < 8; ++id) {
        absl::StrAppend(&text, R"({"device_id": )", id, R"(, "device_ip": "10.)", 100 + id, ".",
                        host / 250, ".", 2 + host % 250, R"(", "rank_id": )", 8 * i + id, "},\n");
      }
    }
    return text;
  };
  for (const std::string& text : {table(2000, 2000), table(2000, 37)}) {
    EXPECT_LT(Pack(text).size(), 1000);
    EXPECT_TRUE(Repacked(text) == text);
  }
}

TEST(Packing, WhatIsCutShortIsRefused) {
  const std::string bytes = test::Must(Gunzip(Pack(kTwoServers)));
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_TRUE(absl::IsDataLoss(Unpack(Gzip(bytes.substr(0, size))).status())) << size;
}

}  // namespace
}  // namespace coord::ranktable
