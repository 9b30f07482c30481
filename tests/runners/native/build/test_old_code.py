"""Code that compilers once took, and now refuse by default."""

OLD_C = """\
#include <unistd.h>
static fill(long *to) { return read(0, to, 64); }
int main(void) {
    int word[2];
    return fill(word) < 0 ? atoi("1") : helper();
}
"""
OLD_CPP = """\
template <class T> struct Box { template <class U = int> static int size() { return 0; } };
template <class T> int size_of() { return Box<T>::template size(); }
struct Name { Name(const Name &); Name(); };
void log_all(int, ...);
inline void show(Name name) { log_all(1, name); }
extern "C" int helper() { return size_of<int>(); }
"""


def test_what_the_compiler_promotes_from_a_warning_to_an_error_still_builds(user):
    source = user.tree({"main.c": OLD_C, "box.cpp": OLD_CPP})
    (verdict,) = user.probe("x" * 40, options=("--target", source), status=1)
    assert verdict["kind"] == "stack-buffer-overflow"
