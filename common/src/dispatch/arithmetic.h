#ifndef TUNEFLEET_ARITHMETIC_1
#define TUNEFLEET_ARITHMETIC_1
/* Python's arithmetic in 64 bits. Where Python raises an error or needs more bits, the result is TUNEFLEET_ERROR. */
#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>

enum { TUNEFLEET_ERROR, TUNEFLEET_INTEGER, TUNEFLEET_REAL, TUNEFLEET_TEXT, TUNEFLEET_NONE };
typedef struct { int kind; long long integer; double real; const char *text; } tunefleet_value;

#define TUNEFLEET_UNARY(name) static inline tunefleet_value tunefleet_##name(tunefleet_value a)
#define TUNEFLEET_BINARY(name) static inline tunefleet_value tunefleet_##name(tunefleet_value a, tunefleet_value b)
#define TUNEFLEET_2_53 9007199254740992LL
#define TUNEFLEET_2_63 9223372036854775808.0

static inline tunefleet_value tunefleet_of_kind(int kind) { tunefleet_value v = {0, 0, 0.0, ""}; v.kind = kind; return v; }
static inline tunefleet_value tunefleet_error(void) { return tunefleet_of_kind(TUNEFLEET_ERROR); }
static inline tunefleet_value tunefleet_none(void) { return tunefleet_of_kind(TUNEFLEET_NONE); }
static inline tunefleet_value tunefleet_integer(long long integer) {
    tunefleet_value v = tunefleet_of_kind(TUNEFLEET_INTEGER);
    v.integer = integer;
    return v;
}
static inline tunefleet_value tunefleet_real(double real) {
    volatile double rounded = real; /* Keeps the compiler from fusing a multiplication and an addition. */
    tunefleet_value v = tunefleet_of_kind(TUNEFLEET_REAL);
    v.real = rounded;
    return v.real >= -DBL_MAX && v.real <= DBL_MAX ? v : tunefleet_error();
}
static inline tunefleet_value tunefleet_text(const char *text) {
    tunefleet_value v = tunefleet_of_kind(TUNEFLEET_TEXT);
    v.text = text;
    return text ? v : tunefleet_error();
}

static inline int tunefleet_is_number(tunefleet_value a) { return a.kind == TUNEFLEET_INTEGER || a.kind == TUNEFLEET_REAL; }
static inline int tunefleet_numbers(tunefleet_value a, tunefleet_value b) { return tunefleet_is_number(a) && tunefleet_is_number(b); }
static inline int tunefleet_integers(tunefleet_value a, tunefleet_value b) { return a.kind == TUNEFLEET_INTEGER && b.kind == TUNEFLEET_INTEGER; }
static inline double tunefleet_double(tunefleet_value a) { return a.kind == TUNEFLEET_REAL ? a.real : (double)a.integer; }
static inline int tunefleet_holds(tunefleet_value a) { return a.integer != 0 || a.real < 0 || a.real > 0 || (a.kind == TUNEFLEET_TEXT && *a.text); }
static inline double tunefleet_rounded_down(double x) {
    double whole = x > -TUNEFLEET_2_63 && x < TUNEFLEET_2_63 ? (double)(long long)x : x;
    return whole > x ? whole - 1 : whole;
}

TUNEFLEET_UNARY(bool) { return a.kind ? tunefleet_integer(tunefleet_holds(a)) : a; }
TUNEFLEET_UNARY(not) { return a.kind ? tunefleet_integer(!tunefleet_holds(a)) : a; }
TUNEFLEET_BINARY(and) { return tunefleet_holds(a) ? b : a; }
TUNEFLEET_BINARY(or) { return tunefleet_holds(a) || !a.kind ? a : b; }
static inline tunefleet_value tunefleet_if(tunefleet_value test, tunefleet_value a, tunefleet_value b) {
    return !test.kind ? test : tunefleet_holds(test) ? a : b;
}

