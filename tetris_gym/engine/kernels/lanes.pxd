# Vectors of 16-bit lanes at the instruction set's own width. They are the compiler's generic vectors, which
# Cython takes for numbers, so the kernel uses plain operators. Only what has no operator is spelled out here.
#
# AVX-512 brings population counts, masks and three-input logic, but keeps to 256 bits: a piece has 9, 17 or 34
# placements on the usual board, which would leave half of a wider vector idle.

from libc.stdint cimport uint16_t, uint32_t, uint64_t


cdef extern from *:
    """
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #ifdef __AVX2__
    #define LANES 16
    #else
    #define LANES 8
    #endif
    typedef uint16_t lanes_t __attribute__((vector_size(2 * LANES), may_alias, aligned(2)));
    typedef int16_t signed_t __attribute__((vector_size(2 * LANES)));
    typedef int32_t pairs_t __attribute__((vector_size(2 * LANES)));
    typedef float floats_t __attribute__((vector_size(2 * LANES), may_alias, aligned(4)));
    typedef uint16_t eight_t __attribute__((vector_size(16), may_alias));

    #define load_lanes(p) (*(const lanes_t *)(p))
    #define store_lanes(p, v) (*(lanes_t *)(p) = (v))
    #define splat(x) ((lanes_t){0} + (uint16_t)(x))
    #define splat_pair(x) ((lanes_t)((pairs_t){0} + (int32_t)(x)))
    #define splat_float(x) ((float)(x) - (floats_t){0})
    #define equal(a, b) ((lanes_t)((a) == (b)))
    #define greater(a, b) ((lanes_t)((signed_t)(a) > (signed_t)(b)))
    #define add_bytes(v) (((v) & 255) + ((v) >> 8))
    /* A pair of lanes is one 32-bit number, odd << 16 | even. Scores are kept as floats of each half. */
    #define even_lanes(v) __builtin_convertvector((pairs_t)(v) & 0xffff, floats_t)
    #define odd_lanes(v) __builtin_convertvector((pairs_t)(v) >> 16, floats_t)
    #define equal_scores(even, odd, x) ((lanes_t)((((even) == (x)) & 0xffff) | (((odd) == (x)) & ~0xffff)))
    #define load_eight(p) (*(const eight_t *)(p))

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
    #define M(v) ((__m256i)(v))
    #define larger(a, b) ((lanes_t)_mm256_max_epi16(M(a), M(b)))
    #define larger_floats _mm256_max_ps
    #define largest(v) largest_of_four(_mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1)))
    #define lane_bits(v) \\
        (uint64_t)_mm_movemask_epi8(_mm_packs_epi16(_mm256_castsi256_si128(M(v)), _mm256_extracti128_si256(M(v), 1)))
    #define store_scaled(out, v, scale) \\
        _mm256_storeu_ps(out, _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32((__m128i)(v))) * _mm256_loadu_ps(scale))
    #else
    #define store_scaled(out, v, scale) ( \\
        ((floats_t *)(out))[0] = even_lanes(zip_low(v, v)) * ((const floats_t *)(scale))[0], \\
        ((floats_t *)(out))[1] = even_lanes(zip_high(v, v)) * ((const floats_t *)(scale))[1])
    #endif

    #if defined(__AVX512BITALG__)
    #define count_bytes(v) ((lanes_t)_mm256_popcnt_epi8(M(v)))
    #define count(v) ((lanes_t)_mm256_popcnt_epi16(M(v)))
    #elif defined(__AVX2__)
    /* bits[low nibble] + bits[high nibble], by a shuffle that looks up 16 entries */
    static inline lanes_t count_bytes(lanes_t v) {
        const __m256i bits = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
        return (lanes_t)_mm256_shuffle_epi8(bits, M(v & 0x0f0f))
             + (lanes_t)_mm256_shuffle_epi8(bits, M(v >> 4 & 0x0f0f));
    }
    #define count(v) ((lanes_t)_mm256_maddubs_epi16(M(count_bytes(v)), _mm256_set1_epi8(1)))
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
    #define larger_floats _mm_max_ps
    #define largest largest_of_four
    #define lane_bits(v) (uint64_t)_mm_movemask_epi8(_mm_packs_epi16((__m128i)(v), _mm_setzero_si128()))
    #elif defined(__aarch64__)
    #include <arm_neon.h>
    #define count_bytes(v) ((lanes_t)vcntq_u8((uint8x16_t)(v)))
    #define count(v) ((lanes_t)vpaddlq_u8((uint8x16_t)count_bytes(v)))
    #define larger(a, b) ((lanes_t)vmaxq_s16((int16x8_t)(a), (int16x8_t)(b)))
    #define larger_floats(a, b) ((floats_t)vmaxq_f32((float32x4_t)(a), (float32x4_t)(b)))
    #define largest(v) vmaxvq_f32((float32x4_t)(v))
    #define lane_bits(v) (uint64_t)vaddvq_u16((uint16x8_t)((v) & (lanes_t){1, 2, 4, 8, 16, 32, 64, 128}))
    #define zip_low(a, b) ((eight_t)vzip1q_u16((uint16x8_t)(a), (uint16x8_t)(b)))
    #define zip_high(a, b) ((eight_t)vzip2q_u16((uint16x8_t)(a), (uint16x8_t)(b)))
    #else
    #error "stew-tetris needs an x86-64 or aarch64 processor"
    #endif

    #if defined(__AVX512BITALG__)
    #define IS_ZERO(v) _mm256_testn_epi16_mask(M(v), M(v))
    #define NOT_ZERO(v) _mm256_test_epi16_mask(M(v), M(v))
    #define put_if_zero(to, v, test) ((lanes_t)_mm256_mask_mov_epi16(M(to), IS_ZERO(test), M(v)))
    #define add_if_zero(to, v, test) ((lanes_t)_mm256_mask_add_epi16(M(to), IS_ZERO(test), M(to), M(v)))
    #define clear_if_zero(v, test) ((lanes_t)_mm256_maskz_mov_epi16(NOT_ZERO(test), M(v)))
    #define add_count(to, v, row) ((lanes_t)_mm256_mask_add_epi16(M(to), NOT_ZERO(row), M(to), M(count_bytes(v))))
    /* The last argument is a truth table: the formula itself, with a = 0xf0, b = 0xcc and c = 0xaa. */
    #define but_xor(a, b, c) ((lanes_t)_mm256_ternarylogic_epi32(M(a), M(b), M(c), (0xf0 & ~0xcc) ^ 0xaa))
    #define but_neither(a, b, c) ((lanes_t)_mm256_ternarylogic_epi32(M(a), M(b), M(c), 0xf0 & ~(0xcc | 0xaa)))
    #else
    #define put_if_zero(to, v, test) ((to) | ((v) & equal(test, 0)))
    #define add_if_zero(to, v, test) ((to) + ((v) & equal(test, 0)))
    #define clear_if_zero(v, test) ((v) & ~equal(test, 0))
    #define add_count(to, v, row) ((to) + count_bytes((v) & (row)))
    #define but_xor(a, b, c) (((a) & ~(b)) ^ (c))
    #define but_neither(a, b, c) ((a) & ~((b) | (c)))
    #endif
    """
    enum:
        LANES
    ctypedef unsigned int Lanes "lanes_t"
    ctypedef float Floats "floats_t"                    # half as many lanes
    ctypedef unsigned int Eight "eight_t"               # eight lanes on every instruction set

