// What all of tfsnap's dataset kernels have in common.
#ifndef TFSNAP_KERNELS_COMMON_DATASET_SUPPORT_H_
#define TFSNAP_KERNELS_COMMON_DATASET_SUPPORT_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "kernels/host/tensors.h"
#include "tensorflow/core/framework/dataset.h"
#include "tensorflow/core/framework/node_def.pb.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/graph/graph.h"

namespace tfsnap {

using tensorflow::DataTypeVector;
using tensorflow::OpKernelConstruction;
using tensorflow::OpKernelContext;
using tensorflow::PartialTensorShape;
using tensorflow::Tensor;
using tensorflow::TensorShape;
using tensorflow::tstring;
using tensorflow::data::DatasetBase;
using tensorflow::data::IteratorBase;
using tensorflow::data::IteratorContext;
using tensorflow::data::IteratorStateReader;
using tensorflow::data::IteratorStateWriter;
using tensorflow::data::SerializationContext;
using tensorflow::data::SplitProvider;

// The iterators of a save have a resource manager with this container.
inline constexpr char kSaveContainer[] = "tfsnap_save";
inline bool IsInSave(IteratorContext* ctx) {
  return ctx->resource_mgr() &&
         ctx->resource_mgr()->default_container() == kSaveContainer;
}

// A dataset that serialises itself as the op that made it. The op takes single
// inputs and then perhaps, as its last input, a list of the types `Tlist`.
class SerializableDataset : public DatasetBase {
 public:
  explicit SerializableDataset(OpKernelContext* ctx, int single_inputs)
      : DatasetBase(ContextOf(ctx->op_kernel())),
        single_inputs_(single_inputs),
        def_(ctx->op_kernel().def()) {
    for (int i = 0; i < ctx->num_inputs(); ++i) {
      inputs_.push_back(ctx->input(i));
    }
    tensorflow::GetNodeAttr(def_, "output_types", &dtypes_).IgnoreError();
    tensorflow::GetNodeAttr(def_, "output_shapes", &shapes_).IgnoreError();
  }

  const DataTypeVector& output_dtypes() const override { return dtypes_; }
  const std::vector<PartialTensorShape>& output_shapes() const override {
    return shapes_;
  }
  std::string DebugString() const override { return type_string(); }
  absl::Status CheckExternalState() const override { return absl::OkStatus(); }
  absl::Status InputDatasets(std::vector<const DatasetBase*>*) const override {
    return absl::OkStatus();
  }

  const Tensor& input(int i) const { return inputs_[i]; }
  const tensorflow::AttrValue& attr(const char* name) const {
    return def_.attr().at(name);
  }
  std::vector<Tensor> list_input() const {
    return {inputs_.begin() + single_inputs_, inputs_.end()};
  }

 protected:
  absl::Status AsGraphDefInternal(SerializationContext* ctx,
                                  DatasetGraphDefBuilder* b,
                                  tensorflow::Node** output) const override {
    std::vector<std::pair<size_t, tensorflow::Node*>> singles;
    std::vector<tensorflow::Node*> list;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const bool single = i < single_inputs_;
      tensorflow::Node* node;
      DatasetBase* dataset;
      if (i < single_inputs_ + datasets_in_list_ &&
          tensorflow::data::GetDatasetFromVariantTensor(inputs_[i], &dataset)
              .ok()) {
        TFSNAP_TRY(b->AddInputDataset(ctx, dataset, &node));
      } else if (ctx->is_graph_rewrite() && !single) {
        TFSNAP_TRY(b->AddPlaceholder(inputs_[i], &node));
        ctx->input_list()->emplace_back(node->name(), inputs_[i]);
      } else {
        TFSNAP_TRY(b->AddDatasetOrTensor(ctx, inputs_[i], &node));
      }
      if (single) {
        singles.emplace_back(i, node);
      } else {
        list.push_back(node);
      }
    }
    std::vector<std::pair<absl::string_view, tensorflow::AttrValue>> attrs;
    for (const auto& [name, value] : def_.attr()) {
      // AddDataset supplies the output attributes itself.
      if (name[0] != '_' && name != "output_types" && name != "output_shapes") {
        attrs.emplace_back(name, value);
      }
    }
    if (!def_.attr().contains("Tlist")) {
      return b->AddDataset(this, singles, {}, attrs, output);
    }
    return b->AddDataset(this, singles, {{single_inputs_, list}}, attrs,
                         output);
  }

