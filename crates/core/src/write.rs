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

    /// The update that `edit` amounts to: none, if it changes nothing.
    pub fn update(object: &K, edit: impl FnOnce(&mut K)) -> Option<Self> {
        let mut after = Box::new(object.clone());
        edit(&mut after);
        (*after != *object).then(|| Self::Update { before: Box::new(object.clone()), after })
    }

    pub fn delete(object: &K) -> Self {
        Self::Delete(Box::new(object.clone()))
    }
}

impl<K: Clone + PartialEq + Default + kube::Resource> Write<K> {
    /// Whatever gives the named object the shape that `shape` leaves: its creation, an update, or nothing.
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
