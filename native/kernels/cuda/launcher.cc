// Compiling, loading and launching the CUDA kernels, as operators named hubert_cuda::…. NVRTC and the driver are found
// at run time, so this builds with neither.
#include <ATen/core/Tensor.h>
#include <ATen/core/stack.h>
#include <ATen/ops/empty.h>
#include <dlfcn.h>
#include <torch/library.h>

#include <cstring>
#include <fstream>

#include "driver.h"

namespace hubert {
namespace {

using at::Tensor;

void* openLibrary(const std::string& path) {
  void* const library = dlopen(path.c_str(), RTLD_LAZY);
  TORCH_CHECK(library, dlerror());
  return library;
}

template <class Function>
Function* find(void* library, const char* name) {
  void* const function = dlsym(library, name);
  TORCH_CHECK(function, "There is no function ", name, ".");
  return reinterpret_cast<Function*>(function);
}

#define FIND(driver, name) find<decltype(name)>(driver, #name)

void check(void* driver, int error) {
  if (error == 0) return;
  const char* text = nullptr;
  FIND(driver, cuGetErrorString)(error, &text);
  TORCH_CHECK(false, "CUDA error ", error, ": ", text ? text : "unknown");
}

// 90 for an H100.
int64_t architecture(std::string driverPath, int64_t ordinal) {
  void* const driver = openLibrary(driverPath);
  int device, major, minor;
  check(driver, FIND(driver, cuDeviceGet)(&device, ordinal));
  check(driver, FIND(driver, cuDeviceGetAttribute)(&major, CAPABILITY_MAJOR, device));
  check(driver, FIND(driver, cuDeviceGetAttribute)(&minor, CAPABILITY_MINOR, device));
  return 10 * major + minor;
}

// Writes machine code to the file `output`.
void compile(std::string nvrtcPath, std::string source, std::vector<std::string> options, std::string output) {
  using Texts = const char* const*;
  void *const nvrtc = openLibrary(nvrtcPath), *program = nullptr;
  const auto create = find<int(void**, const char*, const char*, int, Texts, Texts)>(nvrtc, "nvrtcCreateProgram");
  TORCH_CHECK(create(&program, source.c_str(), "source.cu", 0, nullptr, nullptr) == 0, "NVRTC could not start.");
  const auto fetch = [&](const std::string& name) {
    size_t size = 0;
    find<int(void*, size_t*)>(nvrtc, (name + "Size").c_str())(program, &size);
    std::string bytes(size, 0);
    if (size > 0) find<int(void*, char*)>(nvrtc, name.c_str())(program, bytes.data());
    return bytes;
  };

  std::vector<const char*> words;
  for (const auto& option : options) words.push_back(option.c_str());
  const int error = find<int(void*, int, Texts)>(nvrtc, "nvrtcCompileProgram")(program, words.size(), words.data());
  const std::string result = fetch(error ? "nvrtcGetProgramLog" : "nvrtcGetCUBIN");
  find<int(void**)>(nvrtc, "nvrtcDestroyProgram")(&program);
  TORCH_CHECK(!error, result.c_str());
  TORCH_CHECK(std::ofstream(output, std::ios::binary).write(result.data(), result.size()).flush(), "Cannot write ", output);
}

struct Module {
  void *driver, *handle;
  decltype(cuLaunchKernel)* launch;
  std::unordered_map<std::string, void*> functions;
};

std::vector<Module> modules;

// Into the device's primary context, which is libtorch's too.
int64_t load(std::string driverPath, std::string code, int64_t ordinal) {
  void *const driver = openLibrary(driverPath), *context = nullptr, *handle = nullptr;
  int device = 0;
  check(driver, FIND(driver, cuDeviceGet)(&device, ordinal));
  check(driver, FIND(driver, cuDevicePrimaryCtxRetain)(&context, device));
  check(driver, FIND(driver, cuCtxSetCurrent)(context));
  check(driver, FIND(driver, cuModuleLoad)(&handle, code.c_str()));
  modules.push_back({driver, handle, FIND(driver, cuLaunchKernel)});
  return modules.size() - 1;
}

void* currentStream(c10::Device device) {
  if (!device.is_cuda()) return nullptr;
  static const auto ask = find<int32_t(int32_t, void**)>(RTLD_DEFAULT, "aoti_torch_get_current_cuda_stream");
  void* stream = nullptr;
  TORCH_CHECK(ask(device.index(), &stream) == 0, "libtorch has no stream for ", device, ".");
  return stream;
}

// A kernel's one parameter: the struct that kernels.cu describes.
class Arguments {
 public:
  std::optional<c10::Device> device;
  alignas(16) char bytes[4096];

