// Read before a user's CUDA C.

// NVRTC has no standard library. These are the parts of it that kernels usually take for granted.
#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t, ushort;
typedef int int32_t;
typedef unsigned int uint32_t, uint;
typedef long long int64_t, intptr_t;
typedef unsigned long long uint64_t, uintptr_t;
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define FLT_MAX 3.402823466e+38f
#define INT_MAX 2147483647
#endif

// The compiler itself tells the type of each parameter, as NumPy's letter for it. A pointer adds 128.
struct __half;
namespace gemmviz {
template <class T> struct letter { static constexpr int value = '?'; };
template <class T> struct letter<const T> : letter<T> {};
template <class T> struct letter<T*> { static constexpr int value = 128 | letter<T>::value; };
#define GEMMVIZ_LETTER(T, c) template <> struct letter<T> { static constexpr int value = c; };
GEMMVIZ_LETTER(bool, 'B')
GEMMVIZ_LETTER(char, 'b')
GEMMVIZ_LETTER(signed char, 'b')
GEMMVIZ_LETTER(unsigned char, 'B')
GEMMVIZ_LETTER(short, 'h')
GEMMVIZ_LETTER(unsigned short, 'H')
GEMMVIZ_LETTER(int, 'i')
GEMMVIZ_LETTER(unsigned int, 'I')
GEMMVIZ_LETTER(long, 'l')
GEMMVIZ_LETTER(unsigned long, 'L')
GEMMVIZ_LETTER(long long, 'q')
GEMMVIZ_LETTER(unsigned long long, 'Q')
GEMMVIZ_LETTER(__half, 'e')
GEMMVIZ_LETTER(float, 'f')
GEMMVIZ_LETTER(double, 'd')
#undef GEMMVIZ_LETTER

// The checker's build wraps each use of an array in this. It marks a cell outside with an instruction of its own.
template <class Cell, class Other> __device__ __forceinline__ Cell&& inside(Cell&& cell, const Other&, long) {
    return static_cast<Cell&&>(cell);
}
template <class Cell, class T, int count> __device__ __forceinline__ Cell& inside(Cell& cell, T (&array)[count], int) {
    if ((unsigned long long)&cell - (unsigned long long)array >= sizeof array) asm volatile("pmevent 1;");
    return cell;
}

template <int count> struct letters { unsigned char each[count + 1]; };
template <class... T> __host__ __device__ constexpr letters<sizeof...(T)> letters_of(void (*)(T...)) {
    return {{letter<T>::value..., '.'}};
}
}
