//! `quorate ensemble local`: three members on loopback, as child processes.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use quorate_admin::{Client, Credential};
use quorate_cli::{list, say};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

const MEMBERS: [u16; 3] = [1, 2, 3];
const SUPERUSER: &str = "super";
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct Local {
    /// Where the members' settings, data and logs are kept
    #[arg(long, default_value = "data/local")]
    directory: PathBuf,
    /// The first of 15 ports: three each for clients, the admin API, the quorum, elections and the console
    #[arg(long, default_value_t = 2181, value_parser = clap::value_parser!(u16).range(1..=65_521))]
    port: u16,
}

#[derive(Clone, Copy)]
enum Port {
    Client,
    Admin,
    Quorum,
    Election,
    Http,
}

impl Local {
    pub async fn run(self) -> anyhow::Result<()> {
        let stop = quorate_shell::stop_signal()?;
        let password = self.password().with_context(|| format!("cannot use {}", self.password_file().display()))?;
        let digest = Credential::new(SUPERUSER, password.as_bytes()).digest;
        let mut children = MEMBERS.into_iter().map(|id| self.start(id, &digest)).collect::<Result<Vec<_>, _>>()?;
        let result = tokio::select! {
            result = self.supervise(&mut children) => result,
            () = stop => Ok(()),
        };
        for pid in children.iter().filter_map(|child| Pid::from_raw(child.id()?.try_into().ok()?)) {
            kill_process(pid, Signal::TERM)?;
        }
        for child in &mut children {
            child.wait().await?;
        }
        result
    }

    async fn supervise(&self, children: &mut [Child]) -> anyhow::Result<()> {
        for id in MEMBERS {
            let client = Client::new(self.address(Port::Admin, id)).with_timeout(Duration::from_secs(1));
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                for (id, child) in MEMBERS.into_iter().zip(&mut *children) {
                    if child.try_wait()?.is_some() {
                        let log = fs::read_to_string(self.member_directory(id).join("log"))?;
                        bail!("member {id} did not start: {}", log.lines().last().unwrap_or_default());
                    }
                }
                // Another ensemble on these ports would answer too. A member that has opened its data holds the ports.
                if self.has_opened(id) && client.status().await.is_ok_and(|status| status.serving) {
                    break;
                }
            }
        }
        let addresses = |port| list(MEMBERS.map(|id| self.address(port, id)));
        say!("Connect string: {}", addresses(Port::Client))?;
        say!("Status:         quorate ensemble status --admin {}", addresses(Port::Admin))?;
        say!("Console:        http://{}/console", self.address(Port::Http, MEMBERS[0]))?;
        say!("Superuser:      {SUPERUSER}, with the password in {}", self.password_file().display())?;
        say!("Processes:      {}", list(children.iter().filter_map(Child::id)))?;
        say!("Data and logs:  {}", self.directory.display())?;
        say!("Ctrl-C stops the ensemble.")?;
        // Users kill a member to try failover, so we go on until all have ended.
        for child in children {
            child.wait().await?;
        }
        bail!("every member has ended")
    }

    fn password_file(&self) -> PathBuf {
        self.directory.join("password")
    }

    /// Generated at the first start, and kept with the data.
    fn password(&self) -> anyhow::Result<String> {
        fs::create_dir_all(&self.directory)?;
        match File::options().write(true).create_new(true).mode(0o600).open(self.password_file()) {
            Ok(mut file) => writeln!(file, "{}", hex::encode(rand::random::<[u8; 16]>()))?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error.into()),
        }
        let text = fs::read_to_string(self.password_file())?;
        let password = text.lines().next().filter(|line| !line.is_empty());
        Ok(password.context("it holds no password; delete it to have one generated")?.to_owned())
    }

    fn has_opened(&self, id: u16) -> bool {
        fs::read_to_string(self.member_directory(id).join("log")).is_ok_and(|log| log.contains(quorate_runtime::OPENED))
    }

    fn address(&self, port: Port, id: u16) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port + port as u16 * MEMBERS.len() as u16 + (id - 1)).into()
    }

    fn member_directory(&self, id: u16) -> PathBuf {
        self.directory.join(id.to_string())
    }

    fn start(&self, id: u16, super_digest: &str) -> anyhow::Result<Child> {
        let directory = self.member_directory(id);
        let log = self
            .prepare(id, &directory, super_digest)
            .with_context(|| format!("cannot write to {}", directory.display()))?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "zoo.cfg"]).current_dir(directory).env_remove("QUORATE_LOG");
        Ok(command.stdin(Stdio::null()).stderr(log).kill_on_drop(true).spawn()?)
    }

    fn prepare(&self, id: u16, directory: &Path, super_digest: &str) -> std::io::Result<File> {
        let mut settings = format!(
            "# Written at each start by `quorate ensemble local`.\n\
             dataDir=.\ntickTime=2000\nquorate.id={id}\nquorate.admin.address={}\nadmin.enableServer=false\n\
             4lw.commands.whitelist=*\nextendedTypesEnabled=true\nautopurge.purgeInterval=1\nmaxClientCnxns=0\n\
             quorate.http.address={}\nDigestAuthenticationProvider.superDigest={SUPERUSER}:{super_digest}\n",
            self.address(Port::Admin, id),
            self.address(Port::Http, id),
        );
        for id in MEMBERS {
            let [client, quorum, election] =
                [Port::Client, Port::Quorum, Port::Election].map(|port| self.address(port, id));
            settings += &format!("server.{id}={quorum}:{};{client}\n", election.port());
        }
        fs::create_dir_all(directory)?;
        fs::write(directory.join("zoo.cfg"), settings)?;
        File::create(directory.join("log"))
    }
}
