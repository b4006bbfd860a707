// Exact pointer types come first, so that overloads and templates resolve as they would in the user's own call.
template <class... tunefleet_A>
auto tunefleet_invoke(int, tunefleet_A... tunefleet_a)
    -> decltype(void(TUNEFLEET_KERNEL(tunefleet_plain(tunefleet_a)...))) {
    TUNEFLEET_KERNEL(tunefleet_plain(tunefleet_a)...);
}
template <class... tunefleet_A> void tunefleet_invoke(long, tunefleet_A... tunefleet_a) {
    TUNEFLEET_KERNEL(tunefleet_a...);
}
