//! `quorate support-bundle`.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use quorate_admin::{Code, Error};
use quorate_cli::Members;
use quorate_shell::Exit;

use crate::{Bundle, Member, Options};

const MAX_LOG_BYTES: u64 = 2 << 20;

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    options: Options,
    /// Also take the end of this log file, as of a member that has stopped. Give it once for each
    #[arg(long, value_name = "FILE")]
    log: Vec<PathBuf>,
    #[command(flatten)]
    members: Members,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let clients = self.members.clients().await.map_err(|error| Exit::Usage.because(format!("{error:#}")))?;
        let bundle = Bundle::begin(self.options, "quorate")?;
        let (mut members, mut unresolved) = (Vec::new(), None);
        for (address, client) in clients {
            let name = file_name(&address);
            match client {
                Ok(client) => members.push(Member { name, client, explain: Box::new(explain) }),
                Err(error) => {
                    bundle.add_missing(&format!("members/{name}"), &error);
                    unresolved = Some(Exit::Unreachable.because(error.to_string()));
                }
            }
        }
        let mut has_log = false;
        for (index, path) in self.log.iter().enumerate() {
            let name = file_name(&path.file_name().unwrap_or_default().to_string_lossy());
            let file = format!("logs/{}-{name}", index + 1);
            match end_of(path) {
                Ok(text) => {
                    bundle.add_text(&file, &text);
                    has_log = true;
                }
                Err(error) => bundle.add_missing(&file, format!("cannot read {}: {error}", path.display())),
            }
        }
        match bundle.add_members(&members).await.err().or(unresolved.filter(|_| members.is_empty())) {
            Some(error) if !has_log => Err(error.context("no member answers, and no --log could be read")),
            _ => bundle.finish(),
        }
    }
}

fn explain(error: Error) -> anyhow::Error {
    match &error {
        Error::Refused { refusal, .. } if refusal.code == Code::Forbidden => Exit::Denied.because(error.to_string()),
        _ => Exit::Unreachable.because(error.to_string()),
    }
}

/// One part of a path, which any system can unpack.
fn file_name(text: &str) -> String {
    text.trim_start_matches('.').replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '-'), "_")
}

/// Whole lines only, since redaction could not tell what half of one is.
fn end_of(path: &Path) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (mut file, mut text) = (File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_LOG_BYTES)))?;
    file.take(MAX_LOG_BYTES).read_to_end(&mut text)?;
    if start > 0 {
        text.drain(..text.iter().position(|byte| *byte == b'\n').map_or(text.len(), |end| end + 1));
    }
    Ok(text)
}
