#include "kernels/cuda/cudnn.h"

#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "base/status.h"

namespace fenc::cuda {
namespace {

void* Library() {
  static void* const library =
      dlopen(absl::StrCat("libcudnn.so.", CUDNN_MAJOR).c_str(), RTLD_NOW | RTLD_LOCAL);
  return library;
}

// The library's function of that name, found once.
#define FENC_CUDNN(name)                                                                       \
  [] {                                                                                         \
    static const auto function = reinterpret_cast<decltype(&(name))>(dlsym(Library(), #name)); \
    return function;                                                                           \
  }()
#define FENC_TRY_CUDNN(name, ...) FENC_RETURN_IF_ERROR(Check(#name, FENC_CUDNN(name)(__VA_ARGS__)))

absl::Status Check(const char* call, cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(call, ": ", FENC_CUDNN(cudnnGetErrorString)(status)));
}

// cuDNN's graph interface describes everything by lists of attributes. It is used because its plans
// are kept, whereas the older calls spend about 100 microseconds on the host at every run.
struct Attribute {
  template <typename T>
  Attribute(cudnnBackendAttributeName_t its_name, cudnnBackendAttributeType_t its_type,
            const T* first, int64_t size = 1)
      : name(its_name), type(its_type), elements(static_cast<const void*>(first)), count(size) {}

  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  const void* elements;
  int64_t count;
};

struct Destroy {
  void operator()(void* descriptor) const { FENC_CUDNN(cudnnBackendDestroyDescriptor)(descriptor); }
};
using Descriptor = std::unique_ptr<void, Destroy>;

// Keeps descriptors for as long as the others that point to them.
class Descriptors {
 public:
  // One for cuDNN to fill in.
  absl::StatusOr<void*> AddEmpty(cudnnBackendDescriptorType_t kind) {
    void* descriptor = nullptr;
    FENC_TRY_CUDNN(cudnnBackendCreateDescriptor, kind, &descriptor);
    return all_.emplace_back(descriptor).get();
  }

  absl::StatusOr<void*> Add(cudnnBackendDescriptorType_t kind,
                            std::initializer_list<Attribute> attributes) {
    FENC_ASSIGN_OR_RETURN(void* descriptor, AddEmpty(kind));
    for (const auto& [name, type, elements, count] : attributes) {
      FENC_TRY_CUDNN(cudnnBackendSetAttribute, descriptor, name, type, count, elements);
    }
    FENC_TRY_CUDNN(cudnnBackendFinalize, descriptor);
    return descriptor;
  }

 private:
  std::vector<Descriptor> all_;
};

// Fills the start of `elements`, and gives that part.
template <typename T>
absl::StatusOr<std::span<T>> Get(void* descriptor, cudnnBackendAttributeName_t name,
                                 cudnnBackendAttributeType_t type, std::span<T> elements) {
  int64_t count = 0;
  FENC_TRY_CUDNN(cudnnBackendGetAttribute, descriptor, name, type, std::ssize(elements), &count,
                 static_cast<void*>(elements.data()));
  return elements.first(std::min(count, std::ssize(elements)));
}

// Those of a step's input, weights and output.
constexpr std::array<int64_t, 3> kTensorIds = {1, 2, 3};
constexpr cudnnBackendAttributeType_t kDescriptor = CUDNN_TYPE_BACKEND_DESCRIPTOR;

// One shape's plan. To cuDNN a transpose is a convolution's gradient.
class Problem {
 public:
  Problem(const ConvolveStep& step, int64_t alignment) : step_(step), alignment_(alignment) {}
  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  ~Problem() {
    for (cudnnTensorDescriptor_t tensor : {output_, bias_})
      FENC_CUDNN(cudnnDestroyTensorDescriptor)(tensor);
  }

  absl::Status Prepare(cudnnHandle_t handle) {
    FENC_RETURN_IF_ERROR(DescribeBias());
    FENC_ASSIGN_OR_RETURN(void* operation, DescribeOperation());
    FENC_ASSIGN_OR_RETURN(
        void* graph,
        descriptors_.Add(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                         {{CUDNN_ATTR_OPERATIONGRAPH_OPS, kDescriptor, &operation},
                          {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle}}));
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (void* choice : Ranking(graph, mode).value_or(std::vector<void*>())) {
        if (TakePlan(handle, choice).ok()) return absl::OkStatus();
      }
    }
    return Unsupported("cuDNN has no algorithm for this convolution");
  }

  absl::Status Run(cudnnHandle_t handle, const StepArgs& args) const {
    const std::array<const void*, 3> tensors = {args.inputs[0], args.inputs[1], args.outputs[0]};
    Descriptors brief;
    FENC_ASSIGN_OR_RETURN(
        void* addresses,
        brief.Add(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                  {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kTensorIds.data(), 3},
                   {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, tensors.data(), 3},
                   {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &args.workspace}}));
    FENC_TRY_CUDNN(cudnnBackendExecute, handle, plan_, addresses);
    if (!step_.has_bias) return absl::OkStatus();
    FENC_TRY_CUDNN(cudnnAddTensor, handle, &kOne, bias_, args.inputs[2], &kOne, output_,
                   args.outputs[0]);
    return absl::OkStatus();
  }

