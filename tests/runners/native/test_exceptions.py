PROGRAM = """
#include <cstdio>
#include <stdexcept>
static void first() { throw std::runtime_error("first"); }
static void second() { throw std::logic_error("second"); }
int main() { getchar() == '1' ? first() : second(); }
"""


def test_all_that_a_program_fails_to_catch_is_one_rejection(user):
    one, two = user.probe("1", "2", options=["--target", user.tree({"thrower.cpp": PROGRAM})])
    assert (one["verdict"], one["reason"], one["function"]) == ("rejected", "uncaught exception", "main")
    assert one["frames"] != two["frames"]
    assert one["signature"] == two["signature"]