/* Negative, zero or positive. Numbers compare exactly, and come before text. */
static inline int tunefleet_order(tunefleet_value a, tunefleet_value b) {
    double x = tunefleet_double(a), y = tunefleet_double(b);
    if (!tunefleet_numbers(a, b)) return a.kind == b.kind ? strcmp(a.text, b.text) : a.kind - b.kind;
    if (tunefleet_integers(a, b)) return (a.integer > b.integer) - (a.integer < b.integer);
    if (x < y || x > y || a.kind == b.kind) return (x > y) - (x < y);
    /* An integer rounds to the other, a float, which is therefore whole. */
    if (x >= TUNEFLEET_2_63) return a.kind == TUNEFLEET_REAL ? 1 : -1;
    if (a.kind == TUNEFLEET_REAL) a.integer = (long long)x; else b.integer = (long long)y;
    return (a.integer > b.integer) - (a.integer < b.integer);
}
TUNEFLEET_BINARY(eq) { return a.kind && b.kind ? tunefleet_integer(tunefleet_order(a, b) == 0) : tunefleet_error(); }
TUNEFLEET_BINARY(ne) { return tunefleet_not(tunefleet_eq(a, b)); }
TUNEFLEET_BINARY(lt) {
    int is_ordered = tunefleet_numbers(a, b) || (a.kind == TUNEFLEET_TEXT && b.kind == TUNEFLEET_TEXT);
    return is_ordered ? tunefleet_integer(tunefleet_order(a, b) < 0) : tunefleet_error();
}
TUNEFLEET_BINARY(gt) { return tunefleet_lt(b, a); }
TUNEFLEET_BINARY(le) { return tunefleet_not(tunefleet_lt(b, a)); }
TUNEFLEET_BINARY(ge) { return tunefleet_not(tunefleet_lt(a, b)); }
TUNEFLEET_BINARY(min) { return !tunefleet_numbers(a, b) ? tunefleet_error() : tunefleet_order(b, a) < 0 ? b : a; }
TUNEFLEET_BINARY(max) { return !tunefleet_numbers(a, b) ? tunefleet_error() : tunefleet_order(b, a) > 0 ? b : a; }

TUNEFLEET_BINARY(add) {
    long long x = a.integer, y = b.integer;
    if (tunefleet_integers(a, b)) return (y > 0 ? x > LLONG_MAX - y : x < LLONG_MIN - y) ? tunefleet_error() : tunefleet_integer(x + y);
    return tunefleet_numbers(a, b) ? tunefleet_real(tunefleet_double(a) + tunefleet_double(b)) : tunefleet_error();
}
TUNEFLEET_BINARY(sub) {
    long long x = a.integer, y = b.integer;
    if (tunefleet_integers(a, b)) return (y < 0 ? x > LLONG_MAX + y : x < LLONG_MIN + y) ? tunefleet_error() : tunefleet_integer(x - y);
    return tunefleet_numbers(a, b) ? tunefleet_real(tunefleet_double(a) - tunefleet_double(b)) : tunefleet_error();
}
TUNEFLEET_BINARY(mul) {
    long long x = a.integer, y = b.integer;
    if (!tunefleet_numbers(a, b)) return tunefleet_error();
    if (!tunefleet_integers(a, b)) return tunefleet_real(tunefleet_double(a) * tunefleet_double(b));
    if (x > 0 && (y > 0 ? x > LLONG_MAX / y : y < LLONG_MIN / x)) return tunefleet_error();
    if (x < 0 && (y > 0 ? x < LLONG_MIN / y : y < LLONG_MAX / x)) return tunefleet_error();
    return tunefleet_integer(x * y);
}
TUNEFLEET_UNARY(plus) { return tunefleet_is_number(a) ? a : tunefleet_error(); }
TUNEFLEET_UNARY(negate) { return tunefleet_sub(tunefleet_integer(0), a); }
TUNEFLEET_UNARY(abs) { return tunefleet_double(a) < 0 ? tunefleet_negate(a) : tunefleet_plus(a); }
TUNEFLEET_BINARY(div) {
    int is_exact = a.integer >= -TUNEFLEET_2_53 && a.integer <= TUNEFLEET_2_53 && b.integer >= -TUNEFLEET_2_53 && b.integer <= TUNEFLEET_2_53;
    if (!tunefleet_numbers(a, b) || !tunefleet_holds(b) || (tunefleet_integers(a, b) && !is_exact)) return tunefleet_error();
    return tunefleet_real(tunefleet_double(a) / tunefleet_double(b));
}
/* fmod by long division, so that `%` and `//` need no maths library. */
static inline double tunefleet_fmod(double x, double y) {
    double rest = x < 0 ? -x : x, divisor = y < 0 ? -y : y, step = divisor;
    while (step <= rest - step) step *= 2;
    for (; step >= divisor; step /= 2) if (rest >= step) rest -= step;
    return x < 0 ? -rest : rest;
}
TUNEFLEET_BINARY(mod) {
    double y = tunefleet_double(b), rest;
    if (!tunefleet_numbers(a, b) || !tunefleet_holds(b)) return tunefleet_error();
    if (tunefleet_integers(a, b)) {
        long long left = b.integer == -1 ? 0 : a.integer % b.integer;
        return tunefleet_integer(left != 0 && (left < 0) != (b.integer < 0) ? left + b.integer : left);
    }
    rest = tunefleet_fmod(tunefleet_double(a), y);
    return tunefleet_real((y < 0 ? rest > 0 : rest < 0) ? rest + y : rest);
}
TUNEFLEET_BINARY(floor_div) {
    double x = tunefleet_double(a), y = tunefleet_double(b), rest, quotient, whole;
    if (!tunefleet_numbers(a, b) || !tunefleet_holds(b)) return tunefleet_error();
    if (tunefleet_integers(a, b)) {
        if (b.integer == -1) return tunefleet_negate(a);
        return tunefleet_integer(a.integer / b.integer - (a.integer % b.integer != 0 && (x < 0) != (y < 0)));
    }
    rest = tunefleet_fmod(x, y);
    quotient = (x - rest) / y - ((y < 0 ? rest > 0 : rest < 0) ? 1 : 0);
    whole = tunefleet_rounded_down(quotient);
    return tunefleet_real(quotient - whole > 0.5 ? whole + 1 : whole);
}
TUNEFLEET_BINARY(pow) {
    tunefleet_value result = tunefleet_integer(1);
    long long left = b.integer > 64 ? 64 + b.integer % 2 : b.integer; /* Only 0, 1 and -1 survive more. */
    if (!tunefleet_numbers(a, b)) return tunefleet_error();
    if (!tunefleet_integers(a, b) || left < 0) return tunefleet_real(pow(tunefleet_double(a), tunefleet_double(b)));
    for (; left > 0; left--) result = tunefleet_mul(result, a);
    return result;
}

