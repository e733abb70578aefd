#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| perfdsl::fuzzing::exposition(body));
