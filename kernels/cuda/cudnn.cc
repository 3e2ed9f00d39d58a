#include "kernels/cuda/cudnn.h"

#include <cudnn.h>
#include <dlfcn.h>

#include <map>
#include <span>
#include <utility>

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

// One shape's descriptors and algorithm. To cuDNN a transpose is a convolution's gradient.
class Problem {
 public:
  Problem() = default;
  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  ~Problem() {
    for (cudnnTensorDescriptor_t tensor : {input_, output_, bias_})
      FENC_CUDNN(cudnnDestroyTensorDescriptor)(tensor);
    FENC_CUDNN(cudnnDestroyFilterDescriptor)(filter_);
    FENC_CUDNN(cudnnDestroyConvolutionDescriptor)(convolution_);
  }

  absl::Status Prepare(cudnnHandle_t handle, const ConvolveStep& step) {
    FENC_RETURN_IF_ERROR(Describe(step));
    constexpr int kAsked = 16;
    int found = 0;
    if (step.transposed) {
      cudnnConvolutionBwdDataAlgoPerf_t ranked[kAsked];
      FENC_TRY_CUDNN(cudnnGetConvolutionBackwardDataAlgorithm_v7, handle, filter_, input_,
                     convolution_, output_, kAsked, &found, ranked);
      return Choose(handle, std::span(&ranked[0], found), step, backward_);
    }
    cudnnConvolutionFwdAlgoPerf_t ranked[kAsked];
    FENC_TRY_CUDNN(cudnnGetConvolutionForwardAlgorithm_v7, handle, input_, filter_, convolution_,
                   output_, kAsked, &found, ranked);
    return Choose(handle, std::span(&ranked[0], found), step, forward_);
  }

  absl::Status Run(cudnnHandle_t handle, const ConvolveStep& step, const StepArgs& args) const {
    const float zero = 0;
    const float one = 1;
    if (step.transposed) {
      FENC_TRY_CUDNN(cudnnConvolutionBackwardData, handle, &one, filter_, args.inputs[1], input_,
                     args.inputs[0], convolution_, backward_, args.workspace, step.workspace_bytes,
                     &zero, output_, args.outputs[0]);
    } else {
      FENC_TRY_CUDNN(cudnnConvolutionForward, handle, &one, input_, args.inputs[0], filter_,
                     args.inputs[1], convolution_, forward_, args.workspace, step.workspace_bytes,
                     &zero, output_, args.outputs[0]);
    }
    if (!step.has_bias) return absl::OkStatus();
    FENC_TRY_CUDNN(cudnnAddTensor, handle, &one, bias_, args.inputs[2], &one, output_,
                   args.outputs[0]);
    return absl::OkStatus();
  }

