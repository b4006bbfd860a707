// Passes a buffer to whatever pointer the kernel takes (an array of rows, a vector type, a struct, `void *`), unless
// that points to plain numbers of the wrong size or kind. No header is included, because the user's macros are live.
template <class tunefleet_T> struct tunefleet_kind { enum { tunefleet_code = 0 }; };
template <class tunefleet_T> struct tunefleet_kind<const tunefleet_T> : tunefleet_kind<tunefleet_T> {};
#define TUNEFLEET_KIND(type, sign) \
    template <> struct tunefleet_kind<type> { enum { tunefleet_code = sign int(sizeof(type)) }; };
TUNEFLEET_KIND(float, -) TUNEFLEET_KIND(double, -)
TUNEFLEET_KIND(short, +) TUNEFLEET_KIND(int, +) TUNEFLEET_KIND(long, +) TUNEFLEET_KIND(long long, +)
TUNEFLEET_KIND(unsigned short, +) TUNEFLEET_KIND(unsigned, +) TUNEFLEET_KIND(unsigned long, +)
TUNEFLEET_KIND(unsigned long long, +)
TUNEFLEET_KIND(signed char, +) TUNEFLEET_KIND(unsigned char, +)

template <class tunefleet_E> struct tunefleet_buffer {
    void *tunefleet_address;
    template <class tunefleet_T> operator tunefleet_T *() const {
        static_assert(int(tunefleet_kind<tunefleet_T>::tunefleet_code) == 0 ||
                          int(tunefleet_kind<tunefleet_T>::tunefleet_code) ==
                              int(tunefleet_kind<tunefleet_E>::tunefleet_code),
                      "a pointer parameter has another element type than its entry in `arguments`");
        return static_cast<tunefleet_T *>(tunefleet_address);
    }
};

template <class tunefleet_T> tunefleet_T tunefleet_plain(tunefleet_T tunefleet_value) { return tunefleet_value; }
template <class tunefleet_E> tunefleet_E *tunefleet_plain(tunefleet_buffer<tunefleet_E> tunefleet_value) {
    return static_cast<tunefleet_E *>(tunefleet_value.tunefleet_address);
}
