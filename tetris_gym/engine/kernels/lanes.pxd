# Vectors of 16-bit lanes at the instruction set's own width. They are the compiler's generic vectors, which
# Cython takes for numbers, so the kernel uses plain operators. Only what has no operator is spelled out here.

from libc.stdint cimport uint16_t, uint32_t, uint64_t


cdef extern from *:
    """
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #if defined(__AVX512BITALG__)
    #define LANES 32
    #elif defined(__AVX2__)
    #define LANES 16
    #else
    #define LANES 8
    #endif
    typedef uint16_t lanes_t __attribute__((vector_size(2 * LANES), may_alias, aligned(2)));
    typedef int16_t signed_t __attribute__((vector_size(2 * LANES)));
    typedef int32_t pairs_t __attribute__((vector_size(2 * LANES)));
    typedef float floats_t __attribute__((vector_size(2 * LANES), may_alias, aligned(4)));
    typedef uint16_t eight_t __attribute__((vector_size(16), may_alias, aligned(2)));

    #define load_lanes(p) (*(const lanes_t *)(p))
    #define store_lanes(p, v) (*(lanes_t *)(p) = (v))
    #define load_floats(p) (*(const floats_t *)(p))
    #define store_floats(p, v) (*(floats_t *)(p) = (v))
    #define load_eight(p) (*(const eight_t *)(p))
    #define store_eight(p, v) (*(eight_t *)(p) = (v))
    #define splat(x) ((lanes_t){0} + (uint16_t)(x))
    #define splat_pair(x) ((lanes_t)((pairs_t){0} + (int32_t)(x)))
    #define splat_float(x) ((float)(x) - (floats_t){0})
    #define equal(a, b) ((lanes_t)((a) == (b)))
    #define greater(a, b) ((lanes_t)((signed_t)(a) > (signed_t)(b)))
    #define add_bytes(v) (((v) & 255) + ((v) >> 8))
    /* For a shuffle of bytes: lane i is bytes 2i and 2i + 1. */
    #define bytes_of(index) ((index) * 0x0202 + 0x0100)
    #define to_floats(v) __builtin_convertvector((pairs_t)(v), floats_t)
    #define truncate(v) ((lanes_t)__builtin_convertvector(v, pairs_t))
    #define greater_floats(a, b) ((lanes_t)((a) > (b)))
    #define load_as_floats(p) to_floats(load_wide(p))

    #if defined(__SSE2__)
    #include <immintrin.h>
    #define zip_low(a, b) ((eight_t)_mm_unpacklo_epi16((__m128i)(a), (__m128i)(b)))
    #define zip_high(a, b) ((eight_t)_mm_unpackhi_epi16((__m128i)(a), (__m128i)(b)))
    /* a b c d -> max(a, c) max(b, d) -> the greater of those */
    static inline float largest_of_four(__m128 v) {
        v = _mm_max_ps(v, _mm_movehl_ps(v, v));
        return _mm_cvtss_f32(_mm_max_ss(v, _mm_shuffle_ps(v, v, 1)));
    }
    #endif

    #if defined(__AVX2__)
    #define store_scaled(out, v, scale) \\
        _mm256_storeu_ps(out, _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32((__m128i)(v))) * _mm256_loadu_ps(scale))
    #else
    #define store_scaled(out, v, scale) ( \\
        store_floats(out, to_floats(zip_low(v, splat(0))) * load_floats(scale)), \\
        store_floats((out) + 4, to_floats(zip_high(v, splat(0))) * load_floats((scale) + 4)))
    #endif

    #if defined(__AVX512BITALG__)
    #define M(v) ((__m512i)(v))
    #define count_bytes(v) ((lanes_t)_mm512_popcnt_epi8(M(v)))
    #define count(v) ((lanes_t)_mm512_popcnt_epi16(M(v)))
    #define larger(a, b) ((lanes_t)_mm512_max_epi16(M(a), M(b)))
    #define lane_bits(v) (uint64_t)_mm512_movepi16_mask(M(v))
    #define smaller(a, b) ((lanes_t)_mm512_min_epi16(M(a), M(b)))
    #define excess(a, b) ((lanes_t)_mm512_subs_epu16(M(a), M(b)))
    #define look_up(p, index) \\
        ((lanes_t)_mm512_permutexvar_epi16(M(index), _mm512_zextsi128_si512((__m128i)load_eight(p))))
    #define load_wide(p) ((lanes_t)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)(p))))
    #define narrow(low, high) ((lanes_t)_mm512_permutexvar_epi64( \\
        _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), _mm512_packs_epi32(M(low), M(high))))
    #define larger_floats _mm512_max_ps
    #define largest _mm512_reduce_max_ps
    #define equal_bits(a, b) (uint64_t)_mm512_cmpeq_ps_mask(a, b)

    #elif defined(__AVX2__)
    #define M(v) ((__m256i)(v))
    /* bits[low nibble] + bits[high nibble], by a shuffle that looks up 16 entries */
    static inline lanes_t count_bytes(lanes_t v) {
        const __m256i bits = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
        return (lanes_t)_mm256_shuffle_epi8(bits, M(v & 0x0f0f))
             + (lanes_t)_mm256_shuffle_epi8(bits, M(v >> 4 & 0x0f0f));
    }
    #define count(v) ((lanes_t)_mm256_maddubs_epi16(M(count_bytes(v)), _mm256_set1_epi8(1)))
    #define larger(a, b) ((lanes_t)_mm256_max_epi16(M(a), M(b)))
    #define lane_bits(v) \\
        (uint64_t)_mm_movemask_epi8(_mm_packs_epi16(_mm256_castsi256_si128(M(v)), _mm256_extracti128_si256(M(v), 1)))
    #define smaller(a, b) ((lanes_t)_mm256_min_epi16(M(a), M(b)))
    #define excess(a, b) ((lanes_t)_mm256_subs_epu16(M(a), M(b)))
    #define look_up(p, index) \\
        ((lanes_t)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)load_eight(p)), M(bytes_of(index))))
    #define load_wide(p) ((lanes_t)_mm256_cvtepu16_epi32((__m128i)load_eight(p)))
    #define narrow(low, high) \\
        ((lanes_t)_mm256_permute4x64_epi64(_mm256_packs_epi32(M(low), M(high)), _MM_SHUFFLE(3, 1, 2, 0)))
    #define larger_floats _mm256_max_ps
    #define largest(v) largest_of_four(_mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1)))
    #define equal_bits(a, b) (uint64_t)_mm256_movemask_ps((__m256)((a) == (b)))

    #elif defined(__SSE2__)
    /* Counts within 2 bits, then 4, then 8:  11 01 00 10 -> 2 1 0 1 -> 3 1 -> 4 */
    static inline lanes_t count_bytes(lanes_t v) {
        v -= v >> 1 & 0x5555;
        v = (v & 0x3333) + (v >> 2 & 0x3333);
        return (v + (v >> 4)) & 0x0f0f;
    }
    /* Times 0x0101 adds the low byte to the high one. */
    #define count(v) (count_bytes(v) * 0x0101 >> 8)
    #define larger(a, b) ((lanes_t)_mm_max_epi16((__m128i)(a), (__m128i)(b)))
    #define lane_bits(v) (uint64_t)_mm_movemask_epi8(_mm_packs_epi16((__m128i)(v), _mm_setzero_si128()))
    #define smaller(a, b) ((lanes_t)_mm_min_epi16((__m128i)(a), (__m128i)(b)))
    #define excess(a, b) ((lanes_t)_mm_subs_epu16((__m128i)(a), (__m128i)(b)))
    static inline lanes_t look_up(const uint16_t *p, lanes_t i) {
        return (lanes_t){p[i[0]], p[i[1]], p[i[2]], p[i[3]], p[i[4]], p[i[5]], p[i[6]], p[i[7]]};
    }
    #define load_wide(p) ((lanes_t)zip_low(_mm_loadl_epi64((const __m128i *)(p)), splat(0)))
    #define narrow(low, high) ((lanes_t)_mm_packs_epi32((__m128i)(low), (__m128i)(high)))
    #define larger_floats _mm_max_ps
    #define largest largest_of_four
    #define equal_bits(a, b) (uint64_t)_mm_movemask_ps((__m128)((a) == (b)))

    #elif defined(__aarch64__)
    #include <arm_neon.h>
    #define zip_low(a, b) ((eight_t)vzip1q_u16((uint16x8_t)(a), (uint16x8_t)(b)))
    #define zip_high(a, b) ((eight_t)vzip2q_u16((uint16x8_t)(a), (uint16x8_t)(b)))
    #define count_bytes(v) ((lanes_t)vcntq_u8((uint8x16_t)(v)))
    #define count(v) ((lanes_t)vpaddlq_u8((uint8x16_t)count_bytes(v)))
    #define larger(a, b) ((lanes_t)vmaxq_s16((int16x8_t)(a), (int16x8_t)(b)))
    #define lane_bits(v) (uint64_t)vaddvq_u16((uint16x8_t)((v) & (lanes_t){1, 2, 4, 8, 16, 32, 64, 128}))
    #define smaller(a, b) ((lanes_t)vminq_s16((int16x8_t)(a), (int16x8_t)(b)))
    #define excess(a, b) ((lanes_t)vqsubq_u16((uint16x8_t)(a), (uint16x8_t)(b)))
    #define look_up(p, index) ((lanes_t)vqtbl1q_u8((uint8x16_t)load_eight(p), (uint8x16_t)bytes_of(index)))
    #define load_wide(p) ((lanes_t)vmovl_u16(vld1_u16(p)))
    #define narrow(low, high) ((lanes_t)vcombine_s16(vqmovn_s32((int32x4_t)(low)), vqmovn_s32((int32x4_t)(high))))
    #define larger_floats(a, b) ((floats_t)vmaxq_f32((float32x4_t)(a), (float32x4_t)(b)))
    #define largest(v) vmaxvq_f32((float32x4_t)(v))
    #define equal_bits(a, b) (uint64_t)vaddvq_u32((uint32x4_t)(((a) == (b)) & (pairs_t){1, 2, 4, 8}))

    #else
    #error "stew-tetris needs an x86-64 or aarch64 processor"
    #endif

    #if defined(__AVX512BITALG__)
    #define IS_ZERO(v) _mm512_testn_epi16_mask(M(v), M(v))
    #define NOT_ZERO(v) _mm512_test_epi16_mask(M(v), M(v))
    #define ADD_WHERE(mask, to, v) ((lanes_t)_mm512_mask_add_epi16(M(to), mask, M(to), M(v)))
    #define add_if_zero(to, v, test) ADD_WHERE(IS_ZERO(test), to, v)
    #define put_if_zero(to, v, test) ((lanes_t)_mm512_mask_mov_epi16(M(to), IS_ZERO(test), M(v)))
    #define add_count(to, v, row) ADD_WHERE(NOT_ZERO(row), to, count_bytes(v))
    #define clear_if_zero(v, test) ((lanes_t)_mm512_maskz_mov_epi16(NOT_ZERO(test), M(v)))
    /* The last argument is a truth table: the formula itself, with a = 0xf0, b = 0xcc and c = 0xaa. */
    #define but_xor(a, b, c) ((lanes_t)_mm512_ternarylogic_epi32(M(a), M(b), M(c), (0xf0 & ~0xcc) ^ 0xaa))
    #define but_neither(a, b, c) ((lanes_t)_mm512_ternarylogic_epi32(M(a), M(b), M(c), 0xf0 & ~(0xcc | 0xaa)))
    #else
    #define add_if_zero(to, v, test) ((to) + ((v) & equal(test, 0)))
    #define put_if_zero(to, v, test) ((to) | ((v) & equal(test, 0)))
    #define add_count(to, v, row) ((to) + count_bytes((v) & (row)))
    #define clear_if_zero(v, test) ((v) & ~equal(test, 0))
    #define but_xor(a, b, c) (((a) & ~(b)) ^ (c))
    #define but_neither(a, b, c) ((a) & ~((b) | (c)))
    #endif
    """
    enum:
        LANES
        FLOAT_LANES "(LANES / 2)"
    ctypedef unsigned int Lanes "lanes_t"
    ctypedef float Floats "floats_t"
    ctypedef unsigned int Eight "eight_t"               # eight lanes on every instruction set

