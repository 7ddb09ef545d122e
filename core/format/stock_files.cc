#include "core/format/stock_files.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/format/proto_wire.h"

namespace tfsnap {

namespace {

constexpr int kDeepestSpec = 100;  // As protocol buffers allow.

// The fields of a StructuredValue that hold others.
constexpr uint64_t kTuple = 52, kDict = 53, kNamedTuple = 54;

std::optional<std::string> Outline(absl::string_view value, int depth) {
  std::vector<std::string> parts;
  const auto add = [&](absl::string_view label, absl::string_view item) {
    const auto outline = Outline(item, depth + 1);
    if (outline) parts.push_back(absl::StrCat(label, *outline));
    return outline.has_value();
  };
  const auto add_pair = [&](absl::string_view pair, const char* mark) {
    absl::string_view key, item;
    const auto visit = [&](uint64_t field, uint64_t, absl::string_view bytes) {
      if (field == 1) key = bytes;
      if (field == 2) item = bytes;
      return true;
    };
    return ForEachField(pair, visit) && add(absl::StrCat(key, mark), item);
  };
  const auto visit = [&](uint64_t kind, uint64_t, absl::string_view nest) {
    if (kind != kTuple && kind != kDict && kind != kNamedTuple) return true;
    const bool ok = ForEachField(
        nest, [&](uint64_t field, uint64_t, absl::string_view item) {
          if (kind == kNamedTuple) return field != 2 || add_pair(item, "=");
          return field != 1 ||
                 (kind == kDict ? add_pair(item, ": ") : add("", item));
        });
    if (kind == kDict) std::sort(parts.begin(), parts.end());
    return ok;
  };
  if (depth > kDeepestSpec || !ForEachField(value, visit)) return std::nullopt;
  return parts.empty() ? "_"
                       : absl::StrCat("(", absl::StrJoin(parts, ", "), ")");
}

std::optional<absl::StatusCode> CodeNamed(absl::string_view name) {
  constexpr int kLast = static_cast<int>(absl::StatusCode::kUnauthenticated);
  for (int number = 1; number <= kLast; ++number) {
    const auto code = static_cast<absl::StatusCode>(number);
    if (name == absl::StatusCodeToString(code)) return code;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> OutlineOfSpec(absl::string_view spec) {
  return Outline(spec, 0);
}

std::optional<SavedMetadata> SavedMetadata::Parse(absl::string_view file) {
  SavedMetadata metadata;
  const auto visit = [&](uint64_t field, uint64_t number,
                         absl::string_view bytes) {
    if (field == 2) metadata.run_id = std::string(bytes);
    if (field == 4) metadata.version = number;
    if (field == 6) metadata.elements = number;
    if (field == 1000) metadata.is_finalized = number;
    if (field != 5) return true;
    metadata.components += !bytes.data();  // One that is not packed.
    ByteReader dtypes(bytes);
    for (; !dtypes.empty(); ++metadata.components) dtypes.Varint();
    return dtypes.ok();
  };
  if (!ForEachField(file, visit) || metadata.run_id.empty())
    return std::nullopt;
  return metadata;
}

absl::Status ParseSaveError(absl::string_view file) {
  std::optional<absl::StatusCode> code;
  std::string message;
  for (absl::string_view line :
       absl::StrSplit(file, '\n', absl::SkipWhitespace())) {
    line = absl::StripAsciiWhitespace(line);
    if (absl::ConsumePrefix(&line, "code: ")) {
      code = CodeNamed(line);
    } else if (!absl::ConsumePrefix(&line, "message: \"") ||
               !absl::ConsumeSuffix(&line, "\"") ||
               !absl::CUnescape(line, &message)) {
      return absl::UnknownError(file);
    }
  }
  return code ? absl::Status(*code, message) : absl::UnknownError(file);
}

}  // namespace tfsnap
