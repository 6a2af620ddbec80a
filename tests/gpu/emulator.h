// Lets a C++ compiler build the kernels. A launch runs the threads one after another.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

using std::abs, std::max, std::min;

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__

static long long current_thread;
static inline long long thread_index() { return current_thread; }

// The kernels promise that only a warp's last lane uses the sum.
template <class Number> Number warp_sum(Number own) {
    static Number sum;
    return sum = (current_thread % WARP ? sum : 0) + own;
}

template <class Number> Number atomicAdd(Number* address, Number amount) {
    return std::exchange(*address, *address + amount);
}

static inline int __popcll(uint64_t bits) { return __builtin_popcountll(bits); }
static inline int __ffsll(uint64_t bits) { return __builtin_ffsll(bits); }
static inline uint64_t __umul64hi(uint64_t one, uint64_t other) { return (unsigned __int128)one * other >> 64; }

static inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
    uint64_t bytes = (uint64_t)high << 32 | low;
    auto chosen = [&](int at) { return (uint32_t)(bytes >> 8 * (selector >> 4 * at & 7) & 0xFF) << 8 * at; };
    return chosen(0) | chosen(1) | chosen(2) | chosen(3);
}

static inline unsigned long long __brevll(uint64_t bits) {
    bits = (bits >> 1 & 0x5555555555555555) | (bits & 0x5555555555555555) << 1;
    bits = (bits >> 2 & 0x3333333333333333) | (bits & 0x3333333333333333) << 2;
    return __builtin_bswap64((bits >> 4 & 0x0F0F0F0F0F0F0F0F) | (bits & 0x0F0F0F0F0F0F0F0F) << 4);
}

template <class Type>
constexpr char kind = std::is_pointer_v<Type>           ? 'p'
                      : std::is_same_v<Type, float>     ? 'f'
                      : std::is_same_v<Type, long long> ? 'i'
                                                        : '?';

template <class... Types, size_t... AT>
void run_threads(void (*kernel)(Types...), long long threads, void** values, std::index_sequence<AT...>) {
    for (current_thread = 0; current_thread < threads; current_thread++) kernel(*(Types*)values[AT]...);
}

// A card would take arguments of the wrong kind without a word. This returns false for them.
template <class... Types> bool launch(void (*kernel)(Types...), long long threads, const char* kinds, void** values) {
    if (std::string{kind<Types>...} != kinds) return false;
    run_threads(kernel, threads, values, std::index_sequence_for<Types...>{});
    return true;
}
