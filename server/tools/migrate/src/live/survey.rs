//! Reads a live Apache ensemble: four-letter words from each member, and a snapshot from its leader.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use quorate_bridge::{Event, Link, Mode, Probe, Role};
use quorate_runtime::apache::{ask, connect_to_client_port, connect_to_quorum_port};
use quorate_settings::{ApacheServer, Bridge, Settings};
use quorate_tls::Tls;
use quorate_tree::{BridgeChange, Change, Policy, Tree, Txn, Zxid};
use quorate_wire::SessionId;
use quorate_zab::Epoch;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Survey {
    pub members: Vec<Member>,
    /// `None` if there is no leader to ask.
    pub copy: Option<anyhow::Result<Copy>>,
}

pub struct Member {
    pub server: ApacheServer,
    pub probe: Probe,
    pub version: Option<String>,
    /// What `conf` and `mntr` say, if they are allowed.
    pub facts: BTreeMap<String, String>,
}

/// The leader's snapshot, which is close enough to its tree to be judged.
pub struct Copy {
    pub tree: Tree,
    pub configuration: Option<String>,
}

impl Survey {
    pub async fn take(settings: &Settings, bridge: &Bridge) -> Self {
        let mut members = Vec::new();
        for server in &bridge.servers {
            members.push(Member::ask(server).await);
        }
        let copy = match members.iter().find(|member| matches!(member.probe, Probe::Serving { mode: Mode::Leader, .. }))
        {
            Some(leader) => Some(Copy::fetch(settings, bridge, &leader.server).await),
            None => None,
        };
        Self { members, copy }
    }
}

impl Member {
    async fn ask(server: &ApacheServer) -> Self {
        let answer = async |word| {
            let exchange = async { ask(connect_to_client_port(&server.client, None).await?, word).await };
            timeout(ANSWER_TIMEOUT, exchange).await.ok()?.ok()
        };
        let (server, mut facts) = (server.clone(), BTreeMap::new());
        let Some(srvr) = answer("srvr").await else {
            return Self { server, probe: Probe::Unreachable, version: None, facts };
        };
        for text in [answer("conf").await, answer("mntr").await].into_iter().flatten() {
            facts.extend(
                text.lines()
                    .filter_map(|line| line.split_once(['=', '\t']))
                    .map(|(key, value)| (key.into(), value.into())),
            );
        }
        let version =
            srvr.strip_prefix("Zookeeper version: ").and_then(|rest| rest.split(['-', ',']).next()).map(String::from);
        Self { server, probe: Probe::parse(&srvr, answer("cons").await.as_deref()), version, facts }
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.facts.get(key)?.trim().parse().ok()
    }
}

impl Copy {
    async fn fetch(settings: &Settings, bridge: &Bridge, leader: &ApacheServer) -> anyhow::Result<Self> {
        let core = quorate_runtime::bridge_settings(settings).expect("the settings have a bridge");
        let tls = bridge.tls.as_ref().map(Tls::load).transpose()?;
        let mut stream = timeout(ANSWER_TIMEOUT, connect_to_quorum_port(leader, tls.as_ref())).await??;
        let login = core.login.map(|login| (login, rand::random()));
        let mut link = Link::new(Role::Observer, Zxid::ZERO, Epoch(0), login, core.items_per_entry);
        let (mut tree, mut buffer) = (Tree::new(Policy::default(), rand::random()), vec![0; 256 << 10]);
        loop {
            while let Some(event) = link.poll()? {
                match event {
                    Event::Loaded { sessions, nodes } => {
                        let txn = Txn {
                            session: SessionId::NONE,
                            change: Change::Bridge(BridgeChange::Load { sessions, nodes }),
                        };
                        tree.apply(Zxid::ZERO, 0, &txn, |_| {}).expect("a snapshot always loads");
                    }
                    Event::NewLeader(configuration) => return Ok(Self { tree, configuration }),
                    _ => {}
                }
            }
            stream.write_all(&link.take_output()).await?;
            stream.flush().await?;
            let count = timeout(SILENCE_TIMEOUT, stream.read(&mut buffer)).await.context("it says nothing")??;
            ensure!(count > 0, "it hung up");
            link.handle_input(&buffer[..count]);
        }
    }
}
