//! Checks that the files generated from the types are up to date. `make crds` rewrites them.

use std::fmt::Write;
use std::path::Path;

use serde_json::Value;

use super::definitions;

pub const NOTICE: &str = "Generated from operator/src/api by `make crds`.";

pub fn assert_current(path: &str, expected: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if std::env::var_os("QUORATE_REGENERATE").is_some() {
        std::fs::write(&file, expected).unwrap();
    }
    assert!(std::fs::read_to_string(&file).is_ok_and(|found| found == expected), "{path} is stale; run `make crds`");
}

fn yaml(value: &Value) -> String {
    format!("# {NOTICE}\n{}", serde_saphyr::to_string(value).unwrap())
}

#[test]
fn the_definitions_are_current() {
    for definition in definitions() {
        assert_current(&format!("crds/{}.yaml", definition["metadata"]["name"].as_str().unwrap()), &yaml(&definition));
    }
}

#[test]
fn the_charts_definitions_are_current() {
    let documents = definitions().map(|definition| yaml(&definition)).join("---\n");
    assert_current("charts/plain/crds.yaml", &documents);
    let template = format!("{{{{- if .Values.crds.install }}}}\n{documents}{{{{- end }}}}\n");
    assert_current("charts/quorate-operator/templates/crds.yaml", &template);
}

#[test]
fn each_definition_fits_the_annotation_of_a_client_side_apply() {
    assert!(definitions().iter().all(|definition| definition.to_string().len() < 128 * 1024));
}

#[test]
fn the_reference_is_current_and_describes_every_field() {
    let mut page = format!("<!-- {NOTICE} -->\n{}", include_str!("reference.md"));
    for definition in definitions() {
        let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
        let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        for part in ["spec", "status"] {
            write!(page, "\n## {kind}: `{part}`\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n").unwrap();
            describe(&mut page, "", &schema["properties"][part]);
        }
    }
    assert_current("docs/resource.md", &page);
}

fn describe(page: &mut String, prefix: &str, schema: &Value) {
    const DEFINED_BY_KUBERNETES: [&str; 6] = [
        "pod.tolerations",
        "pod.imagePullSecrets",
        "networkPolicy.clients",
        "networkPolicy.monitoring",
        "networkPolicy.admin",
        "conditions",
    ];
    const SAME_AS_DEFAULT_LIMITS: [&str; 3] =
        ["tenants.maxLimits", "tenantPolicy.defaultLimits", "tenantPolicy.maxLimits"];

    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        let meaning = field["description"].as_str().unwrap_or_else(|| panic!("{path} has no description"));
        let has_own_defaults =
            field["properties"].as_object().into_iter().flatten().any(|(_, inner)| !inner["default"].is_null());
        let default = match &field["default"] {
            Value::Null => String::new(),
            _ if has_own_defaults => String::new(),
            Value::String(text) => format!("`{text}`"),
            other => format!("`{other}`"),
        };
        writeln!(page, "| `{path}` | {} | {default} | {} |", type_of(field), meaning.replace('\n', " ")).unwrap();
        if !DEFINED_BY_KUBERNETES.contains(&path.as_str()) && !SAME_AS_DEFAULT_LIMITS.contains(&path.as_str()) {
            describe(page, &format!("{path}."), field);
            describe(page, &format!("{path}[]."), &field["items"]);
        }
    }
}

fn type_of(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        return choices.iter().filter_map(Value::as_str).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    }
    match field["type"].as_str().unwrap() {
        "array" => format!("list of {}", type_of(&field["items"])),
        "object" if field["properties"].is_null() => "map".into(),
        other => other.into(),
    }
}
