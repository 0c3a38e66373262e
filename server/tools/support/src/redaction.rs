//! Takes secrets out of what is collected.
//!
//! Nothing that holds a node's value or a Secret is ever read. This deals with the places where people, and the tools
//! that they run beside quorate, put secrets all the same.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

const REDACTED: &str = "REDACTED";

/// Each pattern, and what replaces it.
static RULES: LazyLock<[(Regex, &str); 8]> = LazyLock::new(|| {
    [
        // The audit trail has every path that was written, and whatever a client gave as its name.
        // A container's last words may begin in the middle of such a line.
        (r#"(?m)^.*(?:\\?"audit\\?":\d|Slf4jAuditLogger|\\?"result\\?":\\?"\w+\\?"[,}]|\tresult=).*\n?"#, ""),
        (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\z)", REDACTED),
        (r"(://)[^/\s]*@", "${1}REDACTED@"),
        (r#"(://[^\s?"]*\?)[^\s"]+"#, "${1}REDACTED"),
        // ZooKeeper's digest of a password: SHA-1 or SHA-256, in base64.
        (r":(?:[A-Za-z0-9+/]{27}|[A-Za-z0-9+/]{43})=", ":REDACTED"),
        (r#"(?i)\b((?:bearer|basic) )[\w.~+/=-]{8,}"#, "${1}REDACTED"),
        (r#"(?i)(authorization\\?"?[:=] ?\\?"?\w+ )[^\s"\\]+"#, "${1}REDACTED"),
        (
            r#"(?i)((?:password|passwd|secret|token|credentials?|signature|superdigest|(?:access|account|api|private|secret)[_-]?key(?:[_-]?id)?)(?:=|\\?": ?|: ))(?:\\?"[^"]*"|[^\s"]+)"#,
            "${1}REDACTED",
        ),
    ]
    .map(|(pattern, replacement)| (Regex::new(pattern).expect("the patterns are valid"), replacement))
});

pub fn text(text: &str) -> String {
    RULES.iter().fold(text.to_owned(), |text, (pattern, with)| pattern.replace_all(&text, *with).into_owned())
}

/// For a Kubernetes object, or anything else. Fields go by their names at any depth, so templates are covered too.
pub fn json(value: &mut Value) {
    match value {
        Value::String(string) => *string = text(string),
        Value::Array(items) => items.iter_mut().for_each(json),
        Value::Object(fields) => {
            fields.remove("managedFields");
            let is_ours = fields.get("name").is_some_and(|name| name == "quorate");
            for (name, field) in fields {
                match name.as_str() {
                    // kubectl's last-applied-configuration repeats the whole object, and tools keep tokens here.
                    "annotations" => (field.as_object_mut().into_iter().flatten())
                        .filter(|(key, _)| !key.starts_with("quorate.dev/"))
                        .for_each(|(_, value)| blank(value)),
                    "env" | "httpHeaders" => {
                        field.as_array_mut().into_iter().flatten().filter_map(|it| it.get_mut("value")).for_each(blank);
                    }
                    "command" | "args" if !is_ours => blank(field),
                    // A sidecar's last words are its log, which is not collected either.
                    "state" | "lastState" if !is_ours => {
                        field.pointer_mut("/terminated/message").into_iter().for_each(blank)
                    }
                    "httpGet" if field["path"].as_str().is_some_and(|path| path.contains('?')) => {
                        blank(&mut field["path"])
                    }
                    "volumeAttributes" | "flexVolume" => blank(field),
                    _ => {}
                }
                json(field);
            }
        }
        _ => {}
    }
}

fn blank(value: &mut Value) {
    *value = REDACTED.into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_in_a_line_goes_and_its_neighbours_stay() {
        for line in [
            r#"{"audit":1,"identity":"digest:PLANTED","operation":"create","result":"ok"}"#,
            r#"est:PLANTED","operation":"create","result":"ok"}"#,
            "2026-12-29 20:20:38,835 INFO audit.Slf4jAuditLogger: session=0x1\tuser=PLANTED\tresult=success",
            "-----BEGIN EC PRIVATE KEY-----\nPLANTED\n-----END EC PRIVATE KEY-----",
            "cannot reach http://me:PLANTED@proxy:3128/",
            "cannot reach http://me:a@PLANTED@proxy:3128/",
            "GET https://shop.blob.example/backups?sv=1&sig=PLANTED failed",
            "digest:app:PLANTEDb7yEEbrWz8b9l71RjZJU=:cdrwa",
            "Authorization: digest app:PLANTED",
            "sent Bearer PLANTED.abc",
            "AWS_SECRET_ACCESS_KEY=PLANTED",
            "-Dzookeeper.ssl.keyStore.password=PLANTED",
            r#"password="two PLANTED words""#,
            r#"{"message":"x","token":"PLANTED"}"#,
            r#"{"message":"got {\"password\":\"PLANTED\"}"}"#,
        ] {
            let redacted = text(&format!("before\n{line}\nafter\n"));
            assert!(!redacted.contains("PLANTED"), "{redacted}");
            assert!(redacted.starts_with("before\n") && redacted.ends_with("\nafter\n"), "{redacted}");
        }
    }

    #[test]
    fn what_a_reader_needs_is_kept() {
        for line in [
            "WARN cannot reach a peer member=2 address=orders-2-0.orders-peers.shop.svc:3888",
            "quorate.metrics.tokenFile=/etc/quorate/metrics/token",
            "Secret billing-password has no key password",
            "--to=s3://backups/shop",
            "quorate_requests_total{result=\"ok\"} 7",
        ] {
            assert_eq!(text(line), line);
        }
    }

    #[test]
    fn an_object_keeps_its_shape_and_loses_what_people_put_into_it() {
        let mut set = json!({
            "metadata": {
                "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "PLANTED", "quorate.dev/restart": "1"},
                "managedFields": [{"manager": "PLANTED"}],
            },
            "spec": {"template": {"spec": {"containers": [
                {"name": "quorate", "args": ["serve"], "env": [{"name": "PROXY", "value": "PLANTED"}]},
                {
                    "name": "sidecar",
                    "args": ["PLANTED"],
                    "lifecycle": {"preStop": {"exec": {"command": ["PLANTED"]}}},
                    "livenessProbe": {"httpGet": {"path": "/?PLANTED", "httpHeaders": [{"name": "A", "value": "PLANTED"}]}},
                },
            ]}}},
            "status": {"containerStatuses": [{"name": "sidecar", "lastState": {"terminated": {"message": "PLANTED"}}}]},
        });
        super::json(&mut set);

        assert!(!set.to_string().contains("PLANTED"), "{set}");
        assert_eq!(set["metadata"]["annotations"]["quorate.dev/restart"], "1");
        let ours = json!({"name": "quorate", "args": ["serve"], "env": [{"name": "PROXY", "value": REDACTED}]});
        assert_eq!(set["spec"]["template"]["spec"]["containers"][0], ours);
    }
}
