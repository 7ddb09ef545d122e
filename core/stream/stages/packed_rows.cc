// "pack POOLING OUTPUTS [PADDING]": the rows of pack_examples. Each output is a
// column of the input, or -1 for the segment ids, or -2 for the positions. A
// scalar is repeated for each token of its example. PADDING has a scalar tensor
// for each column of the input; without it they are padded with zeros.
#include <cstring>
#include <numeric>

#include "core/base/log.h"
#include "core/base/size_of.h"
#include "core/order/shuffle_order.h"
#include "core/stream/pooling_stage.h"

namespace tfsnap {

namespace {

class PackedRows : public PoolingStage {
 public:
  explicit PackedRows(Arguments& arguments)
      : PoolingStage(arguments, "pack_examples", /*groups=*/2048),
        outputs_(arguments.Ints(kPositions, input().columns() - 1)) {
    if (arguments.HasMore()) padding_ = arguments.ArrayInputs();
    arguments.Check(padding_.empty() || SizeOf(padding_) == input().columns());
    for (const Array& value : padding_)
      arguments.Check(value.shape.count() == 1);
  }

  int columns() const override { return outputs_.size(); }
  Gives gives() const override { return Gives::kOther; }

  absl::StatusOr<Table> ComputeOwn(Refs refs, const Request& request) override {
    Request needed{std::vector<bool>(input().columns()), request.peek};
    for (int c = 0; c < columns(); ++c) {
      if (request.wanted[c] && outputs_[c] >= 0)
        needed.wanted[outputs_[c]] = needed.wanted[measured_[0]] = true;
    }
    std::vector<Ref> examples;
    for (const Ref& ref : refs)
      absl::c_copy(ref.As<Row>().examples, std::back_inserter(examples));
    TFSNAP_ASSIGN(Table in, input().Compute(examples, needed));
    Table out(columns());
    for (int c = 0; c < columns(); ++c) {
      if (!request.wanted[c]) continue;
      TFSNAP_ASSIGN(Array column,
                    outputs_[c] < 0
                        ? Numbering(refs, outputs_[c])
                        : Joined(refs, in[outputs_[c]].cells(),
                                 in[measured_[0]].cells(), outputs_[c]));
      out[c] = Values(std::move(column));
    }
    return out;
  }

  Key KeyOf(const Ref& ref) const override {
    return KeyOfAll(ref.As<Row>().examples);
  }

  void SaveRef(const Ref& ref, BookmarkWriter* out) const override {
    out->Put(ref.lane);
    SaveRefs(ref.As<Row>().examples, out);
    for (const int64_t length : ref.As<Row>().lengths) out->Put(length);
  }

  Ref RestoreRef(BookmarkReader* in) override {
    const int lane = in->GetBelow(kLanes);
    auto row = std::make_shared<Row>();
    RestoreRefs(in, &row->examples);
    if (row->examples.empty()) in->Fail();
    for (int64_t room = limit_; row->lengths.size() < row->examples.size();
         room -= row->lengths.back()) {
      row->lengths.push_back(in->GetBelow(room + 1));
    }
    return {row, 0, 1, lane};
  }

 private:
  enum { kPositions = -2, kSegmentIds = -1 };
  struct Row {
    std::vector<Ref> examples;
    std::vector<int64_t> lengths;
  };

  std::vector<ExampleGroup> Divide(const std::vector<int64_t>& lengths,
                                   const std::vector<uint64_t>& names,
                                   const std::vector<int>& lanes,
                                   int64_t before) const override {
    std::vector<ExampleGroup> rows =
        PackRows(lengths, names, limit_, before % kLanes, lanes);
    int64_t tokens = 0;
    for (const int64_t length : lengths) tokens += std::max<int64_t>(length, 0);
    const int64_t percent =
        100 * tokens / (limit_ * std::max<int64_t>(rows.size(), 1));
    if (!names.empty() && rows.size() >= kLanes && percent < 80) {
      TFSNAP_WARN_ONCE
          << "tfsnap: the rows of `pack_examples` are only " << percent
          << "% full. No row has one example twice, and some examples come "
             "very often. Give the smallest dataset of the mix a lower weight, "
             "or use shorter rows.";
    }
    return rows;
  }

