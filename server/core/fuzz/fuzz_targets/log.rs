//! A member starts on a damaged log or refuses it, even when every checksum matches.

#![no_main]

use std::sync::LazyLock;

use quorate_fuzz::{Edit, Files, sound_files, start_on_damaged};

static FILES: LazyLock<Files> = LazyLock::new(|| sound_files(false));

libfuzzer_sys::fuzz_target!(|edits: Vec<Edit>| start_on_damaged(&FILES, "log-", &edits));
