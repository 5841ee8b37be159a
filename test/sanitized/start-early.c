// Linked to run before all other libraries' constructors. Some of those call our hooks, which need ASan's shadow memory.
void __asan_init(void);

__attribute__((constructor)) static void start_early(void) { __asan_init(); }
