//! The input is the start of a GGUF file. Weights are zeros, so that mutations go to the header.

#![no_main]

use dragoman_engine::{Pieces, Spelling};
use dragoman_fuzz::{file, load, run};

const FILE_BYTES: usize = 256 << 10;

libfuzzer_sys::fuzz_target!(|header: &[u8]| {
    let file = file(header, FILE_BYTES);
    if let Ok(Some(pieces)) = Pieces::from_gguf(file.path()) {
        let settings = [("model".into(), serde_json::json!({}))].into_iter().collect();
        _ = pieces.describe(settings, &["<s>".into()].into(), "separator");
        _ = pieces.vocabulary(Spelling::ByteLevel, &Default::default(), &Default::default());
    }
    _ = load(file.path(), None).and_then(|model| run(&model, &[1, 0]));
});
