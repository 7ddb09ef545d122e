// The layouts of stock `distributed_save` and `Dataset.save`, checked as far as
// they allow.
#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/files.h"
#include "core/base/threads.h"
#include "core/format/crc32c.h"
#include "core/format/stock_files.h"
#include "core/order/random.h"
#include "core/sources/catalog.h"

namespace tfsnap {
namespace {

absl::StatusOr<std::vector<std::string>> List(const std::string& folder) {
  auto names = NamesIn(folder);
  if (absl::IsNotFound(names.status())) return std::vector<std::string>();
  return names;
}

// The entries named "<number><suffix>", by number.
absl::StatusOr<std::map<int64_t, std::string>> ListNumbered(
    const std::string& folder, absl::string_view suffix) {
  TFSNAP_ASSIGN(std::vector<std::string> names, List(folder));
  std::map<int64_t, std::string> paths;
  for (absl::string_view name : names) {
    absl::ConsumeSuffix(&name, "/");
    absl::string_view digits = name;
    int64_t n;
    if (absl::ConsumeSuffix(&digits, suffix) && absl::SimpleAtoi(digits, &n)) {
      paths[n] = absl::StrCat(folder, "/", name);
    }
  }
  return paths;
}

// Scans the chunks that do not say how many elements they have, or say none.
absl::Status Count(const Chunks& chunks) {
  Chunks uncounted;
  std::copy_if(chunks.begin(), chunks.end(), std::back_inserter(uncounted),
               [](const auto& chunk) { return chunk->elements() <= 0; });
  return ParallelFor(uncounted.size(),
                     [&](size_t i) { return uncounted[i]->Index().status(); });
}

// Stock stores no identity, so one is made of what a move leaves alone: the
// counts, and both ends of the data.
absl::StatusOr<std::string> Identify(const Chunks& chunks) {
  uint64_t hash = 0;
  for (const auto& chunk : chunks) hash = Hash(hash, chunk->elements());
  for (size_t i = 0; i < 2 && !chunks.empty(); ++i) {
    const std::string& path = (i ? chunks.back() : chunks.front())->path();
    std::string sample(64 << 10, '\0');
    TFSNAP_ASSIGN(int64_t size, InFile(path, FileSize(path)));
    TFSNAP_ASSIGN(ReadAt read, OpenForReading(path));
    const int64_t at = i * std::max<int64_t>(size - sample.size(), 0);
    TFSNAP_TRY(read(at, sample.size(), sample.data()).status());
    hash = Hash(Hash(hash, size), Crc32c(sample));
  }
  return absl::StrCat(absl::Hex(hash));
}

class DistributedCatalog : public Catalog {
 public:
  DistributedCatalog(std::string root, int components)
      : root_(std::move(root)), components_(components) {}

  absl::Status Refresh() override {
    // Before the listing, or the last chunks could come between the two.
    TFSNAP_ASSIGN(bool done, HasFile(root_ + "/DONE"));
    TFSNAP_ASSIGN(std::vector<std::string> names, List(root_ + "/chunks"));
    std::map<Key, std::shared_ptr<Chunk>> fresh;
    for (const std::string& name : names) {
      const std::vector<absl::string_view> words = absl::StrSplit(name, '_');
      Key key;
      int64_t elements;
      if (words.size() == 4 && words[0] == "chunk" &&
          absl::SimpleAtoi(words[1], &key.second) &&
          absl::SimpleAtoi(words[2], &key.first) &&
          absl::SimpleAtoi(words[3], &elements) && !found_.count(key)) {
        // No file has this many, so a scan will report it.
        elements = std::min(elements, int64_t{1} << 40);
        fresh[key] = std::make_shared<Chunk>(root_ + "/chunks/" + name,
                                             components_, elements);
      }
    }
    Chunks added;
    for (const auto& [_, chunk] : fresh) added.push_back(chunk);
    TFSNAP_TRY(Count(added));
    found_.merge(fresh);
    arrivals.insert(arrivals.end(), added.begin(), added.end());
    progress += added.size();
    return done ? Finish() : absl::OkStatus();
  }

