//! The file `zoo.cfg.voters`, which names the voters that `zoo.cfg` does not list.
//!
//! A member that loses its `dataDir` loses all knowledge of the voters that a `reconfig` added, and might found an
//! ensemble without them. Apache rewrites its configuration for that. We leave the user's file alone.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;
use quorate_settings::{Founding, Settings};
use quorate_zab::{Configuration, MemberId, voters};
use tracing::warn;

pub struct VotersFile {
    /// `None` without a `zoo.cfg`, or if founding is explicit.
    path: Option<PathBuf>,
    listed: BTreeSet<MemberId>,
    pub(crate) unlisted: BTreeSet<MemberId>,
}

impl VotersFile {
    pub fn read(settings: &Settings, file: Option<&Path>) -> anyhow::Result<Self> {
        let file = file.filter(|_| settings.ensemble.founding != Founding::Explicit);
        let path = file.map(|file| file.with_added_extension("voters"));
        let listed = voters(&crate::core_settings::configured_servers(settings)).map(|(member, _)| member).collect();
        let unlisted = path.as_deref().map_or(Ok(BTreeSet::new()), |path| {
            read_ids(path).with_context(|| format!("cannot read {}; it should hold member ids", path.display()))
        })?;
        Ok(Self { path, listed, unlisted })
    }

    /// It writes only after a change of membership.
    pub(crate) fn update(&mut self, configuration: &Configuration) {
        let logged = voters(&configuration.members).map(|(member, _)| member);
        let unlisted: BTreeSet<_> = logged.filter(|member| !self.listed.contains(member)).collect();
        let Some(path) = self.path.as_ref().filter(|_| unlisted != self.unlisted) else { return };
        let text: String = unlisted.iter().map(|member| format!("{member}\n")).collect();
        if let Err(error) = if text.is_empty() { fs::remove_file(path) } else { fs::write(path, text) } {
            warn!(
                %error,
                "cannot update {}; list every voter in zoo.cfg, or the member may found a new ensemble if it loses \
                 its dataDir",
                path.display()
            );
        }
        self.unlisted = unlisted;
    }
}

fn read_ids(path: &Path) -> anyhow::Result<BTreeSet<MemberId>> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        text => text?,
    };
    text.split_whitespace().map(|id| Ok(MemberId(id.parse()?))).collect()
}