 private:
  absl::Status Describe(const ConvolveStep& step) {
    const cudnnDataType_t type = step.type == DataType::kFp16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
    const auto narrow = [](int64_t size) { return static_cast<int>(size); };
    const auto describe = [&](cudnnTensorDescriptor_t& tensor, auto... sizes) {
      FENC_TRY_CUDNN(cudnnCreateTensorDescriptor, &tensor);
      FENC_TRY_CUDNN(cudnnSetTensor4dDescriptor, tensor, CUDNN_TENSOR_NHWC, type, narrow(sizes)...);
      return absl::OkStatus();
    };
    const WindowAxis& y = step.axes[1];
    const WindowAxis& x = step.axes[2];
    FENC_RETURN_IF_ERROR(describe(input_, step.images, step.input_channels(), y.input, x.input));
    FENC_RETURN_IF_ERROR(
        describe(output_, step.images, step.output_channels(), y.output, x.output));
    FENC_RETURN_IF_ERROR(describe(bias_, 1, step.output_channels(), 1, 1));
    FENC_TRY_CUDNN(cudnnCreateFilterDescriptor, &filter_);
    FENC_TRY_CUDNN(cudnnSetFilter4dDescriptor, filter_, type, CUDNN_TENSOR_NHWC,
                   narrow(step.transposed ? step.input_channels() : step.output_channels()),
                   narrow(step.transposed ? step.group_outputs : step.group_inputs),
                   narrow(y.kernel), narrow(x.kernel));
    FENC_TRY_CUDNN(cudnnCreateConvolutionDescriptor, &convolution_);
    FENC_TRY_CUDNN(cudnnSetConvolution2dDescriptor, convolution_, narrow(y.pad_begin),
                   narrow(x.pad_begin), narrow(y.stride), narrow(x.stride), narrow(y.dilation),
                   narrow(x.dilation), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    FENC_TRY_CUDNN(cudnnSetConvolutionGroupCount, convolution_, narrow(step.groups));
    // By default cuDNN would round FP32 to TF32.
    FENC_TRY_CUDNN(cudnnSetConvolutionMathType, convolution_,
                   step.type == DataType::kFp16 ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);
    return absl::OkStatus();
  }

  cudnnStatus_t Need(cudnnHandle_t handle, cudnnConvolutionFwdAlgo_t algorithm,
                     size_t& bytes) const {
    return FENC_CUDNN(cudnnGetConvolutionForwardWorkspaceSize)(
        handle, input_, filter_, convolution_, output_, algorithm, &bytes);
  }
  cudnnStatus_t Need(cudnnHandle_t handle, cudnnConvolutionBwdDataAlgo_t algorithm,
                     size_t& bytes) const {
    return FENC_CUDNN(cudnnGetConvolutionBackwardDataWorkspaceSize)(
        handle, filter_, input_, convolution_, output_, algorithm, &bytes);
  }

  // A ranking's own figures may be for another math type, so each candidate is asked again.
  template <typename Ranking, typename Algorithm>
  absl::Status Choose(cudnnHandle_t handle, std::span<Ranking> ranked, const ConvolveStep& step,
                      Algorithm& chosen) const {
    for (const Ranking& candidate : ranked) {
      size_t bytes = 0;
      chosen = candidate.algo;
      if (Need(handle, chosen, bytes) == CUDNN_STATUS_SUCCESS &&
          std::cmp_less_equal(bytes, step.workspace_bytes))
        return absl::OkStatus();
    }
    return Unsupported("cuDNN has no algorithm for this convolution");
  }

  cudnnTensorDescriptor_t input_ = nullptr;
  cudnnTensorDescriptor_t output_ = nullptr;
  cudnnTensorDescriptor_t bias_ = nullptr;
  cudnnFilterDescriptor_t filter_ = nullptr;
  cudnnConvolutionDescriptor_t convolution_ = nullptr;
  cudnnConvolutionFwdAlgo_t forward_{};
  cudnnConvolutionBwdDataAlgo_t backward_{};
};

}  // namespace

bool CudnnIsAvailable() { return Library() != nullptr; }

struct Cudnn::State {
  cudnnHandle_t handle = nullptr;
  std::map<ConvolveStep, std::unique_ptr<Problem>> problems;
};

Cudnn::Cudnn() : state_(std::make_unique<State>()) {}

Cudnn::~Cudnn() {
  if (state_->handle != nullptr) FENC_CUDNN(cudnnDestroy)(state_->handle);
}

absl::Status Cudnn::Convolve(const ConvolveStep& step, const StepArgs& args, cudaStream_t stream) {
  constexpr size_t kMaxProblems = 256;
  auto& [handle, problems] = *state_;
  if (handle == nullptr) {
    FENC_TRY_CUDNN(cudnnCreate, &handle);
  }
  FENC_TRY_CUDNN(cudnnSetStream, handle, stream);
  if (!problems.contains(step)) {
    auto problem = std::make_unique<Problem>();
    FENC_RETURN_IF_ERROR(problem->Prepare(handle, step));
    if (problems.size() >= kMaxProblems) problems.clear();
    problems[step] = std::move(problem);
  }
  return problems[step]->Run(handle, step, args);
}

}  // namespace fenc::cuda
