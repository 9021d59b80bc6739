//! The distinct objects in the schemas. A CRD inlines each use of a type, and drops the type's name.

use serde_json::Value;

use super::schema::{Schema, recased};

const SHARED: &str = "Shared structures";
/// A shared structure is named after the shortest field that has it, unless that would mislead.
const RENAMED: [(&str, &str); 4] =
    [("source", "Location"), ("managed", "ManagedTLS"), ("kafka", "ListenerTLS"), ("rpc", "ListenerTLS")];

pub struct Structure<'a> {
    pub title: String,
    /// Its kind, unless it is shared.
    pub chapter: &'a str,
    pub schema: Schema<'a>,
    /// The rules that hold wherever it is used.
    pub rules: Vec<String>,
    /// The fields that have it.
    uses: Vec<&'a str>,
    parent: Option<(usize, &'a str)>,
}

impl Structure<'_> {
    pub fn is_shared(&self) -> bool {
        self.uses.len() > 1
    }

    fn is(&self, other: Schema) -> bool {
        ["properties", "required"].iter().all(|key| self.schema.0[key] == other.0[key])
    }
}

pub struct Structures<'a>(Vec<Structure<'a>>);

impl<'a> Structures<'a> {
    pub fn of(kinds: &'a [(String, Value)]) -> Self {
        let mut all = Self(Vec::new());
        for (kind, schema) in kinds {
            all.visit(kind, None, Schema(schema));
        }
        // A parent comes before its children, so its title is final when they need it.
        for index in 0..all.0.len() {
            let this = &all.0[index];
            (all.0[index].title, all.0[index].chapter) = match this.parent {
                _ if this.is_shared() => (all.shared_title(this), SHARED),
                Some((parent, field)) => (format!("{}.{field}", all.0[parent].title), all.0[parent].chapter),
                None => (this.chapter.into(), this.chapter),
            };
        }
        all
    }

    fn visit(&mut self, kind: &'a str, parent: Option<(usize, &'a str)>, schema: Schema<'a>) {
        let (field, rules) = (parent.map_or(kind, |(_, field)| field), schema.rules());
        if let Some(known) = self.0.iter_mut().find(|known| known.is(schema)) {
            known.uses.push(field);
            known.rules.retain(|rule| rules.contains(rule));
            return;
        }
        let index = self.0.len();
        self.0.push(Structure {
            title: String::new(),
            chapter: kind,
            schema,
            rules,
            uses: vec![field],
            parent,
        });
        for (name, field) in schema.fields() {
            if field.kubernetes_type(name).is_none() && field.element().fields().next().is_some() {
                self.visit(kind, Some((index, name)), field.element());
            }
        }
    }

    fn shared_title(&self, structure: &Structure) -> String {
        let field = structure.uses.iter().min_by_key(|field| field.len()).copied().unwrap_or_default();
        let renamed = RENAMED.iter().find(|(name, _)| *name == field);
        let title = renamed.map_or(recased(field, str::to_uppercase), |(_, title)| (*title).into());
        let is_taken = self.0.iter().any(|other| other.title == title);
        if is_taken { format!("{}{title}", structure.chapter) } else { title }
    }

    /// The structure of a field, or of its elements.
    pub fn find(&self, name: &str, field: Schema) -> Option<&Structure<'a>> {
        self.0.iter().find(|known| known.uses.contains(&name) && known.is(field.element()))
    }

    /// Kind by kind, and then the shared ones by name.
    pub fn in_order(&self) -> Vec<&Structure<'a>> {
        let (mut shared, own): (Vec<_>, Vec<_>) = self.0.iter().partition(|it| it.chapter == SHARED);
        shared.sort_by_key(|it| &it.title);
        [own, shared].concat()
    }
}
