//! Loads the keytab, and follows it, so that keys rotate without a restart.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use quorate_kerberos::{Acceptor, Keytab};
use quorate_settings::Kerberos;
use tracing::{info, warn};

use crate::clock;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_KEYTAB_BYTES: u64 = 1 << 20;

/// The file's bytes, or why there are none.
type Contents = Result<Vec<u8>, String>;

/// Polls the keytab on a thread that ends with the last clone of the result.
pub fn watch_keytab(settings: &Kerberos) -> anyhow::Result<Arc<Acceptor>> {
    let (mut file, keytab) = KeytabFile::open(settings)?;
    info!(keys = ?keytab.versions(), "accepting Kerberos tickets");
    let acceptor = Arc::new(Acceptor::new(settings.acceptor.clone(), keytab, clock::monotonic().0));
    let weak = Arc::downgrade(&acceptor);
    let follow = move || {
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let Some(acceptor) = weak.upgrade() else { return };
            match file.poll() {
                None => {}
                Some(Ok(keytab)) => {
                    let keys = keytab.versions();
                    acceptor.set_keytab(keytab);
                    info!(?keys, "reloaded the keytab");
                }
                Some(Err(error)) => warn!("keeping the Kerberos keys in use: {error}"),
            }
        }
    };
    let thread = std::thread::Builder::new().name("keytab-reload".into());
    thread.spawn(follow).context("cannot start the thread that reloads the keytab")?;
    Ok(acceptor)
}

struct KeytabFile {
    settings: Kerberos,
    /// What the latest poll read.
    latest: Contents,
    /// What was last loaded or refused, so that each change is tried and reported once.
    last_tried: Contents,
}

impl KeytabFile {
    fn open(settings: &Kerberos) -> anyhow::Result<(Self, Keytab)> {
        let contents = read(settings);
        let file = Self { settings: settings.clone(), latest: contents.clone(), last_tried: contents };
        let keytab = file.parse()?;
        Ok((file, keytab))
    }

    /// A change counts once two polls in a row have seen it, since a keytab that is being written looks whole after
    /// each entry. Contents are compared, since times miss the symbolic links through which Kubernetes updates a Secret.
    fn poll(&mut self) -> Option<anyhow::Result<Keytab>> {
        let former = std::mem::replace(&mut self.latest, read(&self.settings));
        if former != self.latest || self.last_tried == self.latest {
            return None;
        }
        self.last_tried = former;
        Some(self.parse())
    }

    fn parse(&self) -> anyhow::Result<Keytab> {
        let Kerberos { keytab: path, principal, .. } = &self.settings;
        let bytes = self.latest.as_ref().map_err(|error| anyhow!("the keytab {path:?} cannot be read: {error}"))?;
        Keytab::parse(bytes, principal.as_ref()).map_err(|error| anyhow!("the keytab {path:?} cannot be used: {error}"))
    }
}

fn read(settings: &Kerberos) -> Contents {
    // Opening a pipe could wait for ever.
    let metadata = settings.keytab.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() || metadata.len() > MAX_KEYTAB_BYTES {
        return Err("it is not a regular file of at most 1 MiB".into());
    }
    let mut bytes = Vec::new();
    let read = File::open(&settings.keytab).and_then(|file| file.take(MAX_KEYTAB_BYTES).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use quorate_kerberos::testing::{SERVICE, keytab};

    use super::*;

    #[test]
    fn only_a_keytab_that_is_whole_and_steady_replaces_the_keys() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("keytab");
        let rotated = keytab(&[(SERVICE, 18, 1), (SERVICE, 18, 2)]);
        fs::write(&path, keytab(&[(SERVICE, 18, 7)])).unwrap();
        let acceptor = quorate_kerberos::Settings { clock_skew_s: 300, mapping: Default::default() };
        let (mut file, _) = KeytabFile::open(&Kerberos { keytab: path.clone(), principal: None, acceptor }).unwrap();
        let mut poll_with = |bytes: &[u8]| {
            fs::write(&path, bytes).unwrap();
            file.poll().map(|outcome| outcome.map(|keytab| keytab.versions().len()).ok())
        };

        assert_eq!(poll_with(&keytab(&[(SERVICE, 18, 1)])), None);
        let cut = &rotated[..rotated.len() - 1];
        assert_eq!([poll_with(cut), poll_with(cut), poll_with(cut)], [None, Some(None), None]);
        assert_eq!([poll_with(&rotated), poll_with(&rotated), poll_with(&rotated)], [None, Some(Some(2)), None]);
    }
}
