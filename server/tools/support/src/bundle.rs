//! The files that were collected, what is missing, and the archive that they become.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use flate2::Compression;
use flate2::write::GzEncoder;
use quorate_shell::{Exit, output};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::redaction;

const FORMAT_VERSION: u32 = 1;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The archive to write, which must not exist [default: NAME-support-TIME.tar.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How long to wait for each answer
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_timeout)]
    timeout: Duration,
    /// Print the archive's name, its files and what is missing as JSON
    #[arg(long)]
    json: bool,
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(1);
    humantime::parse_duration(text).ok().filter(|it| allowed.contains(it)).ok_or("write a time from 1s to 1h")
}

/// Collectors that run side by side share one.
pub struct Bundle {
    options: Options,
    /// The archive's one top directory.
    name: String,
    created: SystemTime,
    path: PathBuf,
    files: RefCell<BTreeMap<String, String>>,
    /// For each thing that is missing, the cause.
    missing: RefCell<BTreeMap<String, String>>,
}

impl Bundle {
    /// Fails if the archive could not be written, before anyone has waited for its contents.
    pub fn begin(options: Options, subject: &str) -> anyhow::Result<Self> {
        let created = SystemTime::now();
        let time = humantime::format_rfc3339_seconds(created).to_string().replace(['-', ':'], "");
        let name = format!("{subject}-support-{time}");
        let path = options.output.clone().unwrap_or_else(|| format!("{name}.tar.gz").into());
        if path.symlink_metadata().is_ok() {
            return Err(exists(&path));
        }
        temporary_beside(&path)?;
        Ok(Self { options, name, created, path, files: RefCell::default(), missing: RefCell::default() })
    }

    /// The outcome of `work`. If it fails or takes too long, `what` is recorded as missing.
    pub async fn fetch<T>(&self, what: &str, work: impl Future<Output = anyhow::Result<T>>) -> Option<T> {
        self.try_fetch(work).await.map_err(|error| self.add_missing(what, format!("{error:#}"))).ok()
    }

    pub(crate) async fn try_fetch<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let late =
            |_| Exit::Unreachable.because(format!("no answer in {}", humantime::format_duration(self.timeout())));
        tokio::time::timeout(self.timeout(), work).await.map_err(late)?
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.options.timeout
    }

    pub fn add_text(&self, file: &str, text: &[u8]) {
        self.files.borrow_mut().insert(file.to_owned(), redaction::text(&String::from_utf8_lossy(text)));
    }

    pub fn add_json(&self, file: &str, mut value: Value) {
        redaction::json(&mut value);
        self.files.borrow_mut().insert(file.to_owned(), format!("{value:#}\n"));
    }

    pub fn add_missing(&self, what: &str, why: impl Display) {
        self.missing.borrow_mut().insert(what.to_owned(), redaction::text(&why.to_string()));
    }

    /// Writes the archive and reports it. Fails as degraded, after writing, if anything is missing.
    pub fn finish(self) -> anyhow::Result<()> {
        let (mut files, missing) = (self.files.take(), self.missing.take());
        let mut manifest = json!({
            "version": FORMAT_VERSION,
            "release": env!("CARGO_PKG_VERSION"),
            "created": humantime::format_rfc3339_seconds(self.created).to_string(),
            "complete": missing.is_empty(),
            "files": Vec::from_iter(files.keys()),
            "missing": Vec::from_iter(missing.iter().map(|(what, why)| json!({"what": what, "why": why}))),
        });
        files.insert("manifest.json".into(), format!("{manifest:#}\n"));
        let path = self.path.display();
        let unfinished = temporary_beside(&self.path)?;
        self.write(&files, unfinished.as_file()).with_context(|| format!("cannot write {path}"))?;
        unfinished.persist_noclobber(&self.path).map_err(|failure| match failure.error.kind() {
            ErrorKind::AlreadyExists => exists(&self.path),
            _ => anyhow::Error::from(failure.error).context(format!("cannot write {path}")),
        })?;

        if self.options.json {
            manifest["file"] = path.to_string().into();
            output::json(&manifest)?;
        } else {
            output::line(format!("Wrote {path}, with {} files.", files.len()))?;
            output::table(missing.iter().map(|(what, why)| [format!("Missing {what}:"), why.clone()]))?;
        }
        if missing.is_empty() { Ok(()) } else { Err(Exit::Degraded.because("the bundle is written, but incomplete")) }
    }

    fn write(&self, files: &BTreeMap<String, String>, to: &File) -> io::Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(to, Compression::default()));
        for (file, text) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(self.created.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs());
            archive.append_data(&mut header, format!("{}/{file}", self.name), text.as_bytes())?;
        }
        archive.into_inner()?.finish()?.sync_all()
    }
}

fn exists(path: &Path) -> anyhow::Error {
    Exit::Conflict.because(format!("{} exists; name another file with --output", path.display()))
}

/// Only its owner may read it.
fn temporary_beside(path: &Path) -> anyhow::Result<NamedTempFile> {
    let directory = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    NamedTempFile::new_in(directory).with_context(|| format!("cannot write {}", path.display()))
}
