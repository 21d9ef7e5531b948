//! The input is the start of a GGUF file. Weights are zeros, so that mutations go to the header.

#![no_main]

use dragoman_engine::gguf;
use dragoman_fuzz::{file, load, run};

const FILE_BYTES: usize = 256 << 10;

libfuzzer_sys::fuzz_target!(|header: &[u8]| {
    let file = file(header, FILE_BYTES);
    if gguf::metadata(file.path()).is_ok() {
        _ = load(file.path(), None).and_then(|model| run(&model, vec![1, 0]));
    }
});