TUNEFLEET_UNARY(invert) { return a.kind == TUNEFLEET_INTEGER ? tunefleet_integer(~a.integer) : tunefleet_error(); }
TUNEFLEET_BINARY(bit_and) { return tunefleet_integers(a, b) ? tunefleet_integer(a.integer & b.integer) : tunefleet_error(); }
TUNEFLEET_BINARY(bit_or) { return tunefleet_integers(a, b) ? tunefleet_integer(a.integer | b.integer) : tunefleet_error(); }
TUNEFLEET_BINARY(bit_xor) { return tunefleet_integers(a, b) ? tunefleet_integer(a.integer ^ b.integer) : tunefleet_error(); }
TUNEFLEET_BINARY(shift_left) {
    long long left = b.integer < 64 ? b.integer : 64;
    if (!tunefleet_integers(a, b) || left < 0) return tunefleet_error();
    for (; left > 0; left--) a = tunefleet_add(a, a);
    return a;
}
TUNEFLEET_BINARY(shift_right) {
    long long count = b.integer < 63 ? b.integer : 63;
    if (!tunefleet_integers(a, b) || count < 0) return tunefleet_error();
    return tunefleet_integer(a.integer < 0 ? ~(~a.integer >> count) : a.integer >> count);
}

TUNEFLEET_UNARY(float) { return tunefleet_is_number(a) ? tunefleet_real(tunefleet_double(a)) : tunefleet_error(); }
TUNEFLEET_UNARY(int) {
    if (a.kind != TUNEFLEET_REAL) return tunefleet_plus(a);
    return a.real >= -TUNEFLEET_2_63 && a.real < TUNEFLEET_2_63 ? tunefleet_integer((long long)a.real) : tunefleet_error();
}
TUNEFLEET_UNARY(floor) { a.real = tunefleet_rounded_down(a.real); return tunefleet_int(a); }
TUNEFLEET_UNARY(ceil) { a.real = -tunefleet_rounded_down(-a.real); return tunefleet_int(a); }
TUNEFLEET_UNARY(round) {
    double size = a.real < 0 ? -a.real : a.real, whole = tunefleet_rounded_down(size);
    if (size - whole > 0.5 || (size - whole >= 0.5 && (long long)whole % 2 != 0)) whole += 1;
    a.real = a.real < 0 ? -whole : whole;
    return tunefleet_int(a);
}
TUNEFLEET_BINARY(gcd) {
    if (!tunefleet_integers(a, b)) return tunefleet_error();
    while (b.integer != 0) { tunefleet_value rest = tunefleet_mod(a, b); a = b; b = rest; }
    return tunefleet_abs(a);
}
TUNEFLEET_UNARY(isqrt) {
    long long root = 0, bit = 1LL << 31;
    if (a.kind != TUNEFLEET_INTEGER || a.integer < 0) return tunefleet_error();
    for (; bit > 0; bit /= 2) if (root + bit <= a.integer / (root + bit)) root += bit;
    return tunefleet_integer(root);
}
TUNEFLEET_UNARY(sqrt) { return tunefleet_is_number(a) ? tunefleet_real(sqrt(tunefleet_double(a))) : tunefleet_error(); }
TUNEFLEET_UNARY(log) { return tunefleet_is_number(a) ? tunefleet_real(log(tunefleet_double(a))) : tunefleet_error(); }
TUNEFLEET_UNARY(log2) { return tunefleet_is_number(a) ? tunefleet_real(log2(tunefleet_double(a))) : tunefleet_error(); }

/* Binary search of `count` sorted rows of `width` sizes. Gives the row that equals `sizes`, or -1. */
static inline int tunefleet_find(const tunefleet_value *rows, int count, int width, const tunefleet_value *sizes) {
    int low = 0;
    while (low < count) {
        int middle = (low + count) / 2, order = 0, at;
        for (at = 0; at < width && order == 0; at++) order = tunefleet_order(rows[middle * width + at], sizes[at]);
        if (order == 0) return middle;
        if (order < 0) low = middle + 1; else count = middle;
    }
    return -1;
}
#endif
