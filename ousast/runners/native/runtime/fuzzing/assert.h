/* While fuzzing, a failed assertion is noted and passed, to find the memory bugs that it would hide. */
#include_next <assert.h>

#ifndef NDEBUG
#ifdef __cplusplus
extern "C"
#endif
void ousast_assertion_failed(void);
#undef assert
#define assert(...) ((__VA_ARGS__) ? (void)0 : ousast_assertion_failed())
#endif
