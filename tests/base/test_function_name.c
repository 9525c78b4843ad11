#include "base/function_name.h"

#include "tests/support/unit.h"

#include <string.h>

static void expect_plain(const char *name, const char *plain)
{
    assert_string_equal(function_name_plain(name).text, plain);
}

static void expect_shown(const char *name, uint32_t columns, const char *shown)
{
    assert_string_equal(text_function(name, columns).text, shown);
}

static void every_mangling_has_one_plain_name(void **state)
{
    (void)state;
    expect_plain("std::sync::mutex::Mutex<T>::lock", "std::sync::mutex::Mutex::lock");
    expect_plain("<std::sync::mutex::Mutex<app::Map<u8>>>::lock", "std::sync::mutex::Mutex::lock");
    expect_plain("<app::Table<fn() -> u8> as core::ops::Drop>::drop", "app::Table::drop");
    expect_plain("app::run::<alloc::string::String>::{closure#0}", "app::run::{closure#0}");
    expect_plain("(anonymous namespace)::Log::text[abi:cxx11]", "Log::text");
    expect_plain("db::scan(int, Row<int>&) const::{lambda(int)#1}::operator()",
                 "db::scan::{lambda#1}::operator()");
    expect_plain("std::operator<< <std::char_traits<char> >", "std::operator<<");
    expect_plain("Handle<int>::operator->", "Handle::operator->");
}

static void other_names_are_plain_already(void **state)
{
    (void)state;
    static const char *const names[] = {"", "main", "sync.(*Mutex).Lock", "<module>", "[jit]+0x10"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        expect_plain(names[i], names[i]);
}

static void the_users_name_outlasts_templates_and_paths(void **state)
{
    (void)state;
    expect_shown("max<int>", 40, "max<int>");
    expect_shown("store::Table<std::basic_string<char>, std::allocator<char> >::insert", 40,
                 "store::Table::insert");
    expect_shown("<service::storage::engine::Table<u64> as service::Store>::compact_table", 30,
                 "...Table::compact_table");
    expect_shown("service::handlers::serve_request::{{closure}}", 30,
                 "...serve_request::{{closure}}");
    expect_shown("a_c_function_with_a_long_name", 12, "a_c_funct...");
}

static void a_librarys_template_keeps_its_lambda(void **state)
{
    (void)state;
    expect_shown("std::thread::_State_impl<std::thread::_Invoker<std::tuple<serve(int, char)::"
                 "{lambda()#1}> > >::_M_run",
                 40, "_M_run<serve::{lambda}>");
    expect_shown("std::sys::backtrace::__rust_begin_short_backtrace::<std::thread::spawn::"
                 "{closure#1}, app::main::{closure#0}, ()>",
                 60, "__rust_begin_short_backtrace<app::main::{closure#0}>");
}

static void any_run_of_brackets_fits(void **state)
{
    (void)state;
    static const char *const parts[] = {
        "<", ">", "(", ")",    "::",    "std::", "operator", "{lambda",
        "}", ",", "-", " as ", "[abi:", "\033",  "$_"};
    for (uint64_t round = 1; round < 20000; round++) {
        char name[512] = "", *end = name;
        for (uint64_t i = 0, seed = round; i < round % 50; i++, seed = seed * 48271 % 2147483647)
            end = stpcpy(end, parts[seed % ARRAY_SIZE(parts)]);
        const struct shown_name shown = text_function(name, 20);
        assert_true(strlen(shown.text) <= 20 && !strchr(shown.text, '\033'));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_mangling_has_one_plain_name),
        cmocka_unit_test(other_names_are_plain_already),
        cmocka_unit_test(the_users_name_outlasts_templates_and_paths),
        cmocka_unit_test(a_librarys_template_keeps_its_lambda),
        cmocka_unit_test(any_run_of_brackets_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
