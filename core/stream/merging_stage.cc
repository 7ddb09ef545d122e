#include "core/stream/merging_stage.h"

#include <algorithm>

namespace tfsnap {

void MergingStage::TakeInputs(Arguments& arguments, size_t count) {
  inputs_.resize(sources_ = count);
  std::generate(inputs_.rbegin(), inputs_.rend(),
                [&] { return arguments.Input(); });
  for (const auto& each : inputs_)
    arguments.Check(each->columns() == columns());
}

absl::StatusOr<Table> MergingStage::ComputeOwn(Refs refs,
                                               const Request& request) {
  std::vector<std::vector<Ref>> by_input(inputs_.size());
  std::vector<std::vector<size_t>> places(inputs_.size());
  for (size_t i = 0; i < refs.size(); ++i) {
    const size_t from = SourceOf(refs[i].index);
    by_input[from].push_back(refs[i].As<Ref>());
    places[from].push_back(i);
  }
  std::vector<Arrays> cells(columns());
  for (size_t from = 0; from < inputs_.size(); ++from) {
    if (by_input[from].empty()) continue;
    TFSNAP_ASSIGN(Table table, inputs_[from]->Compute(by_input[from], request));
    for (int c = 0; c < columns(); ++c) {
      if (!request.wanted[c]) continue;
      cells[c].resize(refs.size());
      const Arrays& computed = table[c].cells();
      for (size_t i = 0; i < computed.size(); ++i)
        cells[c][places[from][i]] = computed[i];
    }
  }
  Table table;
  for (Arrays& column : cells) table.emplace_back(std::move(column));
  return table;
}

Key MergingStage::KeyOf(const Ref& ref) const {
  const size_t from = SourceOf(ref.index);
  const Key own = inputs_[from]->KeyOf(ref.As<Ref>());
  Key key = own.Within(from);
  key.source = Hash(key.source, from);
  key.file = own.file;
  return key;
}

}  // namespace tfsnap