  // How many tensors at the start of the list are datasets that it may iterate.
  size_t datasets_in_list_ = 0;

 private:
  // What an op's eager twin makes is serialised as the op itself.
  static tensorflow::data::DatasetContext ContextOf(
      const tensorflow::OpKernel& kernel) {
    const std::string op = absl::StrCat(
        absl::StripSuffix(kernel.type_string(), "Dataset"), "Dataset");
    return tensorflow::data::DatasetContext(
        {op, op == kernel.type_string() ? kernel.name() : op});
  }

  const size_t single_inputs_;
  const tensorflow::NodeDef def_;
  std::vector<Tensor> inputs_;
  DataTypeVector dtypes_;
  std::vector<PartialTensorShape> shapes_;
};

// The kernel for a dataset type with a constructor from the context, and a
// method `absl::Status Init(OpKernelContext*)` that checks the inputs.
template <typename Dataset>
class DatasetKernel : public tensorflow::data::DatasetOpKernel {
 public:
  using DatasetOpKernel::DatasetOpKernel;

 protected:
  void MakeDataset(OpKernelContext* ctx, DatasetBase** output) override {
    tensorflow::core::RefCountPtr<Dataset> dataset(new Dataset(ctx));
    OP_REQUIRES_OK(ctx, dataset->Init(ctx));
    *output = dataset.release();
  }
};

// An iterator whose state cannot be stored, for the reason
// `Self::kNoCheckpoint`.
template <typename Self, typename Base>
class WithoutCheckpoint : public Base {
 public:
  using Base::Base;

 protected:
  absl::Status SaveInternal(SerializationContext*,
                            IteratorStateWriter*) override {
    return absl::UnimplementedError(Self::kNoCheckpoint);
  }
  absl::Status RestoreInternal(IteratorContext*,
                               IteratorStateReader*) override {
    return absl::UnimplementedError(Self::kNoCheckpoint);
  }
};

// Hands out splits from a function of a counter, as the service needs them.
class CountingSplitProvider : public SplitProvider {
 public:
  absl::Status GetNext(Tensor* split, bool* end) override {
    std::lock_guard lock(mu_);
    TFSNAP_TRY(SplitAt(next_, resets_, split, end));
    next_ += !*end;
    return absl::OkStatus();
  }
  absl::Status Reset() override {
    std::lock_guard lock(mu_);
    next_ = 0;
    ++resets_;
    return absl::OkStatus();
  }
  absl::Status Save(std::function<std::string(std::string)> key,
                    IteratorStateWriter* writer) override {
    std::lock_guard lock(mu_);
    TFSNAP_TRY(writer->WriteScalar(key("resets"), resets_));
    return writer->WriteScalar(key("next"), next_);
  }
  absl::Status Restore(std::function<std::string(std::string)> key,
                       IteratorStateReader* reader) override {
    std::lock_guard lock(mu_);
    TFSNAP_TRY(reader->ReadScalar(key("resets"), &resets_));
    return reader->ReadScalar(key("next"), &next_);
  }

 protected:
  virtual absl::Status SplitAt(int64_t n, int64_t resets, Tensor* split,
                               bool* end) = 0;

 private:
  std::mutex mu_;
  int64_t next_ = 0, resets_ = 0;
};

inline Tensor Int64Vector(const std::vector<int64_t>& values) {
  Tensor tensor(tensorflow::DT_INT64, {static_cast<int64_t>(values.size())});
  std::copy(values.begin(), values.end(), tensor.flat<int64_t>().data());
  return tensor;
}

inline std::vector<std::string> Strings(const Tensor& tensor) {
  const auto flat = tensor.flat<tstring>();
  return {flat.data(), flat.data() + flat.size()};
}

inline absl::Status SetStringsOutput(OpKernelContext* ctx,
                                     const std::vector<std::string>& strings) {
  Tensor* out;
  TFSNAP_TRY(
      ctx->allocate_output(0, {static_cast<int64_t>(strings.size())}, &out));
  std::copy(strings.begin(), strings.end(), out->flat<tstring>().data());
  return absl::OkStatus();
}

inline absl::StatusOr<std::string> ScalarString(const Tensor& tensor,
                                                std::string_view name) {
  if (tensor.dims() != 0) return InvalidArgument(name, " must be a scalar.");
  return std::string(tensor.scalar<tstring>()());
}

}  // namespace tfsnap

#endif  // TFSNAP_KERNELS_COMMON_DATASET_SUPPORT_H_
