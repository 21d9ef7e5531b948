//! Reply formats.
