#include "core/order/pool_order.h"

#include <algorithm>
#include <map>

#include "core/order/random.h"
#include "core/order/shuffle_order.h"

namespace tfsnap {

namespace {

constexpr int64_t kMostTokens = 1 << 24, kMostExamples = 1 << 16;
// Fewer rows than this cannot be filled well, so their lanes are packed
// together.
constexpr int64_t kLeastRows = 24;

uint64_t KeyOf(const std::vector<int64_t>& lengths) {
  uint64_t key = 0;
  for (const int64_t length : lengths) key = Scramble(key ^ length);
  return key;
}

void SortLongestFirst(const std::vector<int64_t>& lengths,
                      ExampleGroup* examples) {
  std::stable_sort(
      examples->begin(), examples->end(),
      [&](int32_t a, int32_t b) { return lengths[a] > lengths[b]; });
}

// Goes on filling the last row, if any, and leaves the emptiest one last.
void BestFit(const std::vector<int64_t>& lengths,
             const std::vector<uint64_t>& names, ExampleGroup examples,
             int64_t limit, std::vector<ExampleGroup>* rows) {
  SortLongestFirst(lengths, &examples);
  if (!names.empty()) {
    // Those that come often need many rows, which the others then fill.
    std::map<uint64_t, int> copies;
    for (const int32_t example : examples) ++copies[names[example]];
    std::stable_sort(examples.begin(), examples.end(),
                     [&](int32_t a, int32_t b) {
                       return copies[names[a]] > copies[names[b]];
                     });
  }
  std::multimap<int64_t, size_t> by_room;
  if (!rows->empty()) {
    int64_t room = limit;
    for (const int32_t example : rows->back()) room -= lengths[example];
    by_room.emplace(room, rows->size() - 1);
  }
  for (const int32_t example : examples) {
    auto best = by_room.lower_bound(lengths[example]);
    const auto is_same = [&](int32_t other) {
      return names[other] == names[example];
    };
    while (!names.empty() && best != by_room.end() &&
           std::any_of((*rows)[best->second].begin(),
                       (*rows)[best->second].end(), is_same))
      ++best;
    if (best == by_room.end()) {
      best = by_room.emplace(limit, rows->size());
      rows->emplace_back();
    }
    auto row = by_room.extract(best);
    (*rows)[row.mapped()].push_back(example);
    row.key() -= lengths[example];
    by_room.insert(std::move(row));
  }
  if (!by_room.empty())
    std::swap((*rows)[by_room.rbegin()->second], rows->back());
}

struct Span {
  size_t begin, end;
  int64_t tokens = 0;
};

// Neighbours that each have fewer than `enough` tokens become one.
std::vector<Span> PhasesOf(const std::vector<PoolPlace>& places,
                           int64_t enough) {
  std::vector<Span> phases, joined;
  int phase = 0;
  for (size_t n = 0; n < places.size(); ++n) {
    const bool is_next_pass =
        n > 0 && places[n].pass > places[n - 1].pass && places[n].phase == 0;
    if (n == 0 || places[n].phase > phase || (is_next_pass && phase > 0)) {
      phases.push_back({n, n});
      phase = places[n].phase;
    }
    ++phases.back().end;
    phases.back().tokens += places[n].tokens;
  }
  for (const Span& span : phases) {
    if (joined.empty() || joined.back().tokens >= enough ||
        span.tokens >= enough) {
      joined.push_back(span);
    } else {
      joined.back().end = span.end;
      joined.back().tokens += span.tokens;
    }
  }
  return joined;
}

// The source that begins the most passes, of those whose passes each last for
// `enough` tokens. If there is none, the one that begins the fewest.
uint64_t SourceOfEpochs(const std::vector<PoolPlace>& places, const Span& span,
                        int64_t enough) {
  std::map<uint64_t, std::pair<int64_t, int64_t>>
      passes;  // The least and the most.
  for (size_t n = span.begin; n < span.end; ++n) {
    const PoolPlace& place = places[n];
    auto& [least, most] =
        passes.try_emplace(place.source, place.pass, place.pass).first->second;
    least = std::min(least, place.pass);
    most = std::max(most, place.pass);
  }
  const auto rank = [&](const auto& source) {
    const int64_t begun = source.second.second - source.second.first;
    return begun <= span.tokens / enough ? begun : -begun;
  };
  return std::max_element(
             passes.begin(), passes.end(),
             [&](const auto& a, const auto& b) { return rank(a) < rank(b); })
      ->first;
}

}  // namespace

bool IsFullPool(int64_t examples, int64_t tokens, int64_t limit,
                int64_t groups) {
  const bool is_large = tokens >= kMostTokens || examples >= kMostExamples;
  return examples % kLanes == 0 &&
         tokens / limit >= (is_large ? kLanes : groups);
}

std::vector<PoolStretch> StretchesOf(const std::vector<PoolPlace>& places,
                                     int64_t limit) {
  const int64_t enough = kLeastRows * limit;
  std::vector<PoolStretch> stretches;
  const std::vector<Span> spans = PhasesOf(places, enough);
  for (const Span& span : spans) {
    const uint64_t source = SourceOfEpochs(places, span, enough);
    // A buffer gives stragglers of an earlier pass, which begin nothing.
    int64_t pass = -1;
    for (size_t n = span.begin; n < span.end; ++n) {
      if (places[n].source != source || places[n].pass <= pass) continue;
      if (std::exchange(pass, places[n].pass) >= 0)
        stretches.push_back({n, true});
    }
    stretches.push_back({span.end, false});
  }
  return stretches;
}

std::vector<int> LanesOf(absl::Span<const PoolPlace> places) {
  std::map<uint64_t, bool> is_shuffled;
  for (const PoolPlace& place : places)
    is_shuffled[place.source] |= place.lane > 0;
  std::vector<int> lanes;
  for (size_t n = 0; is_shuffled.size() > 1 && n < places.size(); ++n)
    lanes.push_back(is_shuffled[places[n].source] ? places[n].lane
                                                  : n % kLanes);
  return lanes;
}

std::vector<ExampleGroup> PackRows(const std::vector<int64_t>& lengths,
                                   const std::vector<uint64_t>& names,
                                   int64_t limit, int first_lane,
                                   const std::vector<int>& lanes) {
  std::vector<ExampleGroup> by_lane(kLanes);
  for (size_t n = 0; n < lengths.size(); ++n)
    by_lane[lanes.empty() ? n % kLanes : lanes[n]].push_back(n);
  std::vector<ExampleGroup> by_rank;
  ExampleGroup waiting;
  int64_t tokens = 0;
  for (int rank = 0; rank < kLanes; ++rank) {
    for (const int32_t n : by_lane[LaneRank(rank)]) {
      if (lengths[n] <= 0) continue;
      waiting.push_back(n);
      tokens += lengths[n];
    }
    if (tokens / limit < kLeastRows && rank < kLanes - 1) continue;
    BestFit(lengths, names, std::exchange(waiting, {}), limit, &by_rank);
    tokens = 0;
  }

  // Each lane of the output takes its turns from one stretch of those rows.
  std::vector<ExampleGroup> rows(by_rank.size());
  const uint64_t key = KeyOf(lengths);
  auto stretch = by_rank.begin();
  for (int rank = 0; rank < kLanes; ++rank) {
    const size_t first = (LaneRank(rank) + kLanes - first_lane) % kLanes;
    const size_t turns = (rows.size() + kLanes - 1 - first) / kLanes;
    size_t place = first;
    for (const uint32_t n : Shuffled(Hash(key, rank), turns)) {
      std::sort(stretch[n].begin(), stretch[n].end());
      rows[std::exchange(place, place + kLanes)] = std::move(stretch[n]);
    }
    stretch += turns;
  }
  return rows;
}

std::vector<ExampleGroup> BatchByLength(const std::vector<int64_t>& lengths,
                                        int64_t limit) {
  ExampleGroup examples;
  for (size_t n = 0; n < lengths.size(); ++n) {
    if (lengths[n] != kLeftOut) examples.push_back(n);
  }
  SortLongestFirst(lengths, &examples);
  std::vector<ExampleGroup> sorted, batches;
  for (auto first = examples.begin(); first != examples.end();
       first += sorted.back().size()) {
    const int64_t most = limit / std::max<int64_t>(lengths[*first], 1);
    sorted.emplace_back(
        first, first + std::min<int64_t>(most, examples.end() - first));
  }
  for (const uint32_t n : Shuffled(KeyOf(lengths), sorted.size()))
    batches.push_back(std::move(sorted[n]));
  return batches;
}

}  // namespace tfsnap
