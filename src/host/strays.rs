//! What the host alone can tell of a pod that has no object.

use std::collections::HashMap;

use super::Disks;
use super::file::{Error, name_of, subdirectories};

impl Disks {
    /// Each pod's `namespace/name`, by UID. The kubelet's folder of a pod's logs is named
    /// `<namespace>_<name>_<uid>`, and lasts as long as its processes.
    pub fn pod_names(&self) -> Result<HashMap<String, String>, Error> {
        let folders = subdirectories(&self.pod_logs)?;
        let named = folders.iter().filter_map(|folder| {
            let (namespace, rest) = name_of(folder).split_once('_')?;
            let (name, uid) = rest.split_once('_')?;
            Some((uid.to_owned(), format!("{namespace}/{name}")))
        });
        Ok(named.collect())
    }
}
