use kube::ResourceExt;

/// One intended change to a Kubernetes object. Planners return these, and drivers carry them out.
#[derive(Clone, Debug, PartialEq)]
pub enum Write<K> {
    Create(Box<K>),
    /// Applies the difference, if the object is still as it was in `before`.
    Update {
        before: Box<K>,
        after: Box<K>,
    },
    /// Deletes the object, if it is still as it was seen.
    Delete(Box<K>),
}

impl<K: Clone + PartialEq> Write<K> {
    pub fn create(object: K) -> Self {
        Self::Create(Box::new(object))
    }

    /// The update that `edit` makes, or `None` if it changes nothing.
    pub fn update(object: &K, edit: impl FnOnce(&mut K)) -> Option<Self> {
        let mut after = Box::new(object.clone());
        edit(&mut after);
        (*after != *object).then(|| Self::Update { before: Box::new(object.clone()), after })
    }

    pub fn delete(object: &K) -> Self {
        Self::Delete(Box::new(object.clone()))
    }
}

impl<K: Clone + PartialEq + kube::Resource> Write<K> {
    /// The update that adds or removes a finalizer, if one is needed.
    pub fn set_finalizer(object: &K, finalizer: &str, is_wanted: bool) -> Option<Self> {
        if object.finalizers().iter().any(|it| it == finalizer) == is_wanted {
            return None;
        }
        Self::update(object, |object| {
            object.finalizers_mut().retain(|it| it != finalizer);
            object.finalizers_mut().extend(is_wanted.then(|| finalizer.into()));
        })
    }
}

impl<K: Clone + PartialEq + Default + kube::Resource> Write<K> {
    /// Creates or updates the named object so that it is as `shape` sets it. `None` if it already is.
    pub fn ensure(
        existing: Option<&K>,
        namespace: &str,
        name: &str,
        shape: impl FnOnce(&mut K),
    ) -> Option<Self> {
        if let Some(existing) = existing {
            return Self::update(existing, shape);
        }
        let mut object = K::default();
        (object.meta_mut().namespace, object.meta_mut().name) = (Some(namespace.into()), Some(name.into()));
        shape(&mut object);
        Some(Self::create(object))
    }
}
