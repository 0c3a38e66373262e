//! SASL users from the JAAS file.

use crate::{ALONE, Home};

fn users(jaas: &str, flags: &str) -> Result<Option<Vec<String>>, String> {
    let home = Home::new().file("jaas", jaas).flags("-Djava.security.auth.login.config=DIR/jaas", flags);
    let users = home.load(ALONE)?.security.sasl_users;
    Ok(users.map(|users| users.iter().map(|(name, password)| format!("{name}:{}", password.expose())).collect()))
}

#[test]
fn users_come_from_the_servers_section_alone() {
    let jaas = r#"
        // One file often serves the shell too.
        Client { com.sun.security.auth.module.Krb5LoginModule required user_no="no" useKeyTab=true; };
        /* The users:
           user_old="gone" */
        Server {
            org.apache.zookeeper.server.auth.DigestLoginModule required
            user_a="p;}//\"\\\101" user_b = plain
            user_c="${c.password}!";
        };
        Other { M optional user_d="d"; };
    "#;
    let expected = [r#"a:p;}//"\A"#, "b:plain", "c:cited!"];
    assert_eq!(users(jaas, "-Dc.password=cited").unwrap().unwrap(), expected);
    assert_eq!(
        users(&format!("\u{feff}{}", jaas.replace('\n', "\r\n")), "-Dc.password=cited").unwrap().unwrap(),
        expected
    );
    assert_eq!(users(jaas, "-Dzookeeper.sasl.serverconfig=Other").unwrap().unwrap(), ["d:d"]);
}

#[test]
fn a_file_without_that_section_leaves_sasl_off() {
    assert_eq!(users("", ""), Ok(None));
    assert_eq!(users("Client { M required; };", ""), Ok(None));
}

#[test]
fn an_error_names_the_line_without_quoting_the_file() {
    for (jaas, beginning) in [
        ("Server { Krb5LoginModule required;\n Krb5LoginModule required; };", "jaas line 2: a second Kerberos module"),
        ("Server { M required\n user_a=\"hunter2\"\n};", "jaas line 3: expected an option, or ; after the last one"),
        ("Server { M required\n user_a=\"hunter2;\n};", "jaas line 2: a quote opens here"),
        ("Server { M required user_a=“hunter2”; };", "jaas line 1: a typographic quote"),
        ("Server { M required user_a=my hunter2; };", "jaas line 1: expected ="),
        ("Server { M required user_a=\"${hunter2}\"; };", "jaas line 1: a password cites a ${property}"),
        ("Server { M required; };\nServer { M required; };", "jaas line 2: a second Server section"),
    ] {
        let error = users(jaas, "").unwrap_err();
        assert!(error.starts_with(beginning) && !error.contains("hunter2"), "{error}");
    }
    let missing = users("", "-Djava.security.auth.login.config=DIR/gone").unwrap_err();
    assert!(missing.contains("names gone, which cannot be read"), "{missing}");
}
