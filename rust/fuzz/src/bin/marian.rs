//! The input is a Marian binary, and its shortlist if the shortlist's magic number follows.

#![no_main]

use dragoman_engine::Shortlist;
use dragoman_fuzz::{file, load, run};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let start = bytes.windows(8).position(|window| window == Shortlist::MAGIC);
    let (weights, shortlist) = bytes.split_at(start.unwrap_or(bytes.len()));
    let model = load(file(weights, 0).path(), Shortlist::parse(shortlist).ok());
    _ = model.and_then(|model| run(&model, &[0]));
});
