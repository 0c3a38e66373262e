//! Asks the other members for what only they know: their connections, and what those do.
//!
//! A query carries the viewer's credentials, as a forwarded write does, so the peer sends only what that viewer may
//! see. Topics are encoded by position: add new ones last, and never change old ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use quorate_member::Service;
use quorate_wire::SessionId;
use quorate_zab::MemberId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::failure::Failure;
use crate::viewer::Viewer;
use crate::{Console, Host, activity, sessions, tenants};

#[derive(Serialize, Deserialize)]
pub enum Topic {
    Sessions { filter: String },
    Session(SessionId),
    Tenants,
    Activity(activity::Order),
}

pub struct Answers<T> {
    pub answered: BTreeMap<MemberId, T>,
    pub unanswered: Vec<Unanswered>,
}

#[derive(Serialize)]
pub struct Unanswered {
    member: String,
    /// It follows the member's name in a sentence.
    why: &'static str,
}

/// Why [`Host::query_peer`] gave no answer.
#[derive(Clone, Copy)]
pub enum PeerError {
    NeedsFeatureLevel,
    NoAnswer,
}

impl<H: Host> Console<H> {
    /// Asks each peer that is `wanted`, all at once.
    pub(crate) async fn ask_peers<T: DeserializeOwned>(
        &self,
        viewer: &Viewer,
        topic: Topic,
        wanted: impl Fn(MemberId) -> bool,
    ) -> Result<Answers<T>, Failure> {
        let (sample, mut query) = (self.sample().await?, Vec::new());
        quorate_zab::encode(&(viewer, topic), &mut query);
        let ask = async |member| {
            // A frozen peer would hold up every page until its query timed out.
            let answer = match sample.hears(member) {
                true => self.host.query_peer(member, query.clone()).await,
                false => Err(PeerError::NoAnswer),
            };
            match answer {
                Ok(answer) => serde_json::from_slice::<Option<T>>(&answer).ok().flatten().ok_or("does not serve"),
                Err(PeerError::NeedsFeatureLevel) => Err("can be asked only from feature level 2"),
                Err(PeerError::NoAnswer) => Err("does not answer"),
            }
        };
        let peers: Vec<_> = sample.peers().filter(|member| wanted(*member)).collect();
        let mut answers = Answers { answered: BTreeMap::new(), unanswered: Vec::new() };
        for (answer, member) in join_all(peers.iter().copied().map(ask)).await.into_iter().zip(peers) {
            match answer {
                Ok(answer) => drop(answers.answered.insert(member, answer)),
                Err(why) => answers.unanswered.push(Unanswered { member: member.to_string(), why }),
            }
        }
        Ok(answers)
    }

    /// Takes what another member gave to [`Host::query_peer`].
    pub async fn answer_peer(self: &Arc<Self>, query: &[u8]) -> Vec<u8> {
        self.try_answer(query).await.unwrap_or_else(|| "null".into()).into_bytes()
    }

    async fn try_answer(self: &Arc<Self>, query: &[u8]) -> Option<String> {
        let (viewer, topic): (Viewer, Topic) = quorate_zab::decode(query).ok()?;
        let shared = self.host.shared()?;
        // Without a leader it would speak for sessions that have since moved or ended.
        if shared.service(self.host.now().monotonic) != Service::Full || !viewer.is_admitted(&shared) {
            return None;
        }
        let (console, own) = (self.clone(), shared.settings().zab.id);
        let answer = match topic {
            Topic::Sessions { filter } => {
                self.search(move || Ok(json!(sessions::list(&shared, &viewer, &filter, |owner| owner == own)))).await
            }
            Topic::Session(id) => self.search(move || Ok(json!(sessions::connection(&shared, &viewer, id)))).await,
            Topic::Tenants => self.search(move || Ok(json!(tenants::usage(&console.host, &shared, &viewer)))).await,
            Topic::Activity(order) => activity::own(self, shared, viewer, order).await.map(|own| json!(own)),
        };
        answer.ok().map(|answer| answer.to_string())
    }
}
