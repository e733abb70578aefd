#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| perfdsl::fuzzing::expression(text));
