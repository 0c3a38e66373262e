//! A member starts on a damaged log or refuses it, even when every checksum matches.

#![no_main]

use std::sync::LazyLock;

use quorate_fuzz::{Edit, Files, start_on_damaged, valid_files};

static FILES: LazyLock<Files> = LazyLock::new(|| valid_files(false));

libfuzzer_sys::fuzz_target!(|edits: Vec<Edit>| start_on_damaged(&FILES, "log-", &edits));