  Ref RefTo(const ExampleGroup& group, int64_t before) const override {
    auto row = std::make_shared<Row>();
    for (const int32_t n : group) {
      row->examples.push_back(pool_[n]);
      row->lengths.push_back(lengths_[n]);
    }
    return {row, 0, 1, static_cast<int>(before % kLanes)};
  }

  absl::StatusOr<Array> Numbering(Refs rows, int64_t kind) const {
    TFSNAP_ASSIGN(Array numbers,
                  NewArray(DType::kInt32, {int64_t(rows.size()), limit_}));
    int32_t* to = numbers.as<int32_t>();
    for (const Ref& row : rows) {
      int32_t *const end = to + limit_, segment = 0;
      for (const int64_t length : row.As<Row>().lengths) {
        if (kind == kPositions) std::iota(to, to + length, 0);
        if (kind == kSegmentIds) std::fill_n(to, length, ++segment);
        to += length;
      }
      to = std::fill_n(to, end - to, 0);
    }
    return numbers;
  }

  // `measured` has the column that has given the examples their lengths.
  absl::Status CheckShape(const Array& cell, const Array& first,
                          const Array& measured, int64_t length) const {
    if (measured.shape.rank() == 0 ||
        std::min(measured.shape[0], limit_) != length) {
      return FailedPrecondition(
          "An example has another length than when `pack_examples` first saw "
          "it. The steps before that must give the same lengths each time.");
    }
    bool fits = cell.shape.rank() == first.shape.rank();
    for (int d = 0; fits && d < cell.shape.rank(); ++d)
      fits = cell.shape[d] == (d ? first : measured).shape[d];
    if (fits) return absl::OkStatus();
    return InvalidArgument(
        "`pack_examples` needs all the vectors of an example to have one "
        "length, and one example has the shapes ",
        measured.shape.Text(), " and ", cell.shape.Text(),
        ". Leave the other column out, with load(..., columns=...) or a map.");
  }

  absl::StatusOr<Array> Joined(Refs rows, const Arrays& cells,
                               const Arrays& measured, int column) const {
    const Array& first = cells[0];
    if (!padding_.empty() && padding_[column].dtype != first.dtype)
      return InvalidArgument(
          "A padding value has another type than its column.");
    Dims dims = {int64_t(rows.size()), limit_};
    int64_t values = 1;  // Of a token.
    for (int d = 1; d < first.shape.rank(); ++d)
      values *= dims.emplace_back(first.shape[d]);
    TFSNAP_ASSIGN(Array joined, NewArray(first.dtype, dims));
    const size_t bytes = values * ValueBytes(first.dtype);
    char* to = joined.data;
    size_t next = 0;
    for (const Ref& row : rows) {
      char* const end = to + limit_ * bytes;
      for (const int64_t length : row.As<Row>().lengths) {
        const Array& cell = cells[next];
        TFSNAP_TRY(CheckShape(cell, first, measured[next++], length));
        const int64_t given = cell.shape.rank() ? length : 1;
        CopyValues(cell.dtype, cell.data, to, given * values);
        if (given < length) SpreadValue(first.dtype, to, length);
        to += length * bytes;
      }
      if (to < end && !padding_.empty()) {
        CopyValues(first.dtype, padding_[column].data, to, 1);
        SpreadValue(first.dtype, to, (end - to) / ValueBytes(first.dtype));
      } else if (to < end && IsPlain(first.dtype)) {
        std::memset(to, 0, end - to);
      }
      to = end;
    }
    return joined;
  }

  const std::vector<int64_t> outputs_;
  Arrays padding_;
};

TFSNAP_STAGE("pack", PackedRows);

}  // namespace

}  // namespace tfsnap
