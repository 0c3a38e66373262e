//! Who is logged in to this member.
//!
//! A token travels in a header and not in a cookie: no other site can then make a browser send it, and no other port
//! of `localhost` is sent it.

use quorate_zab::Time;
use subtle::ConstantTimeEq;

use crate::viewer::Viewer;

const LIFETIME_MS: u64 = 12 * 60 * 60 * 1000;
/// So that one user cannot push all the others out.
const MAX_PER_USER: usize = 16;
const MAX_LOGINS: usize = 1024;

/// Oldest first.
#[derive(Default)]
pub struct Logins(Vec<Login>);

struct Login {
    token: String,
    viewer: Viewer,
    until: Time,
}

impl Login {
    fn has(&self, token: &str) -> bool {
        self.token.as_bytes().ct_eq(token.as_bytes()).into()
    }
}

impl Logins {
    pub fn open(&mut self, viewer: Viewer, now: Time) -> String {
        let own: Vec<usize> = (0..self.0.len()).filter(|&index| self.0[index].viewer.name == viewer.name).collect();
        if own.len() >= MAX_PER_USER {
            self.0.remove(own[0]);
        } else if self.0.len() >= MAX_LOGINS {
            self.0.remove(0);
        }
        let token = hex::encode(rand::random::<[u8; 32]>());
        self.0.push(Login { token: token.clone(), viewer, until: now + LIFETIME_MS });
        token
    }

    pub fn find(&self, token: &str, now: Time) -> Option<Viewer> {
        self.0.iter().find(|login| login.has(token) && now < login.until).map(|login| login.viewer.clone())
    }

    pub fn close(&mut self, token: &str) {
        self.0.retain(|login| !login.has(token));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_ends_with_its_lifetime() {
        let mut logins = Logins::default();
        let token = logins.open(Viewer::named("ann"), Time(0));
        assert!(logins.find(&token, Time(LIFETIME_MS - 1)).is_some());
        assert!(logins.find(&token, Time(LIFETIME_MS)).is_none());
        assert!(logins.find("", Time(0)).is_none());
    }

    #[test]
    fn a_user_who_keeps_logging_in_pushes_out_only_their_own_logins() {
        let mut logins = Logins::default();
        let [ann, bob] = ["ann", "bob"].map(|name| logins.open(Viewer::named(name), Time(0)));
        for _ in 0..2 * MAX_LOGINS {
            logins.open(Viewer::named("bob"), Time(0));
        }
        assert!(logins.find(&ann, Time(0)).is_some());
        assert!(logins.find(&bob, Time(0)).is_none());
        assert_eq!(logins.0.len(), 1 + MAX_PER_USER);
    }
}
