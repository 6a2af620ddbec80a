// Types, and the few things that differ between a card and the tests' emulator.
// `source.py` joins the files of this folder into one source, and defines the sizes that they use.

typedef unsigned long long u64;
typedef long long i64;
typedef unsigned int u32;
typedef unsigned short u16;
typedef unsigned char u8;

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void

#ifdef __CUDACC__
constexpr int WARP = 32;

DEVICE i64 thread_index() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

// The sum over a warp's lanes. Only the last lane may use it, because the emulator runs the lanes one after another.
template <class Number> DEVICE Number warp_sum(Number own) {
    __syncwarp();
    for (int distance = WARP / 2; distance > 0; distance /= 2) own += __shfl_xor_sync(~0u, own, distance);
    return own;
}
#endif

DEVICE int lane() { return thread_index() % WARP; }
DEVICE bool is_last_lane() { return lane() == WARP - 1; }
DEVICE i64 warp_index() { return thread_index() / WARP; }

DEVICE u64 mixed(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

// SplitMix64.
struct Random {
    u64 state;

    DEVICE u64 below(u64 limit) {
        state += 0x9E3779B97F4A7C15;
        return __umul64hi(mixed(state), limit);
    }
};
