//! Runs published translation and chat models.
//!
//! A [`Model`] reads a checkpoint (`checkpoint`), describes it (`families`, `spec`) and packs its
//! weights into the one transformer (`model`). Requests from any thread are batched step by step
//! (`serving`); `search` picks their tokens, and `text` turns those into constrained, streamed
//! text, which `reply` parses.

#![forbid(unsafe_code)]

mod cache;
mod checkpoint;
mod error;
mod families;
mod model;
pub mod reply;
mod search;
mod serving;
mod spec;
mod text;

pub use checkpoint::{convert, gguf};
pub use error::{Error, Result, contain};
pub use model::Shortlist;
pub use search::Decoding;
pub use serving::{
    DefaultThreads, Evaluation, FinishReason, Generated, Input, Job, LoadOptions, LoadedInfo,
    Model, ModelInfo, Outcome, default_threads, inspect, instruction_set,
};
pub use text::{Pieces, Spelling, Vocabulary, check_grammar};