 private:
  static constexpr float kZero = 0;
  static constexpr float kOne = 1;

  cudnnDataType_t type() const {
    return step_.type == DataType::kFp16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
  }

  absl::Status DescribeBias() {
    const auto describe = [&](cudnnTensorDescriptor_t& tensor, auto... sizes) {
      FENC_TRY_CUDNN(cudnnCreateTensorDescriptor, &tensor);
      FENC_TRY_CUDNN(cudnnSetTensor4dDescriptor, tensor, CUDNN_TENSOR_NHWC, type(),
                     static_cast<int>(sizes)...);
      return absl::OkStatus();
    };
    FENC_RETURN_IF_ERROR(describe(bias_, 1, step_.output_channels(), 1, 1));
    return describe(output_, step_.images, step_.output_channels(), step_.axes[1].output,
                    step_.axes[2].output);
  }

  // The sizes are in NCHW's order, and the data is channels-last.
  absl::StatusOr<void*> DescribeTensor(int64_t id, const std::array<int64_t, 4>& sizes) {
    const auto [count, channels, height, width] = sizes;
    const int64_t strides[] = {height * width * channels, 1, width * channels, channels};
    const cudnnDataType_t data_type = type();
    return descriptors_.Add(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                            {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &data_type},
                             {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes.data(), 4},
                             {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides, 4},
                             {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id},
                             {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment_}});
  }