  template <class T>
  void add(const T& value) {
    TORCH_CHECK(size + sizeof value <= sizeof bytes, "A kernel was given too many arguments.");
    std::memcpy(bytes + size, &value, sizeof value);
    size += sizeof value;
  }

  void addArray(const Tensor& x) {
    TORCH_CHECK(!x.defined() || x.device() == device.value_or(x.device()), "A kernel's tensors must be on one device.");
    if (x.defined()) device = x.device();
    add(x.defined() ? x.data_ptr() : nullptr);
    add<int64_t>(x.defined() ? x.numel() : 0);
    add<int>(x.defined() && x.element_size() > 2);
    add<int>(0);  // padding
  }

  void addArrays(const c10::IValue& tensors, bool mayCopy) {
    static const Tensor absent;
    for (const auto& item : tensors.toListRef()) {
      const Tensor& x = item.isNone() ? absent : item.toTensor();
      const bool suits = !x.defined() || (x.is_contiguous() && x.storage_offset() * x.element_size() % 16 == 0);
      TORCH_CHECK(suits || mayCopy, "A kernel can write only to a dense and aligned tensor.");
      addArray(suits ? x : copies.emplace_back(x.clone(c10::MemoryFormat::Contiguous)));
    }
  }

 private:
  size_t size = 0;
  std::vector<Tensor> copies;
};

// A tensor's scalar type and then its shape, or nothing for an absent one.
Tensor make(c10::ArrayRef<c10::IValue> description, c10::Device device) {
  if (description.empty()) return {};
  at::DimVector shape;
  for (const auto& size : description.slice(1)) shape.push_back(size.toInt());
  return at::empty(shape, at::dtype(description[0].toScalarType()).device(device));
}

// `dimensions` is a grid's x, y and z, and a block's x and y. `makes` describes the new tensors that the kernel writes,
// which are the result. The arguments stay boxed, since copying out their lists would take longer than all the rest.
void launch(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  enum { MODULE, NAME, DIMENSIONS, READS, MAKES, WRITES, UPDATES, INTEGERS, FLOATS, COUNT };
  const auto given = torch::jit::last(*stack, COUNT);
  Module& module = modules.at(given[MODULE].toInt());
  const std::string& name = given[NAME].toStringRef();
  void*& function = module.functions[name];
  if (!function) {
    check(module.driver, FIND(module.driver, cuModuleGetFunction)(&function, module.handle, ("run" + name).c_str()));
  }

  Arguments arguments;
  c10::List<Tensor> made;
  arguments.addArrays(given[READS], true);
  for (const auto& description : given[MAKES].toListRef()) {
    Tensor x = make(description.toListRef(), arguments.device.value());
    arguments.addArray(x);
    made.push_back(std::move(x));
  }
  arguments.addArrays(given[WRITES], false);
  arguments.addArrays(given[UPDATES], false);
  for (const auto& value : given[INTEGERS].toListRef()) arguments.add<int64_t>(value.toInt());
  for (const auto& value : given[FLOATS].toListRef()) arguments.add<float>(value.toDouble());

  const auto d = given[DIMENSIONS].toDimVector();
  TORCH_CHECK(arguments.device && d.size() == 5, "A launch needs a tensor and five dimensions.");
  if (!arguments.device->is_meta()) {
    void* parameters[] = {arguments.bytes};
    void* const stream = currentStream(*arguments.device);
    check(module.driver, module.launch(function, d[0], d[1], d[2], d[3], d[4], 1, 0, stream, parameters, nullptr));
  }
  torch::jit::drop(*stack, COUNT);
  stack->emplace_back(std::move(made));
}

}  // namespace

TORCH_LIBRARY(hubert_cuda, m) {
  m.def("architecture(str driver, int ordinal) -> int", architecture);
  m.def("compile(str nvrtc, str source, str[] options, str output) -> ()", compile);
  m.def("load(str driver, str code, int ordinal) -> int", load);
  m.def("launch(int module, str name, int[] dimensions, Tensor?[] reads, int[][] makes, Tensor?[] writes,"
        " Tensor?[] updates, int[] integers, float[] floats) -> Tensor[]");
}

// Below autograd, as libtorch's own kernels are, which is where bench/traffic.cc counts them.
TORCH_LIBRARY_IMPL(hubert_cuda, CompositeExplicitAutograd, m) {
  m.impl("launch", torch::CppFunction::makeFromBoxedFunction<launch>());
}

TORCH_LIBRARY_IMPL(hubert_cuda, Autograd, m) { m.impl("launch", torch::CppFunction::makeFallthrough()); }

}  // namespace hubert
