//! One user's present password, and the former ones that are still accepted. All of it is in the user's Secret, so
//! that a rotation is one write, and deleting the Secret ends every password at once.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate_admin::Credential;
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::api::ClientCertificate;
use crate::objects::secret_key;
use crate::sync::access::{hash, random};

pub const ROTATION_KEY: &str = "rotation.v1.json";
/// The ensemble accepts eight credentials for a user.
const MAX_FORMER: usize = 7;

#[derive(Clone, PartialEq, Eq)]
pub struct UserCredentials {
    pub user: String,
    pub password: String,
    rotation: Rotation,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Rotation {
    /// The last value of the rotation annotation that was acted on.
    answered: Option<String>,
    /// The suffix of the subject of issued certificates, so that they are retired with the password.
    serial: u32,
    former: Vec<FormerPassword>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FormerPassword {
    credential: Credential,
    serial: u32,
    /// In seconds since 1970.
    replaced_at: i64,
}

impl UserCredentials {
    pub fn new(user: &str, request: Option<&str>) -> Self {
        let serial = u32::from_be_bytes(random());
        let rotation = Rotation { answered: request.map(Into::into), serial, former: Vec::new() };
        Self { user: user.into(), password: hex::encode(random::<16>()), rotation }
    }

    pub fn read(user: &str, secret: &Secret) -> Result<Self, Problem> {
        // A password goes into JAAS text, where anything more would need escaping.
        let is_valid = |password: &&[u8]| password.len() >= 16 && password.iter().all(u8::is_ascii_alphanumeric);
        let password = secret_key(secret, "password").ok().filter(is_valid);
        let rotation = secret_key(secret, ROTATION_KEY).ok().and_then(|text| serde_json::from_slice(text).ok());
        let (password, rotation) = password.zip(rotation).ok_or_else(|| {
            let name = secret.name_any();
            Problem::new("BadInput", format!("Secret {name} is damaged; delete it, and it gets new credentials"))
        })?;
        Ok(Self { user: user.into(), password: String::from_utf8_lossy(password).into(), rotation })
    }

    pub fn rotate_if_requested(mut self, request: Option<&str>, now: i64, overlap_seconds: i64) -> Self {
        if request.is_some() && request != self.rotation.answered.as_deref() {
            let replaced =
                FormerPassword { credential: self.current_hash(), serial: self.rotation.serial, replaced_at: now };
            let former = [replaced].into_iter().chain(self.rotation.former).collect();
            self = Self::new(&self.user, request);
            self.rotation.former = former;
        }
        self.rotation.former.retain(|former| now < former.replaced_at.saturating_add(overlap_seconds));
        self.rotation.former.truncate(MAX_FORMER);
        self
    }

    pub fn rotation_text(&self) -> String {
        serde_json::to_string(&self.rotation).expect("a rotation is plain data")
    }

    /// When the newest of the former passwords was replaced.
    pub fn rotated_at(&self) -> Option<i64> {
        self.rotation.former.first().map(|former| former.replaced_at)
    }

    fn current_hash(&self) -> Credential {
        hash(&self.user, self.password.as_bytes()).expect("the password is not empty")
    }

    pub fn hashes(&self) -> Vec<Credential> {
        let former = self.rotation.former.iter().map(|former| former.credential.clone());
        [self.current_hash()].into_iter().chain(former).collect()
    }

    /// The common names of the certificates that are accepted, the current one first.
    pub fn common_names(&self, certificate: ClientCertificate) -> Vec<String> {
        let serials = [self.rotation.serial].into_iter().chain(self.rotation.former.iter().map(|it| it.serial));
        match certificate {
            ClientCertificate::Disabled => Vec::new(),
            ClientCertificate::External => vec![self.user.clone()],
            ClientCertificate::Issued => serials.map(|serial| format!("{}.{serial:08x}", self.user)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::resources;

    fn stored(password: &str, rotation: &str) -> Result<UserCredentials, Problem> {
        let data = [("password", password.as_bytes()), (ROTATION_KEY, rotation.as_bytes())];
        UserCredentials::read("a.b", &serde_json::from_value(resources::secret(json!({"name": "b"}), &data)).unwrap())
    }

    #[test]
    fn a_request_rotates_once_and_the_old_credentials_last_for_the_overlap() {
        let old = UserCredentials::new("a.b", Some("1"));
        assert!(
            old.clone().rotate_if_requested(Some("1"), 0, 60) == old
                && old.clone().rotate_if_requested(None, 0, 60) == old
        );

        let new = old.clone().rotate_if_requested(Some("2"), 100, 60);
        let new = stored(&new.password, &new.rotation_text()).unwrap();
        assert!(new.clone().rotate_if_requested(Some("2"), 159, 60) == new);
        assert_eq!(new.hashes(), [new.current_hash(), old.current_hash()]);
        assert_eq!(new.common_names(ClientCertificate::Issued)[1..], old.common_names(ClientCertificate::Issued));

        let later = new.clone().rotate_if_requested(Some("2"), 160, 60);
        assert_eq!(later.hashes(), [new.current_hash()]);
        assert_ne!(later.hashes(), old.hashes());
        assert_eq!(later.common_names(ClientCertificate::Issued).len(), 1);
    }

    #[test]
    fn many_rotations_drop_the_oldest_passwords() {
        let rotate =
            |credentials: UserCredentials, now: i64| credentials.rotate_if_requested(Some(&now.to_string()), now, 3600);
        let credentials = (0..20).fold(UserCredentials::new("a.b", None), rotate);
        assert_eq!((credentials.hashes().len(), credentials.rotated_at()), (8, Some(19)));
    }

    #[test]
    fn an_edited_secret_cannot_put_text_into_jaas() {
        let rotation = UserCredentials::new("a.b", None).rotation_text();
        for (password, rotation) in
            [("0123456789abcdef\"; x=\"", &*rotation), ("", &rotation), ("0123456789abcdef", "{")]
        {
            assert!(stored(password, rotation).is_err_and(|problem| problem.message.contains("delete it")));
        }
    }
}
