//! Names the cause where the unstable `std::simd` would fail with errors that do not.

use std::env;
use std::process::Command;

/// The minor version of the newest Rust that is known to compile the kernels.
const NEWEST_CHECKED: u32 = 96;
const CRATE: &str = "dragoman_kernels";

fn main() {
    println!("cargo::rerun-if-env-changed=RUSTC_BOOTSTRAP");
    let Some(release) = compiler_release() else { return };
    if !allows_unstable_features(&release) {
        println!(
            "cargo::error=Dragoman's kernels use `std::simd`, which Rust {release} allows only \
             with RUSTC_BOOTSTRAP={CRATE}. Set that variable, or unset it and build from the \
             project's folder, where .cargo/config.toml sets it."
        );
    }
    let minor = release.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
    if minor.is_some_and(|minor| minor > NEWEST_CHECKED) {
        println!(
            "cargo::warning=Dragoman's kernels use the unstable `std::simd`, which may have \
             changed in Rust {release}. If they fail to compile, use Rust 1.{NEWEST_CHECKED}: \
             run `rustup install 1.{NEWEST_CHECKED}` and set RUSTUP_TOOLCHAIN=1.{NEWEST_CHECKED}."
        );
    }
}

/// Such as `1.95.0` or `1.97.0-nightly`.
fn compiler_release() -> Option<String> {
    let output = Command::new(env::var_os("RUSTC")?).arg("-vV").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.lines().find_map(|line| line.strip_prefix("release: ")).map(str::to_owned)
}

fn allows_unstable_features(release: &str) -> bool {
    let allowed = env::var("RUSTC_BOOTSTRAP").unwrap_or_default();
    release.ends_with("-nightly")
        || release.ends_with("-dev")
        || allowed == "1"
        || allowed.split(',').any(|name| name == CRATE)
}
