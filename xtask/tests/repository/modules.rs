//! Parses a crate into its modules: the names that each one declares, and the paths that it mentions.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Attribute, Item, UseTree,
    visit::{self, Visit},
};

/// Such as `["plan", "roll"]`. The crate root is empty.
pub type Segments = Vec<String>;
pub type Modules = BTreeMap<Segments, Module>;

/// Code under `#[cfg(test)]` is left out.
#[derive(Default)]
pub struct Module {
    /// The items that it defines, other than modules.
    pub items: BTreeSet<String>,
    /// Each name that a `use` brings in, and the path that it stands for.
    pub aliases: Vec<(String, Segments)>,
    /// The paths of its `use path::*`.
    pub globs: Vec<Segments>,
    /// The paths in its code, including those in macro calls.
    pub paths: BTreeSet<Segments>,
}

/// Parses the crate whose root file is `root`. `read` returns a file's text, if the file exists.
pub fn parse(root: &Path, read: &dyn Fn(&Path) -> Option<String>) -> Modules {
    let mut modules = Modules::new();
    let items = parse_file(root, read).unwrap_or_else(|| panic!("cannot read {}", root.display()));
    add(&mut modules, Vec::new(), &items, root.parent().unwrap(), read);
    modules
}

fn parse_file(path: &Path, read: &dyn Fn(&Path) -> Option<String>) -> Option<Vec<Item>> {
    let file = syn::parse_file(&read(path)?).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    Some(if is_test_only(&file.attrs) { Vec::new() } else { file.items })
}

/// `folder` is where the files of the module's children are.
fn add(
    modules: &mut Modules,
    name: Segments,
    items: &[Item],
    folder: &Path,
    read: &dyn Fn(&Path) -> Option<String>,
) {
    let mut module = Module::default();
    for item in items {
        let (attributes, defined) = describe(item);
        if is_test_only(attributes) {
            continue;
        }
        let Item::Mod(child) = item else {
            module.items.extend(defined.map(ToString::to_string));
            module.visit_item(item);
            continue;
        };
        let folder = folder.join(child.ident.to_string());
        let files: [PathBuf; 2] = [folder.with_extension("rs"), folder.join("mod.rs")];
        let inline = child.content.as_ref().map(|(_, items)| items.clone());
        let items = inline.or_else(|| files.iter().find_map(|file| parse_file(file, read)));
        let items = items.unwrap_or_else(|| panic!("neither of {files:?} exists"));
        add(modules, [name.clone(), vec![child.ident.to_string()]].concat(), &items, &folder, read);
    }
    modules.insert(name, module);
}

/// An item's attributes, and the name that it defines.
fn describe(item: &Item) -> (&[Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(it) => (&it.attrs, Some(&it.ident)),
        Item::Enum(it) => (&it.attrs, Some(&it.ident)),
        Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
        Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
        Item::Static(it) => (&it.attrs, Some(&it.ident)),
        Item::Struct(it) => (&it.attrs, Some(&it.ident)),
        Item::Trait(it) => (&it.attrs, Some(&it.ident)),
        Item::Type(it) => (&it.attrs, Some(&it.ident)),
        Item::Impl(it) => (&it.attrs, None),
        Item::Mod(it) => (&it.attrs, None),
        Item::Use(it) => (&it.attrs, None),
        _ => (&[], None),
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|it| it.path().is_ident("cfg"));
    conditions.any(|it| it.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test"))
}

impl Module {
    fn add_use(&mut self, mut prefix: Segments, tree: &UseTree) {
        let (last, rename) = match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                return self.add_use(prefix, &path.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.add_use(prefix.clone(), it));
            }
            UseTree::Glob(_) => return self.globs.push(prefix),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(name) => (&name.ident, Some(name.rename.to_string())),
        };
        prefix.extend((last != "self").then(|| last.to_string()));
        self.aliases.push((rename.unwrap_or_else(|| prefix.last().unwrap().clone()), prefix));
    }

    /// syn does not parse the arguments of macros and attributes, so this looks for `a::b` among their tokens.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => colons += 1,
                TokenTree::Ident(ident) if colons == 2 => {
                    path.push(ident.to_string());
                    colons = 0;
                }
                other => {
                    self.paths.insert(std::mem::take(&mut path));
                    colons = 0;
                    match other {
                        TokenTree::Ident(ident) => path.push(ident.to_string()),
                        TokenTree::Group(group) => self.add_tokens(group.stream()),
                        TokenTree::Punct(_) | TokenTree::Literal(_) => {}
                    }
                }
            }
        }
        self.paths.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Segments::new(), &item.tree);
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_test_only(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// `pub(in crate::plan)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, attribute: &syn::MetaList) {
        self.add_tokens(attribute.tokens.clone());
    }
}
