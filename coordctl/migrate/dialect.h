// Another launcher's command line, as a pure translation into the arguments of `launch`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "common/status/status.h"

namespace coord::cli {

using Arguments = std::vector<std::string>;
using EnvironmentMap = std::map<std::string, std::string>;

EnvironmentMap ToMap(const std::vector<std::string>& environment);

struct ForeignFlag {
  enum Treatment {
    kRename,  // `text` is what launch calls it.
    kRead,    // The dialect's own code deals with it; `text` says how.
    kIgnore,  // `text` says why nothing is lost.
    kRefuse,  // `text` says what to do instead.
  };
  const char* names;  // Separated by spaces. The first is its name in the code.
  int values;
  Treatment treatment;
  const char* text;
};

// A flag as it was met, on the command line or in a variable.
struct GivenFlag {
  std::string name;
  std::string spelling;
  Arguments values;

  // InvalidArgument: "--flag value: `why`".
  absl::Status Refusal(absl::string_view why) const;
};

// A command line that is half translated.
struct Draft {
  // The last time that a kRead flag was given; null if never.
  const GivenFlag* Find(absl::string_view name) const;
  // Whether one of launch's flags is there, by its long name.
  bool Has(absl::string_view launch_flag) const;
  void Add(const Arguments& more) { launch.insert(launch.end(), more.begin(), more.end()); }

  const EnvironmentMap& environment;
  std::vector<GivenFlag> read;
  Arguments launch;  // What the other launcher's flags have become.
  Arguments native;  // launch's own flags, which may be mixed in, and win.
  Arguments command;
};

struct Dialect {
  const char* name;
  absl::Span<const ForeignFlag> flags;
  absl::Status (*finish)(Draft&);         // Deals with the kRead flags and the defaults.
  const char* variable_prefix = nullptr;  // --some-flag defaults to this and SOME_FLAG.
  bool abbreviates = false;               // The start of a long flag will do, if it is unique.
};

const Dialect& Torchrun();
const Dialect& Mpirun();
const Dialect& Horovodrun();

// One of launch's flags, with its names as Flags has them.
struct NativeFlag {
  std::string names;
  bool takes_value = false;
};

// Gives just "--help" if that is what was asked for.
absl::StatusOr<Arguments> Translate(const Dialect& dialect, const Arguments& arguments,
                                    const EnvironmentMap& environment,
                                    const std::vector<NativeFlag>& native_flags);

// What becomes of each flag, for --help.
std::string Describe(const Dialect& dialect);

}  // namespace coord::cli