cdef extern from * nogil:
    Lanes load "load_lanes"(const uint16_t*)
    void store "store_lanes"(uint16_t*, Lanes)
    Lanes splat(uint16_t)
    Lanes splat_pair(uint32_t)                          # of a value stored twice: a plain load, with no shuffle
    Lanes equal(Lanes, Lanes)                           # all ones where true, so subtracting it adds 1
    Lanes greater(Lanes, Lanes)                         # signed
    Lanes larger(Lanes, Lanes)                          # signed
    uint64_t lane_bits(Lanes)                           # one bit for each lane of a comparison
    Lanes but_xor(Lanes a, Lanes b, Lanes c)            # (a & ~b) ^ c
    Lanes but_neither(Lanes a, Lanes b, Lanes c)        # a & ~(b | c)
    Lanes put_if_zero(Lanes to, Lanes, Lanes test)      # `to` must be zero in the lanes where `test` is
    Lanes add_if_zero(Lanes to, Lanes, Lanes test)
    Lanes clear_if_zero(Lanes, Lanes test)

    Lanes count(Lanes)                                  # set bits
    Lanes count_bytes(Lanes)                            # cheaper: set bits of each byte, for add_bytes to finish
    Lanes add_count(Lanes to, Lanes bits, Lanes row)    # adds count_bytes(bits) where `row`, their superset, isn't 0
    Lanes add_bytes(Lanes)

    Floats splat_float(float)
    Floats even_lanes(Lanes)
    Floats odd_lanes(Lanes)
    Lanes equal_scores(Floats even, Floats odd, Floats)
    Floats larger_floats(Floats, Floats)
    float largest(Floats)

    Eight load_eight(const uint16_t*)
    Eight zip_low(Eight, Eight)
    Eight zip_high(Eight, Eight)
    void store_scaled(float*, Eight, const float* scale)
