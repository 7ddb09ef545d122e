#include "binding/values.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "core/base/host.h"
#include "core/format/record.h"
#include "core/format/tensor_values.h"
#include "core/standalone/variant.h"

namespace tfsnap {

namespace {

nb::object Checked(void* made) {
  if (!made) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(made));
}

PyArrayObject* AsNumPy(nb::handle array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}

// A new reference.
PyArray_Descr* DescriptorOf(DType dtype) {
  static PyObject* known[256] = {};
  PyObject*& descriptor = known[static_cast<uint8_t>(dtype)];
  if (!descriptor) {
    descriptor = nb::module_::import_("npsnap._base.dtypes")
                     .attr("as_numpy")(AsText(NameOf(dtype)))
                     .release()
                     .ptr();
  }
  return reinterpret_cast<PyArray_Descr*>(Py_NewRef(descriptor));
}

template <typename Make>
nb::object Objects(const Shape& shape, const Make& make) {
  if (shape.empty()) return make(0);
  nb::object objects =
      Checked(PyArray_SimpleNew(shape.rank(), shape.data(), NPY_OBJECT));
  auto** const slots = static_cast<PyObject**>(PyArray_DATA(AsNumPy(objects)));
  for (int64_t i = 0, count = shape.count(); i < count; ++i)
    Py_XSETREF(slots[i], make(i).release().ptr());
  return objects;
}

nb::object PlainValue(const Array& array, bool is_unshared) {
  if (array.shape.empty()) {
    const nb::object descriptor = Checked(DescriptorOf(array.dtype));
    return Checked(PyArray_Scalar(
        array.data, reinterpret_cast<PyArray_Descr*>(descriptor.ptr()),
        nullptr));
  }
  Array part = array;
  part.is_whole &= is_unshared;
  Array own = Check(part.Whole());
  nb::capsule owner(new std::shared_ptr<void>(std::move(own.owner)),
                    [](void* held) noexcept {
                      delete static_cast<std::shared_ptr<void>*>(held);
                    });
  nb::object value = Checked(PyArray_NewFromDescr(
      &PyArray_Type, DescriptorOf(own.dtype), own.shape.rank(),
      own.shape.data(), nullptr, own.data, NPY_ARRAY_CARRAY, nullptr));
  PyArray_SetBaseObject(AsNumPy(value), owner.release().ptr());
  return value;
}

// `is_unshared` says that nothing else holds what holds the array.
nb::object AsValue(const Array& array, bool is_unshared) {
  is_unshared &= array.owner.use_count() == 1;
  if (IsPlain(array.dtype)) return PlainValue(array, is_unshared);
  if (array.dtype == DType::kString) {
    return Objects(array.shape, [&](int64_t i) -> nb::object {
      return AsBytes(host::StringAt(array.data, i));
    });
  }
  return Objects(array.shape, [&](int64_t i) {
    const Variant& variant = array.as<Variant>()[i];
    nb::object parts = Checked(PyTuple_New(variant->parts.size()));
    for (size_t p = 0; p < variant->parts.size(); ++p) {
      PyTuple_SetItem(
          parts.ptr(), p,
          AsValue(variant->parts[p], is_unshared && variant.use_count() == 1)
              .release()
              .ptr());
    }
    return parts;
  });
}

Arrays PartsOf(nb::handle values) {
  Arrays parts;
  for (const nb::handle part : values) parts.push_back(AsArray(part));
  return parts;
}

}  // namespace

void ImportNumPy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::list AsValues(Arrays element) {
  nb::list values;
  for (const Array& array : element)
    values.append(AsValue(array, /*is_unshared=*/true));
  return values;
}

nb::list DecodeElement(absl::string_view records) {
  Arrays element;
  for (ByteReader in(records); !in.empty();) {
    const absl::string_view header = in.Bytes(kRecordHeader);
    const absl::string_view payload =
        in.Bytes(in.ok() ? Check(ParseRecordHeader(header.data())) : 0);
    in.Bytes(kRecordFooter);
    WireTensor wire;
    if (!in.ok() || !ParseTensor(payload, &wire)) Check(MalformedTensor());
    element.push_back(Check(DecodeArray(wire)));
  }
  return AsValues(std::move(element));
}

Array ViewOf(nb::handle value) {
  if (!PyArray_Check(value.ptr()) || !PyArray_ISCARRAY_RO(AsNumPy(value)))
    throw nb::type_error(
        "Expected a contiguous array in the machine's byte order.");
  PyArrayObject* const given = AsNumPy(value);
  const Shape shape(PyArray_DIMS(given),
                    PyArray_DIMS(given) + PyArray_NDIM(given));
  if (!PyArray_ISOBJECT(given)) {
    const DType dtype =
        AsDType(nb::str(value.attr("dtype").attr("name")).c_str());
    return {dtype, shape, PyArray_BYTES(given), nullptr};
  }
  const Array strings = Check(NewArray(DType::kString, shape));
  for (int64_t i = 0, count = shape.count(); i < count; ++i) {
    const auto text = nb::cast<nb::bytes>(
        nb::handle(static_cast<PyObject**>(PyArray_DATA(given))[i]));
    host::SetString(strings.data, i, {text.c_str(), text.size()});
  }
  return strings;
}

Array AsArray(nb::handle value) {
  if (nb::isinstance<nb::tuple>(value))
    return Check(host::RaggedVariant(PartsOf(value)));
  if (nb::isinstance<nb::list>(value) && nb::len(value) == 3)
    return Check(host::SparseVariants(PartsOf(value)));
  return Check(ViewOf(value).Whole());
}

DType AsDType(const std::string& name) {
  if (const auto dtype = DTypeNamed(name)) return *dtype;
  throw nb::type_error(
      ("A snapshot cannot hold values of the type " + name + ".").c_str());
}

}  // namespace tfsnap
