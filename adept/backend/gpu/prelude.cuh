// What every hand-written kernel may use. It includes no header, so it compiles quickly.

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint32 = unsigned int;
using uint64 = unsigned long long;

#define INF __uint_as_float(0x7f800000u)

// Every index from 0 to count, shared among all the threads of a one-dimensional launch.
#define FOR_EACH(i, count) \
  for (int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x; i < (count); \
       i += int64(gridDim.x) * blockDim.x)

// Half precision is a way to store numbers: it is read as a float, and rounded when it is written.
struct float16 {
  unsigned short bits;
  float16() = default;
#ifdef __CUDACC__
  __device__ float16(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  __device__ operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
#else  // the tests run kernels on the host
  float16(float x) : bits(__builtin_bit_cast(unsigned short, _Float16(x))) {}
  operator float() const { return __builtin_bit_cast(_Float16, bits); }
#endif
};

struct bfloat16 {
  unsigned short bits;
  bfloat16() = default;
  __device__ bfloat16(float x) {
    const uint32 all = __float_as_uint(x);
    bits = x != x ? 0x7fc0u : (all + 0x7fffu + (all >> 16 & 1)) >> 16;  // a tie goes to even
  }
  __device__ operator float() const { return __uint_as_float(uint32(bits) << 16); }
};

// The type in which to compute with a T.
template <typename T> struct Widened { using type = T; };
template <> struct Widened<float16> { using type = float; };
template <> struct Widened<bfloat16> { using type = float; };
template <typename T> using wide = typename Widened<T>::type;

// An array as it lies in memory. Its strides count elements, and a size of 1 broadcasts.
template <typename T, int N> struct Strided {
  T* data;
  int64 size[N], stride[N];

  template <typename... Indices> __device__ T& operator()(Indices... indices) const {
    static_assert(sizeof...(indices) == N, "one index for each dimension");
    const int64 at[] = {int64(indices)...};
    int64 offset = 0;
    for (int dim = 0; dim < N; dim++) offset += at[dim] * stride[dim];
    return data[offset];
  }
};
