//! Describes one node of an OpenAPI schema as Markdown.

use serde_json::Value;

/// Kubernetes' own types: the name, the API group, and the fields that have it.
pub const KUBERNETES: [(&str, &str, &[&str]); 6] = [
    ("Affinity", "core", &["affinity"]),
    ("Condition", "meta", &["conditions"]),
    ("LocalObjectReference", "core", &["clusterRef", "credentialsSecretRef", "imagePullSecrets"]),
    ("NetworkPolicyPeer", "networking-k8s-io", &["clients", "scrapers"]),
    ("Toleration", "core", &["tolerations"]),
    ("TopologySpreadConstraint", "core", &["topologySpreadConstraints"]),
];

#[derive(Clone, Copy)]
pub struct Schema<'a>(pub &'a Value);

impl<'a> Schema<'a> {
    pub fn fields(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.0["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, field)| (name.as_str(), Self(field)))
    }

    pub fn requires(self, name: &str) -> bool {
        self.0["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
    }

    /// What a list or a map holds, and otherwise itself.
    pub fn element(self) -> Self {
        self.inner().unwrap_or(self)
    }

    fn inner(self) -> Option<Self> {
        self.0.get("items").or(self.0.get("additionalProperties")).filter(|it| it.is_object()).map(Self)
    }

    pub fn container(self) -> &'static str {
        match self.inner() {
            Some(_) if self.0["type"] == "array" => "list of ",
            Some(_) => "map of ",
            None => "",
        }
    }

    pub fn kubernetes_type(self, field: &str) -> Option<&'static str> {
        // Some of our own reference types have the same field names. Unlike Kubernetes', they limit the length.
        let is_ours = self.element().0["properties"]["name"].get("maxLength").is_some();
        KUBERNETES.iter().find(|(.., fields)| !is_ours && fields.contains(&field)).map(|(name, ..)| *name)
    }

    /// The type of something that has no fields.
    pub fn scalar(self) -> String {
        if let Some(values) = self.0["enum"].as_array() {
            let word = |value: &str| if value.is_empty() { "`\"\"`".into() } else { format!("`{value}`") };
            return values.iter().filter_map(Value::as_str).map(word).collect::<Vec<_>>().join(", ");
        }
        match self.0["type"].as_str() {
            _ if self.is_quantity() => "[quantity](#kubernetes-types)",
            _ if self.0["x-kubernetes-int-or-string"] == true => "integer or string",
            _ if self.0["x-kubernetes-preserve-unknown-fields"] == true => "any object",
            _ if self.0["format"] == "date-time" => "time",
            Some("object") => "`{}`",
            other => other.unwrap_or("any"),
        }
        .into()
    }

    fn is_quantity(self) -> bool {
        self.0["x-kubernetes-int-or-string"] == true && self.0.get("pattern").is_some()
    }

    pub fn description(self) -> String {
        cell(self.0["description"].as_str().unwrap_or_default())
    }

    pub fn limits(self) -> Vec<String> {
        let mut limits = Vec::new();
        if self.is_quantity() {
            // A quantity's limits only repeat its type.
            return limits;
        }
        for (least, most, unit) in [
            ("minimum", "maximum", ""),
            ("minLength", "maxLength", " characters"),
            ("minItems", "maxItems", " entries"),
            ("minProperties", "maxProperties", " entries"),
        ] {
            limits.extend(match (self.0[least].as_f64(), self.0[most].as_f64()) {
                (Some(least), Some(most)) => Some(format!("{least} to {most}{unit}")),
                (Some(least), None) => Some(format!("At least {least}{unit}")),
                (None, Some(most)) => Some(format!("At most {most}{unit}")),
                (None, None) => None,
            });
        }
        limits.extend(self.0["pattern"].as_str().map(|pattern| format!("Matches `{pattern}`")));
        let each = self.inner().map(Self::limits).unwrap_or_default();
        limits.extend(each.iter().map(|limit| format!("Each: {}", recased(limit, str::to_lowercase))));
        limits
    }

    /// The messages of its validation rules, and of its elements'.
    pub fn rules(self) -> Vec<String> {
        let rules = self.0["x-kubernetes-validations"].as_array().into_iter().flatten();
        let mut messages: Vec<_> = rules.map(message).collect();
        messages.extend(self.inner().map(Self::rules).unwrap_or_default());
        messages
    }
}

fn message(rule: &Value) -> String {
    let text = rule["message"].as_str().or(rule["rule"].as_str()).unwrap_or_default();
    // Messages are plain text, which Markdown would take for emphasis or tags.
    let text = text.replace('*', r"\*").replace('<', r"\<");
    match rule["fieldPath"].as_str() {
        Some(path) => format!("`{}` {text}", path.trim_start_matches('.')),
        None if text.starts_with("metadata.") => text,
        None => recased(&text, str::to_uppercase),
    }
}

/// Changes the case of the first letter.
pub fn recased(text: &str, change: fn(&str) -> String) -> String {
    text.split_at_checked(1).map_or(text.into(), |(first, rest)| change(first) + rest)
}

/// Escapes text for a table cell.
pub fn cell(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', r"\|")
}