cdef extern from * nogil:
    Lanes load "load_lanes"(const uint16_t*)
    void store "store_lanes"(uint16_t*, Lanes)
    Lanes splat(uint16_t)
    Lanes splat_pair(uint32_t)                          # of a value stored twice: a plain load, with no shuffle
    Lanes look_up(const uint16_t* eight, Lanes index)   # eight[index]
    Lanes equal(Lanes, Lanes)                           # all ones where true, so subtracting it adds 1
    Lanes greater(Lanes, Lanes)                         # signed
    Lanes larger(Lanes, Lanes)                          # signed
    Lanes smaller(Lanes, Lanes)                         # signed
    Lanes excess(Lanes a, Lanes b)                      # max(a - b, 0), unsigned
    uint64_t lane_bits(Lanes)                           # one bit for each lane of a comparison
    Lanes but_xor(Lanes a, Lanes b, Lanes c)            # (a & ~b) ^ c
    Lanes but_neither(Lanes a, Lanes b, Lanes c)        # a & ~(b | c)
    Lanes add_if_zero(Lanes to, Lanes, Lanes test)
    Lanes put_if_zero(Lanes to, Lanes, Lanes test)      # `to` must be zero in the lanes where `test` is
    Lanes clear_if_zero(Lanes, Lanes test)

    Lanes count(Lanes)                                  # set bits
    Lanes count_bytes(Lanes)                            # cheaper: set bits of each byte, for add_bytes to finish
    Lanes add_count(Lanes to, Lanes bits, Lanes row)    # adds count_bytes(bits) where `row`, their superset, isn't 0
    Lanes add_bytes(Lanes)

    Floats load_floats(const float*)
    void store_floats(float*, Floats)
    Floats splat_float(float)
    Floats load_as_floats(const uint16_t*)
    Floats larger_floats(Floats, Floats)
    Lanes truncate(Floats)                              # to 32 bits
    Lanes greater_floats(Floats, Floats)                # 32 bits of ones where true
    Lanes narrow(Lanes low, Lanes high)                 # from 32 bits to 16, signed and saturating
    float largest(Floats)
    uint64_t equal_bits(Floats, Floats)                 # one bit for each lane

    Eight load_eight(const uint16_t*)
    void store_eight(uint16_t*, Eight)
    Eight zip_low(Eight, Eight)
    Eight zip_high(Eight, Eight)
    void store_scaled(float*, Eight, const float* scale)


cdef inline Lanes either(Lanes condition, Lanes if_true, Lanes if_false) noexcept nogil:
    return (condition & if_true) | (~condition & if_false)


cdef inline Lanes distance(Lanes a, Lanes b) noexcept nogil:
    return larger(a - b, b - a)


cdef inline uint16_t* lanes_of(const Lanes* vector) noexcept nogil:
    return <uint16_t*>vector


cdef inline int highest(Lanes values) noexcept nogil:
    """The greatest lane, by way of floats."""
    cdef const uint16_t* lanes = lanes_of(&values)
    return <int>largest(larger_floats(load_as_floats(lanes), load_as_floats(lanes + FLOAT_LANES)))


cdef inline int vectors_for(int lanes) noexcept nogil:
    return (lanes + LANES - 1) // LANES
