#include "coordctl/output/large_messages.h"

#include <google/protobuf/util/field_mask_util.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Large enough to be worth Protobuf's look-up of the types, and small enough to stay in the cache.
constexpr size_t kBatchBytes = 16 << 10;

// A string holds no raw line break, so these match only at the outermost level.
std::string Opening(const FieldDescriptor& list) {
  return absl::StrCat("\n \"", list.name(), "\": [");
}
constexpr char kClosing[] = "\n ]";

absl::Status Unexpected(const FieldDescriptor& list) {
  return absl::InternalError(absl::StrCat("cannot write JSON: it lacks ", list.name()));
}

// What stands between the list's brackets.
absl::Status WriteItems(const Message& message, const FieldDescriptor& list,
                        absl::FunctionRef<absl::Status(absl::string_view)> write) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  const std::unique_ptr<Message> batch(message.New());
  const int count = access.FieldSize(message, &list);
  for (int next = 0; next < count; batch->Clear()) {
    for (size_t bytes = 0; next < count && bytes < kBatchBytes; ++next) {
      const Message& item = access.GetRepeatedMessage(message, &list, next);
      access.AddMessage(batch.get(), &list)->CopyFrom(item);
      bytes += 1 + item.ByteSizeLong();
    }
    ASSIGN_OR_RETURN(const std::string json, ToJson(*batch));
    const size_t opening = json.find(Opening(list));
    const size_t end = json.find(kClosing, opening);
    if (end == std::string::npos) return Unexpected(list);
    const size_t start = opening + Opening(list).size();
    RETURN_IF_ERROR(write(json.substr(start, end - start) + (next < count ? "," : "\n ")));
  }
  return absl::OkStatus();
}

}  // namespace

void MergeAllBut(const Message& from, absl::Span<const int> numbers, Message& to) {
  std::vector<const FieldDescriptor*> fields;
  from.GetReflection()->ListFields(from, &fields);
  google::protobuf::FieldMask kept;
  for (const FieldDescriptor* field : fields) {
    if (std::ranges::count(numbers, field->number()) == 0) kept.add_paths(field->name());
  }
  google::protobuf::util::FieldMaskUtil::MergeMessageTo(from, kept, {}, &to);
}

absl::Status WriteJson(const Message& message,
                       absl::FunctionRef<absl::Status(absl::string_view)> write) {
  if (message.ByteSizeLong() <= kBatchBytes) {
    ASSIGN_OR_RETURN(const std::string json, ToJson(message));
    return write(json);
  }
  std::vector<const FieldDescriptor*> lists;
  message.GetReflection()->ListFields(message, &lists);
  std::erase_if(lists, [](const FieldDescriptor* field) {
    return !field->is_repeated() || field->is_map() || field->message_type() == nullptr;
  });
  std::vector<int> numbers(lists.size());
  std::ranges::transform(lists, numbers.begin(), &FieldDescriptor::number);
  const std::unique_ptr<Message> rest(message.New());
  MergeAllBut(message, numbers, *rest);
  ASSIGN_OR_RETURN(const std::string frame, ToJson(*rest));

  std::ranges::sort(lists, {},
                    [&](const FieldDescriptor* list) { return frame.find(Opening(*list)); });
  size_t written = 0;
  for (const FieldDescriptor* list : lists) {
    const size_t opening = frame.find(Opening(*list));
    if (opening == std::string::npos) return Unexpected(*list);
    const size_t within = opening + Opening(*list).size();
    RETURN_IF_ERROR(write(absl::string_view(frame).substr(written, within - written)));
    RETURN_IF_ERROR(WriteItems(message, *list, write));
    written = within;
  }
  return write(absl::string_view(frame).substr(written));
}

}  // namespace coord::cli
