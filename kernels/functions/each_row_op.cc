// The kernel of TfsnapEachRow.
#include "core/base/brief_mutex.h"
#include "core/base/host_limits.h"
#include "core/base/process_bound.h"
#include "core/base/work_sharing.h"
#include "core/stream/table.h"
#include "kernels/functions/stretch.h"
#include "kernels/host/tensors.h"
#include "tensorflow/core/framework/tensor_util.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tfsnap {
namespace {

enum ArgumentKind { kCommon, kStacked, kUneven };

absl::Status UnfitRows() {
  return InvalidArgument("The rows do not have the shapes of their batch.");
}

// Kernels need their inputs aligned.
Tensor Aligned(Tensor part) {
  return part.IsAligned() ? std::move(part)
                          : tensorflow::tensor::DeepCopy(part);
}

// Gives each row its tensor.
class RowArgument {
 public:
  // It takes its inputs from `*next` on.
  absl::Status Open(OpKernelContext* ctx, int kind, int64_t count, int* next) {
    kind_ = kind;
    values_ = ctx->input((*next)++);
    if (kind == kCommon) return absl::OkStatus();
    const Tensor& rows = kind == kStacked ? values_ : ctx->input((*next)++);
    if (rows.dims() < 1 || rows.dim_size(0) != count) return UnfitRows();
    if (kind == kStacked) return absl::OkStatus();
    if (rows.dims() != 2 || rows.dtype() != tensorflow::DT_INT64)
      return UnfitRows();
    const size_t rank = rows.dim_size(1);
    const int64_t* sizes = rows.flat<int64_t>().data();
    shapes_.resize(count);
    for (tensorflow::TensorShape& shape : shapes_) {
      TFSNAP_TRY(
          tensorflow::TensorShape::BuildTensorShape({sizes, rank}, &shape));
      sizes += rank;
      if (shape.num_elements() > values_.NumElements() - starts_.back())
        return UnfitRows();
      starts_.push_back(starts_.back() + shape.num_elements());
    }
    return values_.CopyFrom(Tensor(values_), {starts_.back()})
               ? absl::OkStatus()
               : UnfitRows();
  }

  Tensor operator[](int64_t row) const {
    if (kind_ == kCommon) return values_;
    if (kind_ == kStacked) return Aligned(values_.SubSlice(row));
    Tensor shaped;
    static_cast<void>(shaped.CopyFrom(
        values_.Slice(starts_[row], starts_[row + 1]), shapes_[row]));
    return Aligned(std::move(shaped));
  }

 private:
  int kind_;
  Tensor values_;
  std::vector<tensorflow::TensorShape> shapes_;
  std::vector<int64_t> starts_ = {0};
};

// Collects each row's tensor. Any thread may put in rows of its own.
class RowResult {
 public:
  absl::Status Open(tensorflow::DataType dtype,
                    const tensorflow::PartialTensorShape& shape,
                    int64_t count) {
    shape_ = &shape;
    if (!shape.IsFullyDefined()) {
      rows_.resize(count);
      return absl::OkStatus();
    }
    Shape all = {count};
    for (const int64_t size : shape.dim_sizes()) all.push_back(size);
    TFSNAP_ASSIGN(stacked_, NewArray(AsDType(dtype), all));
    row_values_ = shape.num_elements();
    row_bytes_ = row_values_ * ValueBytes(stacked_.dtype);
    return absl::OkStatus();
  }

  // A row's place in the batch, or no tensor if a later kernel could not read
  // it.
  Tensor PlaceOf(int64_t row) const {
    Tensor place = rows_.empty() ? AsTensor(stacked_).SubSlice(row) : Tensor();
    return place.IsAligned() ? place : Tensor();
  }

  absl::Status Put(int64_t row, Tensor tensor) {
    if (!shape_->IsCompatibleWith(tensor.shape())) return UnfitRows();
    if (!rows_.empty()) {
      rows_[row] = std::move(tensor);
    } else if (char* const to = stacked_.data + row * row_bytes_;
               tensor.data() != to) {
      CopyValues(stacked_.dtype, static_cast<char*>(tensor.data()), to,
                 row_values_);
    }
    return absl::OkStatus();
  }

  // It sets its outputs from `*next` on.
  absl::Status Close(OpKernelContext* ctx, int* next) {
    if (rows_.empty()) {
      ctx->set_output((*next)++, AsTensor(stacked_));
      return absl::OkStatus();
    }
    Arrays cells;
    cells.reserve(rows_.size());
    for (const Tensor& row : rows_) cells.push_back(ViewOf(row));
    const Values column(std::move(cells));
    TFSNAP_ASSIGN(const Array values, column.EndToEnd());
    TFSNAP_ASSIGN(const Array shapes, column.Shapes());
    ctx->set_output((*next)++, AsTensor(values));
    ctx->set_output((*next)++, AsTensor(shapes));
    return absl::OkStatus();
  }

