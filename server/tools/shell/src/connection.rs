//! The flags that say how to reach an ensemble.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};

use crate::{ConnectString, Exit, Login, Mechanism, Target, Tls};

const HEADING: &str = "Connection";
const DEFAULT_SERVER: &str = "127.0.0.1:2181";
/// There is no `--password` flag, since other users of a machine can read a process's arguments.
const PASSWORD_VARIABLE: &str = "QUORATE_PASSWORD";

// The TLS variables differ from the admin API's, because that port uses other certificates.
#[derive(Clone, Debug, clap::Args)]
pub struct Connection {
    /// The ensemble, as HOST:PORT,HOST:PORT/CHROOT [default: 127.0.0.1:2181]
    #[arg(short, long, env = "QUORATE_SERVER", value_name = "HOSTS", help_heading = HEADING)]
    server: Option<ConnectString>,
    /// A tenant's mounted Secret, which gives whatever the other flags leave out
    #[arg(long, env = "QUORATE_SECRET_DIR", value_name = "DIR", help_heading = HEADING)]
    secret_dir: Option<PathBuf>,
    /// Log in as this user, with the password in --password-file or $QUORATE_PASSWORD
    #[arg(short, long, env = "QUORATE_USER", value_name = "NAME", help_heading = HEADING)]
    user: Option<String>,
    /// A file that holds the password
    #[arg(long, env = "QUORATE_PASSWORD_FILE", value_name = "FILE", help_heading = HEADING)]
    password_file: Option<PathBuf>,
    /// How to log in
    #[arg(long, env = "QUORATE_AUTH", value_name = "HOW", default_value = "digest", help_heading = HEADING)]
    auth: Mechanism,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, env = "QUORATE_CLIENT_CA", value_name = "FILE", help_heading = HEADING)]
    ca: Option<PathBuf>,
    /// Show the server the certificate in this PEM file
    #[arg(long, env = "QUORATE_CLIENT_CERTIFICATE", value_name = "FILE", help_heading = HEADING)]
    certificate: Option<PathBuf>,
    /// That certificate's key, unless it is in the same file
    #[arg(long, env = "QUORATE_CLIENT_KEY", value_name = "FILE", requires = "certificate", help_heading = HEADING)]
    key: Option<PathBuf>,
    /// How long to wait for a server
    #[arg(long, env = "QUORATE_TIMEOUT", value_name = "DURATION", default_value = "10s", help_heading = HEADING)]
    #[arg(value_parser = parse_timeout)]
    timeout: Duration,
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let timeout = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text)).ok();
    let allowed = Duration::from_secs(1)..=Duration::from_hours(1);
    timeout.filter(|timeout| allowed.contains(timeout)).ok_or("write a time from 1s to 1h")
}

impl Connection {
    /// Reads the files that the flags name.
    pub fn target(&self) -> anyhow::Result<Target> {
        let timeout = self.timeout;
        let read = || anyhow::Ok(Target { servers: self.servers()?, tls: self.tls()?, login: self.login()?, timeout });
        read().map_err(|error| Exit::Usage.because(format!("{error:#}")))
    }

    fn servers(&self) -> anyhow::Result<ConnectString> {
        match (&self.server, &self.secret_dir) {
            (Some(servers), _) => Ok(servers.clone()),
            (None, Some(directory)) => {
                let file = directory.join("connectString");
                read_line(&file)?.parse().map_err(|error| anyhow!("{}: {error}", file.display()))
            }
            (None, None) => DEFAULT_SERVER.parse().map_err(anyhow::Error::msg),
        }
    }

    fn tls(&self) -> anyhow::Result<Option<Tls>> {
        let in_secret =
            |key| self.secret_dir.as_ref().map(|directory| directory.join(key)).filter(|file| file.exists());
        let Some(authorities) = self.ca.clone().or(in_secret("ca.crt")) else {
            if self.certificate.is_some() {
                bail!("--certificate needs TLS; name the servers' authority with --ca");
            }
            if in_secret("secure").map(|file| read_line(&file)).transpose()?.is_some_and(|secure| secure == "true") {
                bail!(
                    "the Secret asks for TLS and has no ca.crt; give --ca, such as /etc/ssl/certs/ca-certificates.crt"
                );
            }
            return Ok(None);
        };
        let files = match &self.certificate {
            Some(certificate) => Some((certificate.clone(), self.key.as_ref().unwrap_or(certificate).clone())),
            None => in_secret("tls.crt").zip(in_secret("tls.key")),
        };
        let identity = files.map(|(chain, key)| anyhow::Ok((read(&chain)?, read(&key)?))).transpose()?;
        Tls::from_pem(&read(&authorities)?, identity).map(Some)
    }

    fn login(&self) -> anyhow::Result<Option<Login>> {
        let given = match &self.password_file {
            Some(file) => Some(read_line(file)?),
            None => std::env::var(PASSWORD_VARIABLE).ok().filter(|password| !password.is_empty()),
        };
        let (user, password) = match (self.user.clone(), given, &self.secret_dir) {
            (Some(user), ..) if user.contains(':') => {
                bail!("--user takes only a name; put the password in --password-file or ${PASSWORD_VARIABLE}")
            }
            (Some(user), Some(password), _) => (user, password),
            (Some(_), None, _) => bail!("--user needs a password; give --password-file or set ${PASSWORD_VARIABLE}"),
            (None, _, Some(secret)) => (read_line(&secret.join("username"))?, read_line(&secret.join("password"))?),
            (None, Some(_), None) => bail!("a password was given but no user; add --user"),
            (None, None, None) => return Ok(None),
        };
        Ok(Some(Login { user, password, mechanism: self.auth }))
    }
}

fn read(file: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

/// Editors and `echo` add a line ending that is not part of the value.
fn read_line(file: &Path) -> anyhow::Result<String> {
    Ok(read(file)?.trim_end_matches(['\r', '\n']).to_owned())
}
