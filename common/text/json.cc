#include "common/text/json.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

namespace coord {

std::string JsonString(absl::string_view utf8) {
  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer>(buffer).String(utf8.empty() ? "" : utf8.data(),
                                                            utf8.size());
  return {buffer.GetString(), buffer.GetSize()};
}

}  // namespace coord
