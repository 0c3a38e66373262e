//! Kerberos, from the JAAS file and `krb5.conf`.

use quorate_kerberos::PrincipalName;
use quorate_settings::Kerberos;

use crate::{ALONE, Home, assert_refused};

const OPTIONS: &str = r#"useKeyTab=true keyTab="/keys/${name}.keytab" storeKey=true principal="zookeeper/a""#;
const KRB5_CONF: &str = "[libdefaults]\n  default_realm = A.ORG\n  clockskew = 60\n";

fn site(options: &str) -> Home {
    let jaas = format!(
        "Server {{\n com.sun.security.auth.module.Krb5LoginModule required {options};\n M required user_a=b; }};"
    );
    let home = Home::new().file("jaas", &jaas).file("krb5.conf", KRB5_CONF).variable("KRB5_CONFIG", "DIR/krb5.conf");
    home.variable("SERVER_JVMFLAGS", "-Djava.security.auth.login.config=DIR/jaas -Dname=zk")
}

fn load(home: &Home, lines: &str) -> Result<Kerberos, String> {
    Ok(home.load(&format!("{ALONE}{lines}"))?.security.kerberos.unwrap())
}

fn realm_and_skew(home: &Home) -> (String, u32) {
    let acceptor = load(home, "").unwrap().acceptor;
    (acceptor.mapping.default_realm.unwrap(), acceptor.clock_skew_s)
}

#[test]
fn an_apache_sites_files_are_read_as_they_are() {
    let lines = "kerberos.removeHostFromPrincipal=true\nkerberos.removeRealmFromPrincipal=true\n\
        security.auth_to_local=RULE:[2:$1](nn)s/.*/hdfs/ DEFAULT\nsessionRequireClientSASLAuth=true";
    let settings = site(OPTIONS).load(&format!("{ALONE}{lines}")).unwrap();
    let kerberos = settings.security.kerberos.unwrap();
    let ids = ["nn/h@B.ORG", "ann@A.ORG", "ann@B.ORG"]
        .map(|name| kerberos.acceptor.mapping.id(&PrincipalName::parse(name, None).unwrap()));

    assert_eq!(ids, ["hdfs", "ann", "ann@B.ORG"]);
    assert_eq!(kerberos.keytab.to_str(), Some("/keys/zk.keytab"));
    assert_eq!(kerberos.principal.unwrap().to_string(), "zookeeper/a@A.ORG");
    assert_eq!(settings.security.sasl_users.unwrap().len(), 1);
    assert!(!settings.warnings.iter().any(|warning| warning.starts_with("zoo.cfg")), "{:?}", settings.warnings);
}

#[test]
fn a_rule_in_a_launchers_script_counts() {
    let script = r#"export JVMFLAGS="-Dzookeeper.security.auth_to_local=RULE:[2:\$1@\$0](nn@.*)s/.*/hdfs/""#;
    let mapping = load(&site(OPTIONS).file("zookeeper-env.sh", script), "").unwrap().acceptor.mapping;
    assert_eq!(mapping.id(&PrincipalName::parse("nn/h@B.ORG", None).unwrap()), "hdfs/h@B.ORG");
}

#[test]
fn the_property_comes_before_the_variable_and_the_first_value_counts() {
    let home = site(OPTIONS).file("other", "[libdefaults]\ndefault_realm = B.ORG");
    let home = home.variable("KRB5_CONFIG", "DIR/absent:DIR/other:DIR/krb5.conf");
    assert_eq!(realm_and_skew(&home), ("B.ORG".into(), 60));
    assert_eq!(
        realm_and_skew(&home.variable("JVMFLAGS", "-Djava.security.krb5.conf=DIR/other")),
        ("B.ORG".into(), 300)
    );
}

#[test]
fn included_files_count_however_they_were_saved() {
    let home = site(OPTIONS)
        .file("krb5.conf", "\u{feff}includedir DIR/conf.d\r\n")
        .file("conf.d/a.conf~", "[libdefaults]\ndefault_realm = BACKUP")
        .file("conf.d/b.conf", &format!("\u{feff}{}", KRB5_CONF.replace('\n', "\r\n")));
    assert_eq!(realm_and_skew(&home), ("A.ORG".into(), 60));
}

#[test]
fn a_keytab_alone_is_enough_and_answers_for_all_its_names() {
    let home = Home::new().variable("KRB5_CONFIG", "DIR/absent");
    assert_eq!(load(&home, "quorate.kerberos.keytab=/k\nsessionRequireClientSASLAuth=true").unwrap().principal, None);
    assert_eq!(load(&site(r#"keyTab="/k" principal="*""#), "").unwrap().principal, None);
    assert_refused(
        load(&home, "quorate.kerberos.keytab=/k\nkerberos.removeRealmFromPrincipal=true"),
        "zoo.cfg line 3: only principals of the default realm are shortened",
    );
}

#[test]
fn only_true_in_lower_case_removes_the_realm() {
    let settings = site(OPTIONS).load(&format!("{ALONE}kerberos.removeRealmFromPrincipal=True")).unwrap();
    assert!(!settings.security.kerberos.unwrap().acceptor.mapping.remove_realm);
    assert!(settings.warnings[0].contains("counts as false"));
}

#[test]
fn each_mistake_is_named_with_its_place() {
    let with_krb5_conf = |text| site(OPTIONS).file("krb5.conf", text);
    for (home, lines, beginning) in [
        (site("useTicketCache=true"), "", "jaas line 2: the Kerberos module has no keys"),
        (site(r#"keyTab="/k" principal="a/b/c""#), "", "jaas line 2: the principal is \"a/b/c\""),
        (site(r#"keyTab="${unset}""#), "", "jaas line 2: keyTab or principal cites a ${property}"),
        (site(OPTIONS), "quorate.kerberos.keytab=/k", "zoo.cfg line 3: quorate.kerberos.keytab names a keytab, and"),
        (site(OPTIONS), "security.auth_to_local=DEFAULT x", "zoo.cfg line 3: security.auth_to_local rule 2 is"),
        (site(OPTIONS), "java.security.krb5.conf=DIR/gone", "gone: cannot be read"),
        (with_krb5_conf("[libdefaults]\nclockskew = soon"), "", "krb5.conf line 2: clockskew is not a duration"),
        (with_krb5_conf("include DIR/krb5.conf"), "", "krb5.conf: is included too often"),
    ] {
        assert_refused(load(&home, lines), beginning);
    }
}

#[test]
fn a_password_left_in_the_kerberos_module_logs_nobody_in() {
    let settings = site(&format!("{OPTIONS} user_super=forgotten")).load(ALONE).unwrap();
    assert_eq!(Vec::from_iter(settings.security.sasl_users.unwrap().into_keys()), ["a"]);
}
