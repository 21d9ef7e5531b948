//! The input is the tokens and the cache of a saved chat. The rest of that file is ZIP and JSON,
//! which `saved_chat.py` fuzzes.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use dragoman_engine::Model;
use dragoman_fuzz::{load, run};

static MODEL: LazyLock<Model> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/chat/references/llama.gguf");
    load(Path::new(path), None).expect("the tests' tiny model")
});

libfuzzer_sys::fuzz_target!(|saved: (Vec<u8>, u8, &[u8])| {
    let (tokens, kibibytes, pattern) = saved;
    let tokens: Vec<_> = tokens.into_iter().map(u32::from).collect();
    // Only a cache of whole pages gets past the check of its size.
    let cache = pattern.iter().copied().cycle().take(usize::from(kibibytes) << 10).collect();
    _ = MODEL.import_cache(tokens.clone(), cache);
    _ = run(&MODEL, tokens.clone());
    _ = MODEL.export_cache(tokens);
});
