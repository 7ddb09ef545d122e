// The targets for the words of views and stages, and for bookmarks.
#include "core/testing/programs.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/size_of.h"
#include "core/format/crc32c.h"
#include "core/testing/must.h"
#include "core/testing/snapshots.h"
#include "core/testing/test_host.h"
#include "tests/fuzz/targets.h"

namespace tfsnap {
namespace {

constexpr int64_t kRows = 12;

// It has two paths, which are the same snapshot.
ViewSource SmallSource(Lines steps, Dims shape = {}) {
  static const ScratchFolder root;
  static const ViewSource source = [] {
    SaveNumbered(root.path(), 0, kRows, 5);
    return SourceOf({root.path(), root.path()}, {kIds});
  }();
  // This keeps the snapshot open from one input to the next.
  static const View held = Must(source.NewView());
  ViewSource copy = source;
  copy.steps = std::move(steps);
  copy.columns = {Int64Column(shape)};
  return copy;
}

// The first and the last item of any view lie within its leaves.
void Views(absl::string_view input) {
  const auto view = SmallSource(absl::StrSplit(input, ',')).NewView();
  if (!view.ok() || !view->root->Refresh().ok()) return;
  const int64_t count = view->root->extent().count;
  Expect(count >= 0 && count <= kEndless);
  // The items of one chunk are numbered as in their list.
  const int64_t whole_list = absl::StrContains(input, "chunk ") ? 2 * kRows : 0;
  for (const int64_t item : {int64_t{0}, count - 1}) {
    ItemRanges ranges;
    if (count == 0 || !view->root->Map(0, item, 1, &ranges).ok()) return;
    Expect(ranges.size() == 1 && ranges[0].count == 1 && ranges[0].first >= 0 &&
           ranges[0].first <
               std::max(ranges[0].leaf->extent().count, whole_list));
  }
}

// Array 3 is a view of the rows' tokens. No thread works ahead.
TestProgram SmallProgram(absl::string_view stages) {
  TestProgram program(SmallSource({kIds}), absl::StrSplit(stages, ','));
  program.views[3] =
      TestProgram(SmallSource({"source 0 1 2 1"}, {-1}), {}).views[0];
  program.arrays.emplace_back();
  program.columns = absl::StrContains(stages, "zip 2") ? 2 : 1;
  program.ahead = 0;
  program.repeatable = false;  // So that each state has a bookmark of its own.
  return program;
}

// Errors are allowed, but it must still have a state to give.
void TakeSome(Run& run) {
  for (int i = 0; i < 3; ++i) NextOf(run).IgnoreError();
  Must(run.Save());
}

void StageWords(absl::string_view input) {
  const auto run = SmallProgram(input).Create();
  if (!run.ok()) return;
  (*run)->Start();
  // These may rightly take any time or memory for one element.
  for (const char* costly : {"repeat", "share", "pack", "pad"}) {
    if (absl::StrContains(input, costly)) return;
  }
  TakeSome(**run);
}

const Lines& Pipelines() {
  const std::string function = kFunction;
  static const Lines all = {
      "items 0 0 0 0,filter 1 " + function + ",shuffle 1 4 1 3,slice 1 2 -1",
      "items 0 0 0 0,repeat 2 0 0,batch stack 2 0 0 0 8 0,shuffle 1 3 1 3",
      "items 0 0 0 0,items 0 0 1 0,mix 1 2 1 2,shuffle 1 3 1 3",
      "items 0 0 0 0,map 1 2 1 " + function +
          ",ignore_errors 0,batch stack 2 0 0 1 8 0,share 0 1 2 1 1 1 1",
      "items 0 0 0 0,window 3 2 1 0 stack,shuffle 1 3 1 3",
      "items 0 0 0 0,items 0 0 1 0,concatenate,groups 2 2 3 0,collate stack",
      "items 0 0 0 0,take_while 1 " + function + ",items 0 0 1 0,zip 2",
      "items 3 0 0 0,unbatch 1,shuffle 1 3 1 3",
      "items 3 0 0 0,pack 1 6 truncate 1 0 1 0,shuffle 1 2 1 3",
      "items 3 0 0 0,token_batches 1 6 drop 1 0,collate pad 1 -1 2",
      "items 0 0 0 0,buckets 1 " + function + " 1 4 2 2 3 0 0,collate stack"};
  return all;
}

// The first byte chooses a pipeline, and the rest is a bookmark for that.
void Bookmarks(absl::string_view input) {
  if (input.empty()) return;
  const TestProgram program = SmallProgram(
      Pipelines()[static_cast<uint8_t>(input[0]) % Pipelines().size()]);
  IteratorState state = Must(program.Start()->Save());
  std::string bytes(input.substr(1));
  state.examples = state.at = ByteReader(bytes).Varint() % 1000;
  PutFixed(&bytes, Crc32c(bytes));
  state.bookmark = absl::WebSafeBase64Escape(bytes);
  if (const auto run = program.Restore(state.Encode()); run.ok())
    TakeSome(**run);
}

std::vector<std::string> BookmarkSeeds() {
  std::vector<std::string> seeds;
  for (const std::string& stages : Pipelines()) {
    const auto run = SmallProgram(stages).Start();
    Must(NextOf(*run));
    std::string bytes;
    Expect(absl::WebSafeBase64Unescape(Must(run->Save()).bookmark, &bytes));
    bytes.resize(bytes.size() - sizeof(uint32_t));
    seeds.push_back(static_cast<char>(seeds.size()) + bytes);
  }
  return seeds;
}

}  // namespace

std::vector<FuzzTarget> ProgramTargets() {
  return {{"views",
           Views,
           {"source 0 2 2 0,slice 1 2 9,shuffle 1 5,repeat 3,batch 4 1,index",
            "source 0 1 2 1,split 7 0 1 4 1,pack 5,final,from 0 3",
            "sources 0 2 2 0 2 0,turns 2,window 3 2 2,shuffle 1 5",
            "source 0 1 2 0,chunk 1,source 1 1 2 0,zip 2,repeat -1 1",
            "source 0 1 2 0,source 1 1 2 0,mixes 1 2 0 1 2 6 3 1"},
           300},
          {"stages", StageWords, Pipelines(), 100},
          {"bookmarks", Bookmarks, BookmarkSeeds(), 60}};
}

}  // namespace tfsnap