 private:
  const tensorflow::PartialTensorShape* shape_;
  Array stacked_;
  int64_t row_values_ = 0, row_bytes_ = 0;
  std::vector<Tensor> rows_;  // If they are uneven.
};

class EachRowOp : public tensorflow::OpKernel {
 public:
  // An op that has no kernel here fails the batch, whose rows are then done one
  // by one.
  explicit EachRowOp(OpKernelConstruction* ctx)
      : OpKernel(ctx), status_(Init(ctx)) {}

  void Compute(OpKernelContext* ctx) override {
    if (const absl::Status status = status_.ok() ? Run(ctx) : status_;
        !status.ok())
      ctx->SetStatus(status);
  }

 private:
  struct Batch {
    std::vector<RowArgument> arguments;
    std::vector<RowResult> results;
    std::atomic<bool> has_failed{false};
  };

  absl::Status Init(OpKernelConstruction* ctx) {
    TFSNAP_TRY(ctx->GetAttr("kinds", &kinds_));
    TFSNAP_TRY(ctx->GetAttr("shapes", &shapes_));
    TFSNAP_TRY(ctx->GetAttr("threads", &threads_));
    tensorflow::DataTypeVector arguments, outputs;
    int input = 1;
    for (const int kind : kinds_) {
      if (kind < kCommon || kind > kUneven || input >= num_inputs())
        return UnfitRows();
      arguments.push_back(input_type(input));
      input += kind == kUneven ? 2 : 1;
    }
    TFSNAP_ASSIGN(stretch_, Stretch::Of(ctx, std::move(arguments)));
    if (input != num_inputs() || shapes_.size() != stretch_->returned().size())
      return UnfitRows();
    for (size_t r = 0; r < shapes_.size(); ++r) {
      outputs.push_back(stretch_->type_of(stretch_->returned()[r]));
      if (!shapes_[r].IsFullyDefined()) outputs.push_back(tensorflow::DT_INT64);
      if (stretch_->WritesInPlace(stretch_->returned()[r]))
        in_place_.push_back(r);
    }
    return outputs == output_types() ? absl::OkStatus() : UnfitRows();
  }

  absl::Status RunRows(OpKernelContext* ctx, int64_t begin, int64_t end,
                       Batch* batch) const {
    // Rows run side by side, so each op keeps to its thread.
    const tensorflow::ScopedPerThreadMaxParallelism one_thread(1);
    Stretch::Frame frame(*stretch_, ctx);
    const std::vector<int>& returned = stretch_->returned();
    for (int64_t row = begin; row < end && !batch->has_failed; ++row) {
      if (CancelledBy(ctx->cancellation_manager())())
        return absl::CancelledError("The iterator was dropped.");
      for (size_t a = 0; a < kinds_.size(); ++a)
        frame.registers[a] = batch->arguments[a][row];
      for (const size_t r : in_place_)
        frame.registers[returned[r]] = batch->results[r].PlaceOf(row);
      TFSNAP_TRY(frame.Run());
      for (size_t r = 0; r < returned.size(); ++r)
        TFSNAP_TRY(batch->results[r].Put(
            row, std::move(frame.registers[returned[r]])));
    }
    return absl::OkStatus();
  }

  absl::Status Run(OpKernelContext* ctx) {
    const int64_t count =
        ctx->input(0).dims() ? 0 : ctx->input(0).scalar<int64_t>()();
    if (count < 1) return UnfitRows();
    Batch batch{std::vector<RowArgument>(kinds_.size()),
                std::vector<RowResult>(shapes_.size())};
    for (int a = 0, input = 1; a < kinds_.size(); ++a)
      TFSNAP_TRY(batch.arguments[a].Open(ctx, kinds_[a], count, &input));
    for (size_t r = 0; r < shapes_.size(); ++r)
      TFSNAP_TRY(batch.results[r].Open(
          stretch_->type_of(stretch_->returned()[r]), shapes_[r], count));

    std::mutex mu;
    absl::Status status;
    sharing_.Run(count, threads_ > 0 ? threads_ : UsableCores(), count, pool(),
                 [&](int64_t begin, int64_t end) {
                   const absl::Status own = RunRows(ctx, begin, end, &batch);
                   if (own.ok()) return;
                   const std::lock_guard lock(mu);
                   status.Update(own);
                   batch.has_failed = true;
                 });
    TFSNAP_TRY(status);
    int output = 0;
    for (RowResult& result : batch.results)
      TFSNAP_TRY(result.Close(ctx, &output));
    return absl::OkStatus();
  }

  // All the stretches of a process share it.
  static ThreadPool& pool() {
    static auto& mu = *new BriefMutex;
    static auto& pool = *new ProcessBound<ThreadPool>;
    const std::lock_guard lock(mu);
    if (!pool.is_here()) pool.emplace("tfsnap_rows", UsableCores() - 1);
    return *pool;
  }

  std::vector<int> kinds_;
  std::vector<tensorflow::PartialTensorShape> shapes_;
  int threads_ = 0;
  std::unique_ptr<Stretch> stretch_;
  std::vector<size_t> in_place_;  // The results whose ops write into the batch.
  WorkSharing sharing_;
  const absl::Status status_;
};

REGISTER_KERNEL_BUILDER(Name("TfsnapEachRow").Device(tensorflow::DEVICE_CPU),
                        EachRowOp);

}  // namespace

}  // namespace tfsnap