 private:
  using Key = std::pair<int64_t, int64_t>;  // Index and stream: stock's order.

  absl::Status Finish() {
    // One of ours that has lost its tfsnap folder has no streams, and has gaps.
    TFSNAP_ASSIGN(bool has_streams, Exists(root_ + "/streams"));
    std::map<int64_t, int64_t> next;
    Chunks ordered;
    for (const auto& [key, chunk] : found_) {
      const int64_t expected = next[key.second]++;
      if (has_streams && key.first != expected) {
        return InFile(absl::StrCat(root_, "/chunks/chunk_", key.second, "_",
                                   expected, "_*"),
                      absl::NotFoundError(""));
      }
      ordered.push_back(chunk);
    }
    TFSNAP_ASSIGN(identity, Identify(ordered));
    chunks = std::move(ordered);
    complete = true;
    return absl::OkStatus();
  }

  const std::string root_;
  const int components_;
  std::map<Key, std::shared_ptr<Chunk>> found_;
};

class SavedCatalog : public Catalog {
 public:
  SavedCatalog(std::string root, int components)
      : root_(std::move(root)), components_(components) {}

  absl::Status Refresh() override {
    const std::string path = root_ + "/snapshot.metadata";
    TFSNAP_ASSIGN(std::string file, ReadFile(path));
    const auto metadata = SavedMetadata::Parse(file);
    if (!metadata || metadata->elements < 0 || metadata->elements > kMaxTotal) {
      return InFile(path, DataLoss("it does not parse"));
    }
    if (!metadata->is_finalized) return absl::OkStatus();
    if (metadata->version != 2) {
      return absl::UnimplementedError(absl::StrCat(
          root_, " has stock format version ", metadata->version,
          ". Read it with tf.data.Dataset.load, and save it with tfsnap."));
    }
    TFSNAP_TRY(WrongComponents(root_, metadata->components, components_));
    const std::string run = root_ + "/" + metadata->run_id;
    std::vector<std::string> files;
    TFSNAP_ASSIGN(auto shards, ListNumbered(run, ".shard"));
    for (const auto& shard : shards) {
      TFSNAP_ASSIGN(auto numbered, ListNumbered(shard.second, ".snapshot"));
      for (const auto& entry : numbered) files.push_back(entry.second);
    }
    Chunks found;
    for (const std::string& name : files) {
      found.push_back(std::make_shared<Chunk>(
          name, components_, files.size() == 1 ? metadata->elements : -1));
    }
    TFSNAP_TRY(Count(found));
    int64_t elements = 0;
    for (const auto& chunk : found) elements += chunk->elements();
    if (elements != metadata->elements) {
      return InFile(run, DataLoss("its files hold ", elements,
                                  " elements, and the metadata says ",
                                  metadata->elements));
    }
    identity = metadata->run_id;
    chunks = std::move(found);
    complete = true;
    return absl::OkStatus();
  }

 private:
  const std::string root_;
  const int components_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> OpenStockCatalog(
    const std::string& root, int components) {
  const auto metadata = ReadFile(root + "/snapshot.metadata");
  if (absl::IsNotFound(metadata.status())) return nullptr;
  TFSNAP_TRY(metadata.status());
  // Our plan is written before the metadata: this is one of ours, starting.
  TFSNAP_ASSIGN(bool ours, HasFile(root + "/tfsnap/plan"));
  if (!ours) {
    TFSNAP_ASSIGN(ours, IsListed(root + "/tfsnap/plan"));
  }
  if (ours) return nullptr;
  if (absl::StartsWith(*metadata, "element_spec") ||
      absl::StartsWith(*metadata, "compression")) {
    return std::make_unique<DistributedCatalog>(root, components);
  }
  return std::make_unique<SavedCatalog>(root, components);
}

}  // namespace tfsnap
