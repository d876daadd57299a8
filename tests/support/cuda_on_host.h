// Enough of CUDA to run a kernel's own source on the host. See emulation.py.
//
// Blocks run one after another. Each thread of a block is a coroutine that runs until it must wait
// for others, and each warp goes as far as it can before the next starts. Every other block does so
// backwards. So a missing barrier shows as a wrong value, and one that not all reach as an error.
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

#define MATH(name, parameters, arguments) \
  template <typename T> T name parameters { \
    static_assert(T(0.5) != 0, "takes floats"); \
    if constexpr (sizeof(T) == 4) return __builtin_##name##f arguments; \
    else return __builtin_##name arguments; \
  }
#define UNARY(name) MATH(name, (T x), (x))
#define BINARY(name) MATH(name, (T x, T y), (x, y))
UNARY(ceil) UNARY(cos) UNARY(cosh) UNARY(erf) UNARY(exp) UNARY(expm1) UNARY(fabs) UNARY(floor)
UNARY(log) UNARY(log1p) UNARY(rint) UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tanh)
MATH(fma, (T x, T y, T z), (x, y, z))
BINARY(fmax) BINARY(fmin) BINARY(pow)
template <typename T> T min(T a, T b) { return b < a ? b : a; }
template <typename T> T max(T a, T b) { return a < b ? b : a; }
template <typename T> T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }
#define ROUNDED(name, sign) \
  [[gnu::noinline]] static float __f##name##_rn(float a, float b) { return a sign b; } \
  [[gnu::noinline]] static double __d##name##_rn(double a, double b) { return a sign b; }
ROUNDED(add, +) ROUNDED(sub, -) ROUNDED(mul, *)
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

static struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;

namespace host {
enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };
static ucontext_t scheduler, threads[1024];
static State states[1024];
static char stacks[1024][1 << 14];
static unsigned long long offered[2][1024];
static unsigned current, shuffles[1024];
static void (*body)();
static void** arguments;

static void wait(State state) {
  states[current] = state;
  swapcontext(&threads[current], &scheduler);
}

static void start() {
  body();
  states[current] = DONE;
}

static void select(unsigned thread) {
  current = thread;
  threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
}

static bool all_are(State state, unsigned first, unsigned count) {
  for (unsigned at = first; at < first + count; at++) if (states[at] != state) return false;
  return true;
}

static const char* run_block(unsigned count, bool backwards) {
  for (unsigned at = 0; at < count; at++) {
    if (!threads[at].uc_link) getcontext(&threads[at]);
    threads[at].uc_stack.ss_sp = stacks[at], threads[at].uc_stack.ss_size = sizeof stacks[at];
    threads[at].uc_link = &scheduler, shuffles[at] = 0;
    makecontext(&threads[at], start, 0);
  }
  for (const unsigned warps = (count + 31) / 32;;) {
    for (unsigned turn = 0; turn < warps; turn++) {
      const unsigned first = 32 * (backwards ? warps - 1 - turn : turn), lanes = min(32u, count - first);
      do {
        for (unsigned lane = 0; lane < lanes; lane++) {
          select(first + (backwards ? lanes - 1 - lane : lane));
          swapcontext(&scheduler, &threads[current]);
        }
      } while (lanes == 32 && all_are(AT_SHUFFLE, first, 32));
    }
    if (all_are(DONE, 0, count)) return nullptr;
    if (!all_are(AT_BARRIER, 0, count)) return "not all threads reached a barrier or a shuffle";
  }
}

template <unsigned long... at> struct Positions {
  template <typename... Parameters> static void call(void (*kernel)(Parameters...)) {
    kernel(*(Parameters*)arguments[at]...);
  }
};

template <auto kernel, typename... Parameters>
const char* launch(void (*)(Parameters...), const unsigned* shape, const long* sizes, bool waits) {
  unsigned at = 0;
  if (((sizes[at++] != sizeof(Parameters)) || ...)) return "an argument has the wrong size";
  gridDim = {shape[0], shape[1], shape[2]}, blockDim = {shape[3], shape[4], shape[5]};
  body = [] { Positions<__integer_pack(sizeof...(Parameters))...>::call(kernel); };
  const unsigned count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z; block++) {
    blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
    if (!waits) for (at = 0; at < count; at++) select(at), body();
    else if (const char* error = run_block(count, block % 2)) return error;
  }
  return nullptr;
}
}  // namespace host

inline void __syncthreads() { host::wait(host::AT_BARRIER); }

// The whole warp must take part.
template <typename T> T __shfl_xor_sync(unsigned, T value, int mask) {
  unsigned long long* offered = host::offered[host::shuffles[host::current]++ % 2];
  __builtin_memcpy(&offered[host::current], &value, sizeof value);
  host::wait(host::AT_SHUFFLE);
  __builtin_memcpy(&value, &offered[host::current ^ mask], sizeof value);
  return value;
}

#define ENTRY(kernel, waits) \
  extern "C" const char* run(const unsigned* shape, void** arguments, const long* sizes) { \
    host::arguments = arguments; \
    return host::launch<kernel>(kernel, shape, sizes, waits); \
  }