  absl::StatusOr<void*> DescribeWindow() {
    const WindowAxis& y = step_.axes[1];
    const WindowAxis& x = step_.axes[2];
    const cudnnDataType_t sums = CUDNN_DATA_FLOAT;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const int64_t axes = 2;
    const int64_t pads[] = {y.pad_begin, x.pad_begin};
    const int64_t strides[] = {y.stride, x.stride};
    const int64_t dilations[] = {y.dilation, x.dilation};
    return descriptors_.Add(
        CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
        {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &sums},
         {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode},
         {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, &axes},
         {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, pads, axes},
         {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, pads, axes},
         {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilations, axes},
         {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, strides, axes}});
  }

  // cuDNN tells the groups from the channels of the weights.
  absl::StatusOr<void*> DescribeOperation() {
    const WindowAxis& y = step_.axes[1];
    const WindowAxis& x = step_.axes[2];
    const std::array<int64_t, 4> filter = {
        step_.transposed ? step_.input_channels() : step_.output_channels(),
        step_.transposed ? step_.group_outputs : step_.group_inputs, y.kernel, x.kernel};
    FENC_ASSIGN_OR_RETURN(
        void* input,
        DescribeTensor(kTensorIds[0], {step_.images, step_.input_channels(), y.input, x.input}));
    FENC_ASSIGN_OR_RETURN(void* weights, DescribeTensor(kTensorIds[1], filter));
    FENC_ASSIGN_OR_RETURN(
        void* output,
        DescribeTensor(kTensorIds[2], {step_.images, step_.output_channels(), y.output, x.output}));
    FENC_ASSIGN_OR_RETURN(void* window, DescribeWindow());
    if (step_.transposed) {
      return descriptors_.Add(
          CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
          {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, kDescriptor, &input},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, kDescriptor, &weights},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, kDescriptor, &output},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, kDescriptor, &window},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, &kOne},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, &kZero}});
    }
    return descriptors_.Add(
        CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
        {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, kDescriptor, &input},
         {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, kDescriptor, &weights},
         {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, kDescriptor, &output},
         {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, kDescriptor, &window},
         {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, &kOne},
         {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, &kZero}});
  }

  // Engines with their settings, those that cuDNN expects to be fastest first.
  absl::StatusOr<std::vector<void*>> Ranking(void* graph, cudnnBackendHeurMode_t mode) {
    FENC_ASSIGN_OR_RETURN(
        void* heuristic,
        descriptors_.Add(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                         {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, kDescriptor, &graph},
                          {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode}}));
    int64_t count = 0;
    FENC_TRY_CUDNN(cudnnBackendGetAttribute, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, kDescriptor,
                   0, &count, nullptr);
    std::vector<void*> choices(count);
    for (void*& choice : choices) {
      FENC_ASSIGN_OR_RETURN(choice, descriptors_.AddEmpty(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
    }
    FENC_ASSIGN_OR_RETURN(
        const std::span<void*> ranked,
        Get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, kDescriptor, std::span(choices)));
    choices.resize(ranked.size());
    return choices;
  }

  // Tensor cores would round FP32 to TF32.
  bool IsInexact(cudnnBackendNumericalNote_t note) const {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && step_.type == DataType::kFp32);
  }

  absl::Status TakePlan(cudnnHandle_t handle, void* choice) {
    FENC_ASSIGN_OR_RETURN(void* engine, descriptors_.AddEmpty(CUDNN_BACKEND_ENGINE_DESCRIPTOR));
    FENC_RETURN_IF_ERROR(
        Get(choice, CUDNN_ATTR_ENGINECFG_ENGINE, kDescriptor, std::span(&engine, 1)).status());
    std::vector<cudnnBackendNumericalNote_t> room(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    FENC_ASSIGN_OR_RETURN(const auto notes, Get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                CUDNN_TYPE_NUMERICAL_NOTE, std::span(room)));
    if (std::ranges::any_of(notes, [&](auto note) { return IsInexact(note); }))
      return Unsupported("it is inexact");
    FENC_ASSIGN_OR_RETURN(
        plan_, descriptors_.Add(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                                {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &handle},
                                 {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, kDescriptor, &choice}}));
    int64_t bytes = 0;
    FENC_RETURN_IF_ERROR(
        Get(plan_, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, std::span(&bytes, 1))
            .status());
    return bytes <= step_.workspace_bytes ? absl::OkStatus()
                                          : Unsupported("it needs more workspace");
  }

  const ConvolveStep step_;
  const int64_t alignment_;
  Descriptors descriptors_;
  void* plan_ = nullptr;
  cudnnTensorDescriptor_t output_ = nullptr;
  cudnnTensorDescriptor_t bias_ = nullptr;
};

// The fastest engines need 16 bytes, which a caller's own tensor may not have.
int64_t AlignmentOf(const StepArgs& args) {
  uintptr_t bits = 16;
  for (const void* tensor :
       {args.inputs[0], args.inputs[1], static_cast<const void*>(args.outputs[0])})
    bits |= reinterpret_cast<uintptr_t>(tensor);
  return int64_t{1} << std::countr_zero(bits);
}

}  // namespace

bool CudnnIsAvailable() { return Library() != nullptr; }

struct Cudnn::State {
  cudnnHandle_t handle = nullptr;
  std::map<std::pair<ConvolveStep, int64_t>, std::unique_ptr<Problem>>
      problems;  // By alignment too.
};

Cudnn::Cudnn() : state_(std::make_unique<State>()) {}

Cudnn::~Cudnn() {
  state_->problems.clear();
  if (state_->handle != nullptr) FENC_CUDNN(cudnnDestroy)(state_->handle);
}

absl::Status Cudnn::Convolve(const ConvolveStep& step, const StepArgs& args, cudaStream_t stream) {
  constexpr size_t kMaxProblems = 256;
  auto& [handle, problems] = *state_;
  if (handle == nullptr) {
    FENC_TRY_CUDNN(cudnnCreate, &handle);
  }
  FENC_TRY_CUDNN(cudnnSetStream, handle, stream);
  const std::pair key(step, AlignmentOf(args));
  if (!problems.contains(key)) {
    auto problem = std::make_unique<Problem>(step, key.second);
    FENC_RETURN_IF_ERROR(problem->Prepare(handle));
    if (problems.size() >= kMaxProblems) problems.clear();
    problems[key] = std::move(problem);
  }
  return problems[key]->Run(handle, args);
}

}  // namespace fenc::cuda
